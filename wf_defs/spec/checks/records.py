"""Whether a store can take the records that a step will give it."""

from collections.abc import Iterator

from wf_defs.spec.checks.outlines import MappingOf, Outline, element_of, outline_of_schema
from wf_defs.spec.config import Store
from wf_defs.spec.templating.data import choices


def record_problems(
    name: str, store: Store, data: Outline, *, is_whole: bool = True, has_key: bool = False
) -> Iterator[str]:
    """`is_whole` is false for an update. `has_key`: the step names the record's key apart from its data."""
    record = element_of(data) or data
    if not isinstance(record, MappingOf) or not record.is_closed:
        return
    schema = store.json_schema if isinstance(store.json_schema, dict) else {}
    key = [] if store.singleton else [store.key or "id"]
    needed = dict.fromkeys([*key, *(schema.get("required", ()) if is_whole else ())])
    given = {*record.fields, *(key if has_key else ())}
    kept = outline_of_schema(schema, "")
    if missing := ", ".join(each for each in needed if each not in given):
        yield f'store "{name}" needs fields that the records lack: {missing}. They have: {", ".join(record.fields)}.'
    elif isinstance(kept, MappingOf) and kept.is_closed:
        for field in record.fields:
            if field not in kept.fields:
                yield f'store "{name}" has no field "{field}".{choices(field, kept.fields, "Its fields are")}'
