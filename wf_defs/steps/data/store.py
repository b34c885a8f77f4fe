"""The `store` step, and `save_to`."""

import asyncio
from pathlib import Path

from wf_defs.spec.config import Config
from wf_defs.spec.shapes import Shape
from wf_defs.spec.steps import StoreStep
from wf_defs.spec.templates import is_template, render, render_text
from wf_defs.spec.templating.data import as_json, as_text, choices, holds_placeholder
from wf_defs.spec.templating.placeholder import Placeholder
from wf_defs.steps.base import Attempt, Scope, StepContext, StepRunner
from wf_resources.errors import ItemError
from wf_resources.secrets import Secrets
from wf_resources.sinks.written import Write, written_folder
from wf_resources.stores import Change, Definition, InvalidRecord, Receipt, Selection, Stores
from wf_resources.values import Json, digest

_SEARCH_LIMIT = 10


def open_stores(project: Path, config: Config, secrets: Secrets) -> Stores:
    definitions = {
        name: Definition(name, None if store.singleton else store.key or "id", Shape(store.json_schema or {}).conform)
        for name, store in config.stores.items()
    }
    return Stores(project, definitions, lambda: secrets.expand(config.storage.database or "") or None)


async def search_store(context: StepContext, name: str, query: str, selection: Selection, limit: int) -> list[Json]:
    """The best records first. A preview calls no model, so there only words count."""
    services, embedder = context.services, None
    if (embedding := services.config.stores[name].embedding) and not context.preview:
        from wf_defs.steps.data.embedding import embedder_for

        embedder = embedder_for(services, embedding)
    return await services.stores.search(name, query, selection, limit, embedder, context.observer)


async def save(context: StepContext, name: str, data: Json, token: str, task: str = "") -> None:
    """Upserts a step's output, once for each token. By `task`, a resume tells whether the run still has it."""
    _rehearse_if_asked(context)
    try:
        await _write(context, name, Change("upsert", _records(context, data)), token, task)
    except ItemError as error:
        if not context.preview:
            raise
        _warn_of(error, context, data)


class StoreRunner(StepRunner[StoreStep]):
    """Reads, writes or searches a store. A preview and a trial write to a copy."""

    runs_in_preview = True

    def __init__(self, step: StoreStep, context: StepContext) -> None:
        super().__init__(step, context)
        self._action = step.store
        self._stores = self.services.stores
        self._store = self._stores.definition(step.store.name)
        self._schema = self.services.config.stores[step.store.name].json_schema
        self._claims: dict[str, str] = {}
        """For each key that an item upserts, the record's digest."""
        _rehearse_if_asked(context)

    def prepare(self, scope: Scope) -> Json:
        action = self._action
        task = {"name": action.name, "op": action.op}
        for name in ("key", "data", "where", "limit"):
            if (value := getattr(action, name)) is not None:
                task[name] = render(value, scope)
        if action.op == "search":
            task["query"] = as_text(self.input(scope)) if action.query is None else render_text(action.query, scope)
        elif action.op != "read" and "data" not in task:
            selects = "key" in task or "where" in task or self._store.key_field is None
            if not (action.op == "delete" and selects):
                task["data"] = self.input(scope)
        if action.op == "upsert" and self.step.for_each is not None and not self.context.preview:
            self._claim(task)
        return task

    def _claim(self, task: Json) -> None:
        """Each item has a transaction of its own, so only the runner sees one replace another's record."""
        field = self._store.key_field
        for record in task["data"] if isinstance(task["data"], list) else [task["data"]]:
            if field and isinstance(record, dict) and not record.get("_error") and ("key" in task or field in record):
                key, mark = self._store.key(task.get("key", record.get(field))), digest(sorted(record.items()))
                if self._claims.setdefault(key, mark) != mark:
                    raise self._store.clash(key)

    async def run(self, task: Json, attempt: Attempt) -> Json:
        try:
            records = await self._do(task, attempt)
        except ItemError as error:
            if not self.context.preview or (isinstance(error, InvalidRecord) and self._is_spelled_out(task)):
                raise
            _warn_of(error, self.context, task)
            records = []
        if self.context.preview and not records and (task["op"] != "read" or "key" in task or "where" in task):
            # What a simulated key or query does not find, the real one may.
            records = [Shape(self._schema).example() if self._schema else Placeholder()]
        if self._store.key_field is None and task["op"] != "search":
            return next(iter(records), None)
        return records

    async def _do(self, task: Json, attempt: Attempt) -> list[Json]:
        name, selection = self._store.name, self._selection(task)
        if task["op"] == "read":
            return (await asyncio.to_thread(self._stores.read, name, selection or Selection()))[: _limit(task)]
        if task["op"] == "search":
            limit = _limit(task) or _SEARCH_LIMIT
            return await search_store(self.context, name, task["query"], selection or Selection(), limit)
        return await _write(self.context, name, self._change(task, selection), attempt.key, attempt.question)

    def _selection(self, task: Json) -> Selection | None:
        keys = where = None
        if "key" in task:
            keys = task["key"] if isinstance(task["key"], list) else [task["key"]]
        if "where" in task:
            where = task["where"]
            if not isinstance(where, dict) or not (where or task["op"] in ("read", "search")):
                raise InvalidRecord("`where` maps one or more fields to their values, such as {status: done}.")
            self._check_fields(where)
        return None if keys is None and where is None else Selection(keys, where)

    def _check_fields(self, where: dict[str, Json]) -> None:
        schema = self._schema or {}
        if schema.get("additionalProperties") is False and "patternProperties" not in schema:
            known = schema.get("properties", {})
            for field in where:
                if field not in known and field.partition(".")[0] not in known:
                    advice = choices(field, known, "Its fields are")
                    raise InvalidRecord(f'Store "{self._store.name}" has no field "{field}".{advice}')

    def _change(self, task: Json, selection: Selection | None) -> Change:
        op, key_field = task["op"], self._store.key_field
        records = _records(self.context, task["data"]) if "data" in task else []
        if op == "delete" and selection is None and key_field:
            # The data may be the records to delete, or just their keys.
            selection = Selection([self._store.key_of(each) if isinstance(each, dict) else each for each in records])
        elif op in ("create", "upsert") and "key" in task and key_field:
            if len(records) != 1 or not isinstance(records[0], dict):
                raise InvalidRecord(f"With a `key`, {op} takes one record. In a list, each record holds its own key.")
            records = [{key_field: task["key"], **records[0]}]
            if self._store.key_of(records[0]) != self._store.key(task["key"]):
                raise InvalidRecord(f'`key` is {as_json(task["key"])}, but the record has another "{key_field}".')
        return Change(op, records, selection if op in ("update", "delete") else None)

    def _is_spelled_out(self, task: Json) -> bool:
        """Whether the file itself holds all of the task, so that none of it can be simulated."""
        written = self._action.model_dump(exclude_none=True)
        return task.keys() <= written.keys() and not any(is_template(as_text(each)) for each in written.values())


def _rehearse_if_asked(context: StepContext) -> None:
    if context.preview or context.trial:
        context.services.stores.rehearse(context.run_id)


def _records(context: StepContext, data: Json) -> list[Json]:
    """Leaves out what `tolerate` put in the place of failed items."""
    data = context.services.secrets.mask(data)
    if not isinstance(data, list):
        return [data]
    records = [each for each in data if each is not None and not (isinstance(each, dict) and each.get("_error"))]
    if len(records) < len(data):
        context.observer.warn(f"{len(data) - len(records)} of {len(data)} items are null or failed, and are left out.")
    return records


async def _write(context: StepContext, name: str, change: Change, token: str, task: str) -> list[Json]:
    if context.trial and not context.preview:
        context.observer.warn(f'A run with --limit writes to a copy of store "{name}". The store itself is unchanged.')
    stores, folder = context.services.stores, written_folder(context.services.project, context.run_id)
    records = await asyncio.to_thread(stores.write, name, change, Receipt(context.run_id, token))
    if task and (key := stores.definition(name).key_field) and not (context.trial or context.preview):
        await asyncio.to_thread(Write(task, context.key, None, name, [key], False).note, folder, records)
    return records


def _warn_of(error: ItemError, context: StepContext, data: Json) -> None:
    if not holds_placeholder(data):
        context.observer.warn(f"With the preview's data, which may be simulated, this would fail: {error}")


def _limit(task: Json) -> int | None:
    if "limit" not in task:
        return None
    text = as_text(task["limit"]).strip()
    if not text.isdecimal() or not 0 < len(text.lstrip("0")) < 18:
        raise InvalidRecord(f"`limit` is a whole number above zero, and {as_json(task['limit'])} is not.")
    return int(text)
