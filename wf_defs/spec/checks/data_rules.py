"""What the steps that read, write, scan and store data may say."""

from wf_defs.spec.checks.catalog import Catalog, Problems, unknown_name
from wf_defs.spec.checks.outlines import MappingOf, outline_of_schema
from wf_defs.spec.checks.write_rules import write_problems
from wf_defs.spec.loading.pipeline import Draft
from wf_defs.spec.loading.validation import unknown, validate
from wf_defs.spec.steps import MatchStep, ReadStep, Step, StoreStep, WriteStep
from wf_defs.spec.templates import is_template
from wf_defs.spec.templating.data import suggestion
from wf_defs.spec.templating.references import templates_in
from wf_resources.errors import UsageError
from wf_resources.settings import Settings
from wf_resources.sinks.options import TableOptions
from wf_resources.sources import SOURCES, source_name
from wf_resources.sources.databases.connections import url_problems
from wf_resources.values import Json

_OPERATIONS_OF = {
    "data": ("create", "upsert", "update", "delete"),
    "where": ("read", "update", "delete", "search"),
    "query": ("search",),
    "limit": ("read", "search"),
}


def data_problems(step: Step, draft: Draft, project: Catalog) -> Problems:
    if isinstance(step, WriteStep):
        yield from write_problems(step, draft)
    match step:
        case ReadStep():
            yield from _read_problems(step, draft, project)
        case WriteStep(write=dict() as options):
            _validate(TableOptions, options, step, draft)
            if isinstance(url := options.get("sql"), str):
                yield from ((("write", "sql"), problem) for problem in url_problems(url, project.root))
        case WriteStep(write=str() as path):
            from wf_resources import sinks

            yield from ((("write",), problem) for problem in sinks.problems(path))
        case MatchStep(match=dict() as rules):
            from wf_resources import matching

            for name, some in [(name, {name: pattern}) for name, pattern in rules.items()] or [("", {})]:
                yield from ((("match", name), problem) for problem in matching.problems(some))
        case StoreStep() if not step.store.name and step.id not in draft.damaged:
            yield ("store",), "`store` needs a `name`, here or as `store: NAME` at the top of the pipeline."
        case StoreStep():
            yield from _store_problems(step, draft, project)


def _store_problems(step: StoreStep, draft: Draft, project: Catalog) -> Problems:
    action, stores = step.store, project.config.stores
    if action.name != draft.pipeline.store:
        yield from unknown_name(project, "store", action.name, stores, "store", "name")
    if step.id in draft.damaged or not draft.has_all_keys:
        return
    for key, operations in _OPERATIONS_OF.items():
        if getattr(action, key) is not None and action.op not in operations:
            yield ("store", key), f"`{key}` does not go with `op: {action.op}`, only with: {', '.join(operations)}."
    store = stores.get(action.name)
    if store and store.singleton and action.key is not None:
        yield ("store", "key"), f'store "{action.name}" is a singleton, whose one record has no `key`.'
    record = outline_of_schema(store.json_schema, "") if store else None
    if isinstance(record, MappingOf) and record.is_closed and isinstance(action.where, dict):
        for field in action.where:
            if not is_template(field) and record.fields.keys().isdisjoint({field, field.partition(".")[0]}):
                yield ("store", "where", field), f'in store "{action.name}", {unknown("field", field, record.fields)}'


def _validate(model: type[Settings], options: dict[str, Json], step: Step, draft: Draft) -> None:
    unknowable = [key for key, value in options.items() if any(templates_in(value))]
    validate(model, options, draft.document, (*draft.places[step.id], step.kind), f'step "{step.id}"', unknowable)


def _read_problems(step: ReadStep, draft: Draft, project: Catalog) -> Problems:
    options = step.options
    if (name := source_name(options)) is None:
        near = next(filter(None, (suggestion(key, SOURCES.names()) for key in options)), "")
        yield ("read",), f"`read` names no source.{near} It needs one of: {', '.join(SOURCES.names())}."
        return
    try:
        source = SOURCES[name]
    except UsageError as error:
        yield ("read",), str(error)
        return
    _validate(source.Options, options, step, draft)
    yield from ((("read",), problem) for problem in source.problems(options, project.root))
