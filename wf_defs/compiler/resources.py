"""The resources of a project's jobs and assets, and which of them each step uses."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import dagster as dg

from wf_defs.compiler.io_managers import ArtifactIOManager
from wf_defs.compiler.providers import make_provider, provider_keys, provider_resource
from wf_defs.compiler.run_config import read_request
from wf_defs.compiler.steps import do_without_op
from wf_defs.engine.plans.plan import Plan
from wf_defs.engine.runs.options import Options, Resume
from wf_defs.engine.runs.storage import Storage, open_artifacts, open_journal
from wf_defs.execution.executor import PlainFailure
from wf_defs.execution.reaper import project_id
from wf_defs.execution.session import SESSION, Launcher, Session
from wf_defs.spec.config import Workspace
from wf_defs.spec.loading.config import provider_class
from wf_defs.spec.loading.root import find_root
from wf_defs.spec.loading.validation import unknown
from wf_defs.spec.project import Project
from wf_defs.spec.steps import CallStep, PromptStep, Step, all_steps
from wf_defs.steps.base import Services
from wf_defs.steps.data.store import open_stores
from wf_resources.configurable import GuardResource
from wf_resources.errors import UsageError, WfError
from wf_resources.journal import Journal
from wf_resources.secrets import Secrets
from wf_resources.workspace.guard import Guard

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
        launcher: Launcher | None = None,
    ) -> None:
        self.project, self._launcher = project, launcher
        self._providers, self._replacements = provider_keys(project), dict(replacements or {})
        known = [ARTIFACTS, "guard", *self._providers.values()]
        for key in self._replacements.keys() - known:
            raise UsageError("T" + unknown("replaceable resource", str(key), known)[1:])
        self._replaced = [name for name, key in self._providers.items() if key in self._replacements]
        providers = project.config.providers
        self._shown = {
            key: provider_resource(providers[name], secrets)
            for name, key in self._providers.items()
            if name not in self._replaced
        }
        self.definitions: dict[str, Any] = self._built_in(secrets) | {
            OWN_IO_MANAGER if key == ARTIFACTS else key: value for key, value in self._replacements.items()
        }

    def shared_key(self, key: str) -> str:
        """All assets of a code location share its resources, and those may be a team's or another project's."""
        is_plain = self._is_at_home and (key == "guard" or key in self._providers.values())
        return key if is_plain else f"wf_{key}_{project_id(self.project.root)}"

    @property
    def io_manager_key(self) -> str:
        return self.shared_key(OWN_IO_MANAGER if OWN_IO_MANAGER in self.definitions else ARTIFACTS)

    @cached_property
    def _is_at_home(self) -> bool:
        """Whether it is the project that `load_definitions` finds by itself. There is at most one such."""
        try:
            return find_root() == self.project.root
        except UsageError:
            return False

    def for_job(self, plan: Plan) -> dict[str, Any]:
        @dg.resource(
            config_schema=dg.Permissive(),
            required_resource_keys=set(self.definitions),
            description="The run that all steps share.",
        )
        def session(context: dg.InitResourceContext) -> Session:
            assert context.instance
            return self.session(
                plan, context.instance, partial(getattr, context.resources), *read_request(context.resource_config)
            )

        return {**self.definitions, SESSION: session}

    def session(
        self,
        plan: Plan,
        instance: dg.DagsterInstance,
        given: Callable[[str], Any],
        options: Options,
        resume: Resume | None = None,
    ) -> Session:
        """`given` has the resources, once Dagster has started them."""
        project, secrets = self.project, given("secrets")
        providers = {
            name: make_provider(project, name, key, given(key), self._shown.get(key), secrets)
            for name, key in self._providers.items()
        }
        stores = given("stores")(secrets)
        services = Services(project.root, project.config, secrets, providers, _guard(project, given("guard")), stores)
        is_changed = any(given(key).written() != shown.written() for key, shown in self._shown.items())
        is_changed |= (
            "guard" not in self._replacements and given("guard").workspaces != self.definitions["guard"].workspaces
        )
        return Session(
            project,
            plan,
            services,
            Storage(given("journal"), given(ARTIFACTS).artifacts),
            options,
            resume,
            self._launcher,
            instance,
            do_without_op,
            io_manager=given(OWN_IO_MANAGER) if OWN_IO_MANAGER in self.definitions else None,
            has_replacements=bool(self._replacements) or is_changed,
            replaced_providers=self._replaced,
        )

    def _built_in(self, secrets: Secrets) -> dict[str, Any]:
        project, launcher = self.project, self._launcher
        root, config = project.root, project.config

        @dg.resource(description="wf's record of every run, step and attempt.")
        def journal() -> Iterator[Journal]:
            try:
                opened = open_journal(root)
            except WfError as error:
                if launcher:
                    launcher.error = error
                raise dg.Failure(str(error)) from None
            with contextlib.closing(opened):
                yield opened

        workspaces = {name: workspace.model_dump() for name, workspace in config.workspaces.items()}
        return {
            "secrets": dg.ResourceDefinition(
                lambda _: launcher.secrets if launcher else project.secrets(), description="Resolves and masks secrets."
            ),
            "journal": journal,
            ARTIFACTS: dg.IOManagerDefinition(
                lambda _: ArtifactIOManager(project, open_artifacts(root), self._replaced),
                description=ArtifactIOManager.__doc__,
            ),
            "guard": GuardResource(workspaces=workspaces),
            "stores": dg.ResourceDefinition(
                lambda _: partial(open_stores, root, config), description="Opens the project's stores."
            ),
            **self._shown,
        }


def job_resources(project: Project, plan: Plan, launcher: Launcher | None) -> dict[str, Any]:
    """Gives the resources of a job that wf's own commands and workers run."""
    if not (launcher and (attached := launcher.session)):
        return ProjectResources(
            project, launcher.secrets if launcher else project.secrets(), launcher=launcher
        ).for_job(plan)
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
    for step in all_steps(list(steps)):
        if isinstance(step, PromptStep):
            for name in config.providers_of(step.agent):
                kind = provider_class(config, name)
                used.update([keys[name]], ["guard"] if kind and kind.is_agent else [])
        elif isinstance(step, CallStep):
            used |= used_by(project, project.pipeline(step.call).steps)
        elif step.kind in ("run", "checkout", "push"):
            used.add("guard")
        if step.kind == "store" or step.save_to:
            used.add("stores")
    return used


def _guard(project: Project, resource: Guard | GuardResource) -> Guard:
    if not isinstance(resource, GuardResource):
        return resource
    try:
        shared = {name: Workspace.model_validate(each) for name, each in (resource.workspaces or {}).items()}
    except ValueError:
        raise PlainFailure(
            "Each of the guard's `workspaces` has a `path`, and may have `access`: read or write."
        ) from None
    return Guard(project.root, {name: (each.path, each.access) for name, each in shared.items()})
