"""Loads a pipeline file. A step with a mistake is kept as far as it can be, so that the others are still checked."""

import inspect
import re
from dataclasses import dataclass, field
from typing import Any

from wf_defs.spec.config import Config
from wf_defs.spec.loading.config import provider_of
from wf_defs.spec.loading.document import Where, YamlFile, read_text
from wf_defs.spec.loading.shape import load_schema, load_shape
from wf_defs.spec.loading.validation import keys_of, nearest, validate
from wf_defs.spec.pipeline import AfterTrigger, CronTrigger, FilesTrigger, Input, Pipeline, Trigger
from wf_defs.spec.steps import BUILT_IN_KINDS, ApproveStep, BlockStep, PromptStep, RunStep, Step, StepsStep
from wf_defs.spec.templating.data import suggestion
from wf_resources.errors import UsageError
from wf_resources.plugins import Registry
from wf_resources.sources.files.yaml_reader import YamlError
from wf_resources.values import Json

TRIGGERS: dict[str, type[Trigger]] = {"cron": CronTrigger, "files": FilesTrigger, "after": AfterTrigger}

_PLUGINS: Registry[Any] = Registry("wf.steps", dict.fromkeys(BUILT_IN_KINDS, ""))
_ID = re.compile(r"[A-Za-z0-9_]+")
_MEANT_AS_TEXT = re.compile(r"#(\d|\{\{|\w.*\{\{)")
_TYPE_OF_DEFAULT = {bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


@dataclass
class Draft:
    """A pipeline as loaded. It is fit to run only if neither loading nor the checks find a mistake."""

    document: YamlFile
    pipeline: Pipeline
    places: dict[str, Where] = field(default_factory=dict)
    """Where each step stands, by its id."""
    damaged: set[str] = field(default_factory=set)
    """Steps that lost something to a mistake, so that nothing can be said of their output."""
    trigger_places: list[Where] = field(default_factory=list)
    has_all_keys: bool = False
    """Whether `inputs`, `env` and `store` were loaded as they were meant."""


def step_kinds() -> list[str]:
    return _PLUGINS.names()


def step_model(kind: str) -> type[Step]:
    model = BUILT_IN_KINDS[kind] if kind in BUILT_IN_KINDS else getattr(_PLUGINS[kind], "Spec", None)
    if not (isinstance(model, type) and issubclass(model, Step)):
        raise UsageError(f'The plugin "{kind}" cannot be used: its runner has no `Spec`.')
    for key in {"where", "key"} & inspect.get_annotations(model).keys():
        raise UsageError(f'The plugin "{kind}" cannot be used: `{key}` is wf\'s own key on every step. Rename it.')
    return model


def pipeline_name(document: YamlFile) -> str:
    name = document.data.get("name") if isinstance(document.data, dict) else None
    return name if name and isinstance(name, str) else document.path.stem


def load_pipeline(document: YamlFile, config: Config) -> Draft:
    name, data = pipeline_name(document), document.data
    draft = Draft(document, Pipeline(name=name, steps=[]))
    if not isinstance(data, dict):
        if document.is_readable:
            document.report((), "a pipeline file is a mapping with `steps`, a list of what to do.")
        return draft
    steps_key = "steps" if "steps" in data else nearest("steps", data) or "steps"
    outer = {**data, steps_key: []}
    if isinstance(inputs := data.get("inputs"), dict):
        outer["inputs"] = {key: _input(key, entry, document) for key, entry in inputs.items()}
    if isinstance(triggers := data.get("triggers"), list):
        loaded = {("triggers", index): _trigger(index, entry, document) for index, entry in enumerate(triggers)}
        draft.trigger_places = [where for where, trigger in loaded.items() if trigger]
        outer["triggers"] = [trigger for trigger in loaded.values() if trigger]
    draft.pipeline = validate(Pipeline, outer, document, (), "") or draft.pipeline
    written = {key for key in ("inputs", "env", "store") if data.get(key)}
    draft.has_all_keys = written <= draft.pipeline.model_fields_set
    steps = _StepLoader(draft, config).steps(data.get(steps_key), (steps_key,))
    draft.pipeline = draft.pipeline.model_copy(update={"name": name, "steps": steps})
    return draft


def _input(name: str, entry: Json, document: YamlFile) -> Input:
    if entry is None or isinstance(entry, str):
        entry = {"type": entry or "string"}
    elif isinstance(entry, dict) and "type" not in entry:
        sample = entry["enum"][0] if entry.get("enum") and isinstance(entry["enum"], list) else entry.get("default")
        entry = {**entry, "type": _TYPE_OF_DEFAULT.get(type(sample), "string")}
    return validate(Input, entry, document, ("inputs", name), f'input "{name}"') or Input(default=None)


def _trigger(index: int, entry: Json, document: YamlFile) -> Trigger | None:
    keys = entry if isinstance(entry, dict) else {}
    kinds = [key for key in keys if key in TRIGGERS] or [near for key in keys if (near := nearest(key, TRIGGERS))]
    if len(kinds) != 1:
        document.report(("triggers", index), f"a trigger has exactly one of these keys: {', '.join(TRIGGERS)}.")
        return None
    return validate(TRIGGERS[kinds[0]], entry, document, ("triggers", index), "trigger")


class _StepLoader:
    def __init__(self, draft: Draft, config: Config) -> None:
        self._draft, self._config = draft, config
        self._document, self._defaults = draft.document, draft.pipeline

    def steps(self, entries: Json, where: Where) -> list[Step]:
        if not entries or not isinstance(entries, list):
            self._document.report(where, '`steps` must list at least one step, such as "- {id: ask, prompt: Hello}".')
            return []
        return [self._step(entry, (*where, index)) for index, entry in enumerate(entries)]

    def _step(self, entry: Json, where: Where) -> Step:
        mistakes = self._document.mistakes
        step_id = self._id(entry, where)
        self._draft.places[step_id] = where
        step, known = None, len(mistakes)
        if isinstance(entry, dict):
            subject = f'step "{step_id}"'
            data = {**entry, "id": step_id}
            if model := self._model(data, where, subject):
                step = validate(model, self._completed(model, data, where, subject), self._document, where, subject)
            step = self._resolved(step, where, subject) if step else _remains(data)
        if step is None or len(mistakes) > known:
            self._draft.damaged.add(step_id)
        return step or Step(id=step_id)

    def _id(self, entry: Json, where: Where) -> str:
        """Gives the step an id that is unique, whatever was written."""
        written = entry.get("id") if isinstance(entry, dict) else None
        step_id = str(written) if type(written) is int else written
        if not isinstance(entry, dict):
            problem = "a step is a mapping, with an `id` and a key such as `prompt` or `read`."
        elif step_id is None:
            problem = "this step has no `id`."
        elif not isinstance(step_id, str) or not _ID.fullmatch(step_id):
            tidy = re.sub(r"[^A-Za-z0-9_]+", "_", str(step_id))
            problem = f'the id "{step_id}" may hold only letters, digits and _. Write "{tidy}".'
        elif step_id in self._draft.places:
            line = self._document.mistake(self._draft.places[step_id], "").line
            problem = f'the id "{step_id}" is taken by the step on line {line}. Give each step its own.'
        else:
            return step_id
        self._document.report((*where, "id"), problem)
        name = step_id if isinstance(step_id, str) else f"#{len(self._draft.places) + 1}"
        while name in self._draft.places:
            name += "'"
        return name

    def _model(self, data: dict[str, Json], where: Where, subject: str) -> type[Step] | None:
        kinds = [key for key in data if key in BUILT_IN_KINDS] or [key for key in data if key in _PLUGINS]
        if len(kinds) == 1:
            try:
                return step_model(kinds[0])
            except UsageError as error:
                self._document.report((*where, kinds[0]), str(error))
        elif kinds:
            problem = f"{subject} has both `{kinds[0]}` and `{kinds[1]}`, but a step does one thing. Make two steps."
            self._document.report((*where, kinds[1]), problem)
        else:
            strangers = [key for key in data if key not in keys_of(Step)]
            key, near = next(((key, near) for key in strangers if (near := suggestion(key, step_kinds()))), ("", ""))
            problem = f"{subject} does not say what to do.{near} It needs one of: {', '.join(step_kinds())}."
            self._document.report((*where, key), problem)
        return None

    def _completed(self, model: type[Step], data: dict[str, Json], where: Where, subject: str) -> dict[str, Json]:
        """Adds the pipeline's defaults to a step, reads its files and loads the steps inside it."""
        pipeline, kind = self._defaults, model.kind
        defaults: dict[str, Json] = {"continue_on_error": pipeline.continue_on_error or None}
        if not issubclass(model, BlockStep | ApproveStep):
            defaults["retries"] = pipeline.retries
        if kind == "prompt":
            defaults["agent"] = pipeline.agent or next(iter(self._config.providers))
            for key in data.keys() & {"prompt", "system"}:
                data[key] = self._text(data[key], (*where, key), subject)
        elif kind == "store":
            action = {"name": data[kind]} if isinstance(data[kind], str) else data[kind] or {}
            if isinstance(action, dict):
                operation = pipeline.operation or ("search" if "query" in action else None)
                data[kind] = _over({"name": pipeline.store, "op": operation}, action)
        elif kind == "repeat" and isinstance(rounds := data[kind], dict):
            key = "steps" if "steps" in rounds else nearest("steps", rounds) or "steps"
            data[kind] = {**rounds, key: self.steps(rounds.get(key), (*where, kind, key))}
        elif model is StepsStep:
            data[kind] = self.steps(data[kind], (*where, kind))
        return _over(defaults, data)

    def _text(self, value: Json, where: Where, subject: str) -> Json:
        if isinstance(value, str) and _MEANT_AS_TEXT.match(comment := self._document.comment_after(where)):
            problem = f'YAML drops "{comment}" as a comment. Put quotes around the whole text.'
            self._document.report(where, f"{subject}: {problem}")
        if not isinstance(value, dict):
            return value
        if list(value) != ["file"] or not isinstance(value["file"], str):
            self._document.report(where, f'{subject}: `{where[-1]}` is text, or {{file: PATH}}. Quote text with ": ".')
            return "?"
        try:
            text = read_text(self._document.root / value["file"])
        except YamlError as error:
            self._document.report((*where, "file"), f"{subject} takes its text from {value['file']}. {error.message}")
            return "?"
        self._document.included[where] = value["file"]
        return text

    def _resolved(self, step: Step, where: Where, subject: str) -> Step:
        update = {
            "json_schema": load_shape(step.fields, step.json_schema, self._document, where, subject),
            "input_schema": load_schema(step.input_schema, self._document, (*where, "input_schema"), subject),
        }
        store = self._config.stores.get(step.save_to or "")
        if store and update["json_schema"] is None and not isinstance(step.merge, str):
            # Other kinds may give a list of records, and the store itself holds each to its schema.
            if isinstance(step, PromptStep) and store.json_schema:
                update["json_schema"] = store.json_schema
            elif step.parse is None and self._answers_in_text(step):
                update["parse"] = "json"
        return step.model_copy(update={key: value for key, value in update.items() if value is not getattr(step, key)})

    def _answers_in_text(self, step: Step) -> bool:
        if not isinstance(step, PromptStep):
            return isinstance(step, RunStep)
        provider = provider_of(self._config, step)
        return provider is not None and not provider.is_agent


def _over(defaults: dict[str, Json], data: dict[str, Json]) -> dict[str, Json]:
    return {**data, **{key: value for key, value in defaults.items() if value is not None and data.get(key) is None}}


def _remains(data: dict[str, Json]) -> Step:
    """What other steps may need to know of one that cannot be loaded."""
    rounds = data.get("repeat", data)
    written = rounds.get("steps") if isinstance(rounds, dict) else None
    if isinstance(written, list) and (steps := [step for step in written if isinstance(step, Step)]):
        return BUILT_IN_KINDS["repeat"].model_validate(
            {"id": data["id"], "repeat": {"steps": steps, "until": True, "max": 1}}
        )
    variable, files = data.get("set"), data.get("files")
    return Step.model_validate(
        {
            "id": data["id"],
            "needs": None if data.get("needs") is None else [],
            "set": variable if isinstance(variable, str) else None,
            "files": dict.fromkeys(files if isinstance(files, dict) else (), ""),
        }
    )
