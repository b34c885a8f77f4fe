"""The resources of a project's jobs and assets, and which of them each step uses."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import dagster as dg

from wf_defs.compiler.io_managers import ArtifactIOManager
from wf_defs.compiler.providers import ProviderFactory, provider_keys, provider_resource
from wf_defs.compiler.run_config import read_request
from wf_defs.compiler.steps import do_without_op
from wf_defs.engine.runs.options import Options, Resume
from wf_defs.engine.runs.plan import Plan
from wf_defs.engine.runs.storage import Storage, open_artifacts, open_journal
from wf_defs.execution.executor import PlainFailure
from wf_defs.execution.session import SESSION, Host, Session
from wf_defs.spec.graphs import reachable
from wf_defs.spec.loading.config import provider_class
from wf_defs.spec.loading.validation import unknown
from wf_defs.spec.project import Project
from wf_defs.spec.steps import CallStep, PromptStep, Step, all_steps
from wf_defs.steps.base import Services
from wf_defs.steps.data.store import open_stores
from wf_resources.errors import UsageError, WfError
from wf_resources.journal import Journal
from wf_resources.providers.base import Provider
from wf_resources.secrets import Secrets
from wf_resources.workspace.guard import Guard

__all__ = ["ARTIFACTS", "OWN_IO_MANAGER", "SESSION", "ProjectResources", "job_resources", "used_by"]

ARTIFACTS = "io_manager"
OWN_IO_MANAGER = "own_io_manager"
"""The team's, if it has given one. wf's stays, for the artifacts of each run."""


class ProjectResources:
    """`replacements` holds anything that Dagster takes for a resource."""

    def __init__(
        self,
        project: Project,
        secrets: Secrets,
        replacements: Mapping[str, object] | None = None,
        host: Host | None = None,
    ) -> None:
        self.project, self._host = project, host
        self._providers, self._replacements = provider_keys(project), dict(replacements or {})
        known = [ARTIFACTS, "guard", *self._providers.values()]
        for key in self._replacements.keys() - known:
            raise UsageError("T" + unknown("replaceable resource", str(key), known)[1:])
        self._replaced = [name for name, key in self._providers.items() if key in self._replacements]
        self.definitions = self._built_in(secrets) | {
            OWN_IO_MANAGER if key == ARTIFACTS else key: value for key, value in self._replacements.items()
        }

    def for_job(self, plan: Plan) -> dict[str, Any]:
        @dg.resource(
            config_schema=dg.Permissive(),
            required_resource_keys=set(self.definitions),
            description="The run that all steps share.",
        )
        def session(context: dg.InitResourceContext) -> Session:
            return self.session(plan, partial(getattr, context.resources), *read_request(context.resource_config))

        return {**self.definitions, SESSION: session}

    def session(
        self, plan: Plan, given: Callable[[str], Any], options: Options, resume: Resume | None = None
    ) -> Session:
        """`given` has the resources, once Dagster has started them."""
        project, secrets = self.project, given("secrets")
        providers = {name: _provider(key, given(key), secrets) for name, key in self._providers.items()}
        stores = given("stores")(secrets, providers)
        services = Services(project.root, project.config, secrets, providers, given("guard"), stores)
        return Session(
            project,
            plan,
            services,
            Storage(given("journal"), given(ARTIFACTS).artifacts),
            options,
            resume,
            self._host,
            do_without_op,
            io_manager=given(OWN_IO_MANAGER) if OWN_IO_MANAGER in self.definitions else None,
            has_replacements=bool(self._replacements),
            replaced_providers=self._replaced,
        )

    def _built_in(self, secrets: Secrets) -> dict[str, Any]:
        project, host = self.project, self._host
        root, config = project.root, project.config

        @dg.resource(description="wf's record of every run, step and attempt.")
        def journal() -> Iterator[Journal]:
            try:
                opened = open_journal(root)
            except WfError as error:
                if host:
                    host.error = error
                raise dg.Failure(str(error)) from None
            with contextlib.closing(opened):
                yield opened

        workspaces = {name: (workspace.path, workspace.access) for name, workspace in config.workspaces.items()}
        return {
            "secrets": dg.ResourceDefinition(
                lambda _: host.secrets if host else project.secrets(), description="Resolves and masks secrets."
            ),
            "journal": journal,
            ARTIFACTS: dg.IOManagerDefinition(
                lambda _: ArtifactIOManager(project, open_artifacts(root), self._replaced),
                description=ArtifactIOManager.__doc__,
            ),
            "guard": dg.ResourceDefinition(
                lambda _: Guard(root, workspaces),
                description="Checks an agent's workspace and grants before each attempt, and confines it.",
            ),
            "stores": dg.ResourceDefinition(
                lambda _: partial(open_stores, root, config), description="Opens the project's stores."
            ),
            **{key: provider_resource(project, name, secrets) for name, key in self._providers.items()},
        }


def job_resources(project: Project, plan: Plan, host: Host | None) -> dict[str, Any]:
    """For a job that wf's own commands and workers run."""
    if not (host and (attached := host.session)):
        return ProjectResources(project, host.secrets if host else project.secrets(), host=host).for_job(plan)
    services = attached.services
    providers = {key: services.providers[name] for name, key in provider_keys(project).items()}
    started = {"guard": services.guard, "stores": services.stores, **providers}
    return {
        **{key: dg.ResourceDefinition.hardcoded_resource(value) for key, value in started.items()},
        SESSION: dg.ResourceDefinition(lambda _: attached, dg.Permissive()),
        ARTIFACTS: dg.IOManagerDefinition(lambda _: ArtifactIOManager(project, attached.storage.artifacts)),
    }


def used_by(project: Project, steps: Iterable[Step]) -> set[str]:
    """The keys of the resources that these steps, and those inside them, are known to use."""
    config, keys = project.config, provider_keys(project)
    used: set[str] = set()
    fallbacks = {name: [settings.fallback] for name, settings in config.providers.items() if settings.fallback}
    for step in all_steps(list(steps)):
        if isinstance(step, PromptStep):
            first = config.agent(step.agent).provider
            for name in {first, *reachable(first, fallbacks)}:
                kind = provider_class(config, name)
                used.update([keys[name]], ["guard"] if kind and kind.is_agent else [])
        elif isinstance(step, CallStep):
            used |= used_by(project, project.pipeline(step.call).steps)
        elif step.kind in ("run", "checkout", "push"):
            used.add("guard")
        if step.kind == "store" or step.save_to:
            used.add("stores")
    return used


def _provider(key: str, resource: object, secrets: Secrets) -> Provider[Any]:
    if isinstance(resource, ProviderFactory):
        return resource.make(secrets)
    if not isinstance(resource, Provider):
        raise PlainFailure(
            f'The resource "{key}" is a {type(resource).__name__}. Give a wf_resources.providers.base.Provider, '
            "or a resource that makes one."
        )
    return resource
