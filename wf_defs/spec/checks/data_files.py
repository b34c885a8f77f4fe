"""Looks at the files that a pipeline will read: whether they are there, and which columns they have."""

import os
import re
from collections.abc import Mapping
from pathlib import PurePath

from wf_defs.spec.checks.catalog import Catalog
from wf_defs.spec.checks.outlines import ListOf, MappingOf, Outline, SomeText
from wf_defs.spec.graphs import reachable
from wf_defs.spec.links import wait_graph
from wf_defs.spec.loading.document import Mistake, Where
from wf_defs.spec.loading.pipeline import Draft
from wf_defs.spec.steps import PromptStep, ReadStep, Step, WriteStep, all_steps, path_to
from wf_defs.spec.templates import is_template, render
from wf_defs.spec.templating.data import suggestion
from wf_defs.spec.templating.references import references, templates_in
from wf_resources.errors import TemplateError, WfError
from wf_resources.sources import SOURCES, source_name
from wf_resources.values import Json
from wf_resources.workspace.paths import from_project

_MAKE_NO_FILES = {"template", "read", "match", "store", "repeat", "steps", "approve"}


def secret_options(step: Step) -> list[Where]:
    if step.kind == "checkout":
        return [("git",)]
    if isinstance(step, WriteStep) and isinstance(step.write, dict):
        return [("sql",)]
    if not isinstance(step, ReadStep):
        return []
    options = step.options
    try:
        name = source_name(options)
        return [(option,) for option in (SOURCES[name].secret_options if name else options)]
    except WfError:
        return []


class DataFiles:
    """`inputs` are a run's own. Without them, defaults give the columns, but a missing file is no mistake yet."""

    def __init__(self, project: Catalog, draft: Draft, inputs: Mapping[str, Json] | None) -> None:
        self.mistakes: list[Mistake] = []
        self._project, self._draft = project, draft
        self._is_a_run = inputs is not None
        defaults = {name: each.default for name, each in draft.pipeline.inputs.items() if not each.required}
        self._scope = {"inputs": {**defaults, **(inputs or {})}, "run": {"project": str(project.root)}}

    def outline(self, step: ReadStep) -> Outline:
        options = {name: self._known(value) for name, value in step.options.items()}
        name, path = source_name(options), options.get("path")
        if name is None or (name == "path" and (not isinstance(path, str) or self._may_be_made(step, path))):
            return None
        if name == "path" and not os.path.exists(from_project(self._project.root, str(path))):  # noqa: PTH110
            self._report_missing(step, str(path), step.options["path"], "reads", ("read", "path"))
        try:
            columns = SOURCES[name].columns(options, self._project.root)
        except (WfError, OSError):
            return None
        if not columns:
            return None
        is_delimited = (
            name == "path" and not {"format", "pages"} & set(options) and str(path).lower().endswith((".csv", ".tsv"))
        )
        cells = dict.fromkeys(columns, SomeText() if is_delimited else None)
        return ListOf(MappingOf(cells, str(path or name), noun="column", any_case=True))

    def look_for_attached(self, step: PromptStep) -> None:
        for written in step.attach if isinstance(step.attach, list) else [step.attach]:
            path = self._known(written)
            is_a_file_name = isinstance(path, str) and re.search(r"\.(png|jpe?g|gif|webp|pdf)$", path, re.IGNORECASE)
            is_given = is_a_file_name and not self._may_be_made(step, path)
            if is_given and not os.path.exists(from_project(self._project.root, path)):  # noqa: PTH110
                self._report_missing(step, path, written, "attaches", ("attach",))

    def _known(self, value: Json) -> Json:
        """Renders the value if inputs alone decide it."""
        read = {reference[:2] for template in templates_in(value) for reference in references(template)}
        try:
            is_known = all(name[0] == "inputs" or name == ("run", "project") for name in read)
            return render(value, self._scope) if is_known else value
        except TemplateError:
            return value

    def _may_be_made(self, reader: Step, path: str) -> bool:
        """Whether the file may be another by the time that the step reads it."""
        if is_template(path):
            return True
        steps = self._draft.pipeline.steps
        graph, holder = wait_graph(steps), path_to(reader, steps)[0].id
        earlier = all_steps([step for step in steps if holder not in reachable(step.id, graph)])
        return any(self._may_write(step, path) for step in earlier)

    def _may_write(self, step: Step, path: str) -> bool:
        if isinstance(step, WriteStep):
            target = str(self._known(step.write if isinstance(step.write, str) else step.write.get("sql")))
            target = target.removeprefix("sqlite:///")
            written, read = (PurePath(os.path.normpath(self._project.root / each)) for each in (target, path))
            return is_template(target) or written.is_relative_to(read) or "*" in path
        if isinstance(step, PromptStep):
            config = self._project.config
            settings = config.providers.get(config.agent(step.agent).provider)
            is_chat = settings is not None and settings.type in ("openai", "anthropic", "local")
            return not is_chat or bool(step.tools)
        return step.kind not in _MAKE_NO_FILES

    def _report_missing(self, step: Step, path: str, written: Json, verb: str, where: Where) -> None:
        holders = path_to(step, self._draft.pipeline.steps)
        may_do_without = any(
            each.condition is not None or each.continue_on_error or each.tolerate or each.where for each in holders
        )
        if (
            may_do_without
            or re.search(r"[*?\[{]|://|\0", path)
            or (not self._is_a_run and self._may_come(path, written))
        ):
            return
        file = self._project.root / path
        try:
            near = suggestion(file.name, os.listdir(file.parent))  # noqa: PTH208
        except OSError:
            near = ""
        message = f'step "{step.id}" {verb} {path}, but there is no such file.{near or " Paths start at the project."}'
        self.mistakes.append(self._draft.document.mistake((*self._draft.places[step.id], *where), message))

    def _may_come(self, path: str, written: Json) -> bool:
        """Whether a run may name another file, or something else may make this one before a run starts."""
        if path != written or self._draft.pipeline.triggers:
            return True
        others = [self._project.documents(name)[0] for name in self._project.names()]
        mention = re.compile(
            rf"(write|run)\W.*{re.escape(PurePath(path).name)}|call\W+{re.escape(self._draft.pipeline.name)}\b"
        )
        return any(mention.search(other.text) for other in others if other is not self._draft.document)
