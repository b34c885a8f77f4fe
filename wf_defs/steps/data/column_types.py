"""What earlier steps say of a column's type, so that it does not follow one day's values.

JSON has no decimals, so a source or a function that has some notes which of its columns hold them.
"""

from contextlib import closing

import sqlalchemy as sa

from wf_defs.spec.shapes.typed import resolved
from wf_defs.spec.steps import PythonStep, ReadStep, Step
from wf_defs.steps.base import Services, StepContext
from wf_resources.frames import as_decimals
from wf_resources.sinks.columns import Declared
from wf_resources.storage.database import Database
from wf_resources.storage.state import state_folder
from wf_resources.values import Json, decode, encode

_tables = sa.MetaData()
_types = sa.Table(
    "wf_column_types",
    _tables,
    sa.Column("pipeline", sa.Text, nullable=False),
    sa.Column("step", sa.Text, nullable=False),
    sa.Column("run_id", sa.Text, nullable=False),
    sa.Column("columns", sa.Text, nullable=False),
)
_DEEPEST = 8


class SourceTypes:
    """Notes the types that one step's sources or results have, in place of what its last run noted."""

    def __init__(self, context: StepContext, step: Step) -> None:
        self._context, self._step = context, step.id
        self._noted: dict[str, Json] = {}

    def __call__(self, columns: Declared) -> None:
        if all(self._noted.get(name) == each for name, each in columns.items()) or self._context.preview:
            return
        self._noted.update(columns)
        own = {"pipeline": self._context.pipeline, "step": self._step}
        with _opened(self._context.services) as database, database.writing() as connection:
            connection.execute(_types.delete().filter_by(**own))
            noted = self._context.services.secrets.mask_text(encode(self._noted).decode())
            connection.execute(_types.insert().values(**own, run_id=self._context.run_id, columns=noted))


def declared_before(context: StepContext) -> Declared:
    """By name. Of the steps that declare a column, the last counts."""
    noted: dict[str, Json] = {}
    if any(isinstance(step, ReadStep | PythonStep) for step in context.earlier):
        # The run may stand on an earlier one's rows, or on those of a pipeline that it has called.
        is_ours = (_types.c.pipeline == context.pipeline) | (_types.c.run_id == context.run_id)
        with _opened(context.services) as database, database.reading() as connection:
            noted = {row.step: decode(row.columns) for row in connection.execute(_types.select().where(is_ours))}
    declared = as_decimals(context.decimal_inputs)
    for step in context.earlier:
        declared |= noted.get(step.id, {}) if isinstance(step, ReadStep | PythonStep) else {}
        lone = declared.pop("", {})  # That of a result which is one decimal.
        schema = _plain(step.json_schema, step.json_schema, 0)
        declared |= {step.merge: schema or lone} if isinstance(step.merge, str) else _fields(schema)
    return declared


def _fields(schema: Json) -> dict[str, Json]:
    """Also those of its lists' elements, which `explode` makes into columns."""
    own: dict[str, Json] = schema.get("items", schema).get("properties", {})
    return {name: each for part in own.values() if "items" in part for name, each in _fields(part).items()} | own


def _plain(part: Json, whole: Json, depth: int) -> dict[str, Json]:
    """With one `type`, and no null or reference. Empty if it says no such thing."""
    if not isinstance(part, dict) or depth > _DEEPEST:
        return {}
    if "$ref" in part:
        return _plain(resolved(part, whole), whole, depth + 3)
    if "anyOf" in part:
        choices = [each for each in part["anyOf"] if each != {"type": "null"}]
        return _plain(choices[0], whole, depth + 1) if len(choices) == 1 else {}
    named = part.get("type", "object" if "properties" in part else [])
    match [named] if isinstance(named, str) else [each for each in named if each != "null"]:
        case ["object"]:
            fields = {name: _plain(each, whole, depth + 1) for name, each in part.get("properties", {}).items()}
            return {"type": "object", "properties": fields}
        case ["array"]:
            return {"type": "array", "items": _plain(part.get("items"), whole, depth + 1)}
        case [one]:
            return {"type": one}
    return {}


def _opened(services: Services) -> closing[Database]:
    location = services.database_url or state_folder(services.project) / "column_types.db"
    return closing(Database("record of column types", location, [_tables.create_all]))
