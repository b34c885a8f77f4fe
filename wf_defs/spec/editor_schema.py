"""JSON Schemas of the files as users write them: the models, with their shorthands."""

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from wf_defs.spec.config import Config
from wf_defs.spec.loading.pipeline import TRIGGERS, step_kinds, step_model
from wf_defs.spec.pipeline import Pipeline
from wf_resources.providers import PROVIDERS
from wf_resources.values import Json

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_TEXT = {"type": "string"}
_NOTHING = {"type": "null"}
_FILE = {"type": "object", "properties": {"file": _TEXT}, "required": ["file"], "additionalProperties": False}


def pipeline_schema() -> dict[str, Json]:
    steps, triggers = [step_model(kind) for kind in step_kinds()], list(TRIGGERS.values())
    models = _definitions([Pipeline, *steps, *triggers])
    models["Step"] = {"anyOf": [_reference(model.__name__) for model in steps]}
    models["Trigger"] = {"anyOf": [_reference(model.__name__) for model in triggers]}
    for key in ("prompt", "system"):
        _allow(models["PromptStep"]["properties"], key, _FILE)
    _allow(models["StoreStep"]["properties"], "store", _TEXT)
    _allow(models["Pipeline"]["properties"]["inputs"], "additionalProperties", _TEXT, _NOTHING)
    return {"$schema": _DIALECT, "title": "wf pipeline", **models.pop("Pipeline"), "$defs": models}


def project_schema() -> dict[str, Json]:
    settings = {name: PROVIDERS[name].Settings for name in PROVIDERS.names()}
    models = _definitions([Config, *settings.values()])
    models["Config"]["properties"]["providers"]["additionalProperties"] = {
        "anyOf": [
            {**_reference(model.__name__), "properties": {"type": {"const": name}}} for name, model in settings.items()
        ]
    }
    del models["Agent"]["required"]
    _allow(models["Store"]["properties"], "embedding", _TEXT)
    _allow(models["Config"]["properties"]["stores"], "additionalProperties", _NOTHING)
    return {"$schema": _DIALECT, "title": "wf project", **models.pop("Config"), "$defs": models}


def either_schema() -> dict[str, Json]:
    both = [pipeline_schema(), project_schema()]
    models = {name: model for schema in both for name, model in schema.pop("$defs").items()}
    for schema in both:
        del schema["$schema"]
    return {"$schema": _DIALECT, "title": "wf pipeline or project", "anyOf": both, "$defs": models}


def _definitions(models: list[type[BaseModel]]) -> dict[str, Json]:
    found: dict[str, Json] = models_json_schema([(model, "validation") for model in models])[1]["$defs"]
    for model in found.values():
        for schema in (model, *model.get("properties", {}).values()):
            schema.pop("title", None)
    return found


def _reference(name: str) -> dict[str, Json]:
    return {"$ref": f"#/$defs/{name}"}


def _allow(holder: dict[str, Json], key: str, *shorthands: Json) -> None:
    schema = holder[key]
    described = {"description": schema.pop("description")} if "description" in schema else {}
    holder[key] = {**described, "anyOf": [schema, *shorthands]}
