"""A project: its wf.yaml and its pipelines, each loaded and checked when it is first asked for."""

import copy
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from wf_defs.spec.checks import check_pipeline
from wf_defs.spec.loading.config import load_config, secret_texts
from wf_defs.spec.loading.document import Mistake, Where, YamlFile, in_order, refuse
from wf_defs.spec.loading.pipeline import Draft, load_pipeline, pipeline_name
from wf_defs.spec.loading.root import CONFIG_FILE
from wf_defs.spec.loading.validation import unknown
from wf_defs.spec.overrides import with_value
from wf_defs.spec.pipeline import Pipeline, job_name
from wf_defs.spec.steps import CallStep, all_steps
from wf_resources.errors import UsageError
from wf_resources.secrets import VARIABLE, Secrets
from wf_resources.values import Json, texts_in

_NOT_PIPELINES = (CONFIG_FILE, "workspace.yaml", "dagster.yaml")


def load_project(root: Path) -> "Project":
    project = Project(root)
    refuse(project.config_mistakes)
    return project


class Project:
    """Making one never fails, so that all mistakes can be listed. To run anything, use `load_project`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._document = YamlFile(root, root / CONFIG_FILE)
        self.config = load_config(self._document)
        self._paths = self._find_files()
        self._drafts: dict[Path, Draft] = {}
        self._checked: dict[str, list[Mistake]] = {}

    @property
    def config_mistakes(self) -> list[Mistake]:
        return in_order(self._document.mistakes)

    @property
    def has_config(self) -> bool:
        """Whether wf.yaml could be read at all. If not, nothing is known of providers and stores."""
        return self._document.is_readable

    def names(self) -> list[str]:
        return sorted(pipeline_name(first) for first, *_ in self._documents.values())

    def documents(self, name: str) -> list[YamlFile]:
        """The files that claim this name, or its job's name. More than one is a mistake."""
        found = self._documents.get(job_name(name))
        if found is None and name.lower().endswith((".yaml", ".yml")):
            paths = {Path(name).resolve(), (self.root / name).resolve()}
            found = next((each for each in self._documents.values() if each[0].path.resolve() in paths), None)
        if found is None:
            raise UsageError("T" + unknown("pipeline", name, self.names())[1:])
        return found

    def draft(self, name: str) -> Draft | None:
        """The pipeline as loaded, mistakes and all. None if there is none of that name."""
        return self._draft(found[0]) if (found := self._documents.get(job_name(name))) else None

    def pipeline(self, name: str) -> Pipeline:
        """Checks the pipeline and those that it calls, but not its data files, which matter only to a run."""
        refuse(mistake for each in self._with_called(name) for mistake in self._check(each))
        return self._draft(self.documents(name)[0]).pipeline

    def mistakes(self, name: str, inputs: Mapping[str, Json] | None = None) -> list[Mistake]:
        """Lists what `pipeline` refuses, and what is wrong with its data files under these inputs or the defaults."""
        own, *called = self._with_called(name)
        found = check_pipeline(self, own, inputs, reads_files=True)
        for other in self.documents(name)[1:]:
            found += self._draft(other).document.mistakes
        return in_order([*found, *(mistake for each in called for mistake in self._check(each))])

    def overridden(self, name: str, overrides: Mapping[str, Json]) -> "Project":
        """The project as if each STEP.KEY of this pipeline had that value in its file, and checked as such."""
        if not overrides:
            return self
        changed = copy.copy(self)
        changed._drafts, changed._checked, changed._documents = {}, {}, dict(self._documents)
        for target, value in overrides.items():
            pipeline, where = self._place_of(name, target)
            document, *namesakes = changed.documents(pipeline)
            try:
                edited = document.edited(with_value(document.data, where, value), where, f"--set {target}")
            except LookupError as error:
                raise UsageError(f"--set {target}: {error}.") from None
            changed._documents[job_name(pipeline)] = [edited, *namesakes]
        changed.pipeline(name)
        return changed

    def secrets(self) -> Secrets:
        """A variable that is not set is no error until it is used."""
        secrets = Secrets(self.root, self.config.secrets)

        def expanded(text: str) -> str:
            return VARIABLE.sub(lambda found: secrets.environment.get(found["name"]) or found["default"] or "", text)

        for text in secret_texts(self.config, self._document):
            secrets.add(expanded(text))
        for text in texts_in(self._document.data):
            secrets.add_url(expanded(text))
        return secrets

    def _place_of(self, name: str, target: str) -> tuple[str, Where]:
        """The pipeline and the place in its file that STEP.KEY, BLOCK.STEP.KEY or CALL.STEP.KEY means."""
        drafts = self._with_called(name)
        draft, (step_id, *keys) = drafts[0], target.split(".")
        calls = [job_name(s.call) for each in drafts for s in all_steps(each.pipeline.steps) if isinstance(s, CallStep)]
        if not keys or not all(keys):
            raise UsageError(f"--set {target}: write STEP.KEY=VALUE, such as {step_id or 'label'}.retries=2.")
        if step_id not in draft.places:
            raise UsageError(f"--set {target}: {unknown('step', step_id, draft.places)}")
        while len(keys) > 1:
            place = draft.places[step_id]
            step = next((each for each in all_steps(draft.pipeline.steps) if each.id == step_id), None)
            if isinstance(step, CallStep) and (called := self.draft(step.call)) and keys[0] in called.places:
                if calls.count(job_name(step.call)) > 1:
                    raise UsageError(f'--set {target}: "{step.call}" is called more than once, so edit its file.')
                draft = called
            elif keys[0] == step_id or draft.places.get(keys[0], ())[: len(place)] != place:
                break
            step_id = keys.pop(0)
        if keys[0] == "id":
            raise UsageError(f"--set {target}: a step's `id` cannot be changed for one run.")
        return draft.pipeline.name, (*draft.places[step_id], *keys)

    def _draft(self, document: YamlFile) -> Draft:
        if document.path not in self._drafts:
            self._drafts[document.path] = load_pipeline(document, self.config)
        return self._drafts[document.path]

    def _check(self, draft: Draft) -> list[Mistake]:
        if draft.pipeline.name not in self._checked:
            self._checked[draft.pipeline.name] = check_pipeline(self, draft, None, reads_files=False)
        return self._checked[draft.pipeline.name]

    def _with_called(self, name: str) -> list[Draft]:
        drafts = [self._draft(self.documents(name)[0])]
        for draft in drafts:
            for step in all_steps(draft.pipeline.steps):
                called = self.draft(step.call) if isinstance(step, CallStep) else None
                if called and not any(called is each for each in drafts):
                    drafts.append(called)
        return drafts

    @cached_property
    def _documents(self) -> dict[str, list[YamlFile]]:
        """The pipelines' files, by job name."""
        found: dict[str, list[YamlFile]] = {}
        for path in self._paths:
            document = YamlFile(self.root, path)
            found.setdefault(job_name(pipeline_name(document)), []).append(document)
        return found

    def _find_files(self) -> list[Path]:
        paths: list[Path] = []
        for index, entry in enumerate(self.config.pipelines):
            place = Path(os.path.normpath(self.root / entry))
            if place.is_dir():
                files = [path for path in sorted(place.iterdir()) if path.suffix.lower() in (".yaml", ".yml")]
                paths += [
                    path
                    for path in files
                    if not path.name.startswith(".") and not (place == self.root and path.name in _NOT_PIPELINES)
                ]
            elif place.exists():
                paths.append(place)
            elif entry != "pipelines":
                self._document.report(("pipelines", index), f"`pipelines` names {entry}, which does not exist.")
        return list(dict.fromkeys(paths))
