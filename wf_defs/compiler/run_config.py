"""A job's run config: flat for people, typed for the Launchpad."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import dagster as dg

from wf_defs.compiler.previews import shortened
from wf_defs.engine.runs.options import Options, Resume
from wf_defs.spec.pipeline import Input, Pipeline
from wf_resources.secrets import Secrets
from wf_resources.values import Json, encode

_FRESH = "Reuses no answer of an earlier run."
_TYPES: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": dg.Array(dg.Noneable(Any)),
    "object": dg.Permissive(),
}


def config_schema(pipeline: Pipeline, secrets: Secrets) -> dict[str, dg.Field]:
    inputs = {name: _input_field(pipeline, name, each, secrets) for name, each in pipeline.inputs.items()}
    return {
        "inputs": dg.Field(dg.Shape(inputs), description="The pipeline's inputs."),
        "preview": _switch("Renders the prompts and estimates the cost. Calls no model and changes nothing."),
        "fresh": _switch(_FRESH),
        "limit": _optional(dg.Noneable(int), "Takes only so many items of each for_each, and writes trial files."),
        "sample": _optional(dg.Noneable(int), "Like limit, with the items spread over the whole list."),
        "decimals": _optional([str], "The fields of the inputs whose texts a `write` takes for decimals."),
        "only": _optional(dg.ScalarUnion(str, [str]), "Does these steps alone. An earlier run gives what they need."),
        "set": _optional(dg.Permissive(), "Overrides keys of steps for this run, each as STEP.KEY: VALUE."),
        "corrections": _optional(bool, "False asks the model even about rows that a person has corrected."),
        "continue_on_error": _switch("Goes on after a step has failed."),
        "resume": _optional(_resume(), "Goes on with an earlier run, or answers one that waits."),
    }


def asset_config_schema(pipeline: Pipeline, secrets: Secrets) -> dict[str, dg.Field]:
    """Dagster fills in no default, since an input that is left out is taken over from the assets that are read."""
    inputs = {
        name: _input_field(pipeline, name, each, secrets, filled=False)
        for name, each in pipeline.inputs.items()
        if not (pipeline.partitions and name == pipeline.partitions.input)
    }
    return {"inputs": dg.Field(dg.Shape(inputs), description="The pipeline's inputs."), "fresh": _switch(_FRESH)}


def answer_schema() -> dict[str, dg.Field]:
    return {"resume": dg.Field(_resume(), description="The run that waits, and the answer.")}


def write_request(options: Options, resume: Resume | None) -> dict[str, Json]:
    """The run config that asks for this."""
    config = {name: value for name, value in asdict(options).items() if value not in (None, [], {})}
    if overrides := config.pop("overrides", None):
        config["set"] = overrides
    config["inputs"] = with_integers(options.inputs)
    if resume:
        config["resume"] = {name: value for name, value in asdict(resume).items() if value is not None}
    return config


def read_request(config: Mapping[str, Json]) -> tuple[Options, Resume | None]:
    settings = dict(config)
    resume = settings.pop("resume", None)
    settings["inputs"] = with_integers(settings.get("inputs", {}))
    only, settings["overrides"] = settings.get("only") or [], dict(settings.pop("set", None) or {})
    settings["only"] = [only] if isinstance(only, str) else list(only)
    return Options(**settings), Resume(**resume) if resume else None


def with_integers(inputs: Mapping[str, Json]) -> dict[str, Json]:
    """4.0 as 4. wf takes either for an `integer`, and Dagster only the second."""
    return {name: int(each) if isinstance(each, float) and each.is_integer() else each for name, each in inputs.items()}


def _resume() -> dg.Shape:
    resume = {
        "run": dg.Field(str, description="The run to go on with. It keeps its own inputs and options."),
        "approve": _optional(bool, "The answer to a waiting step: true approves, false rejects."),
        "note": _optional(str, "Goes with the answer."),
        "step": _optional(str, "Which step is answered, if several are waiting."),
        "item": _optional(int, "Which item is answered. Without it, all that wait are."),
        "question": _optional(str, "Refuses the answer if the step asks something else by now."),
        "from_step": _optional(str, "Does this step and those after it afresh."),
        "leg": _optional(int, "Refuses the request if the run has gone on since this leg."),
    }
    return dg.Shape(resume)


def _input_field(pipeline: Pipeline, name: str, declared: Input, secrets: Secrets, *, filled: bool = True) -> dg.Field:
    kind = _TYPES[declared.type]
    if declared.type == "string" and declared.enum and None not in declared.enum:
        kind = dg.Enum(f"{pipeline.job_name}.{name}", [dg.EnumValue(value) for value in dict.fromkeys(declared.enum)])
    choices = f"One of: {encode(declared.enum).decode()}." if declared.enum else None
    description = " ".join(filter(None, [declared.description, choices])) or None
    if declared.required:
        return dg.Field(kind, is_required=True, description=description)
    kind = dg.Noneable(kind) if declared.default is None else kind
    if not filled:
        default = f"Default: as for the assets that are read, or else {shortened(secrets.mask(declared.default), 200)}."
        return _optional(kind, f"{description or ''} {default}".strip())
    return dg.Field(kind, default_value=secrets.mask(declared.default), description=description)


def _switch(description: str) -> dg.Field:
    return dg.Field(bool, default_value=False, description=description)


def _optional(kind: Any, description: str) -> dg.Field:
    return dg.Field(kind, is_required=False, description=description)
