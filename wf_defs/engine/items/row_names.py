"""What a row is known by."""

from itertools import islice

from wf_defs.spec.templating.data import as_text, choices, in_other_case, is_placeholder
from wf_defs.spec.templating.placeholder import TEXT
from wf_resources.errors import ItemError
from wf_resources.values import Json, digest, shortened


def row_id(item: Json, key: str | None) -> str:
    """Names a row by its `key`, or else by its content. Outcomes are found by it, so it must never change."""
    return digest(item if key is None else as_text(key_of(item, key)))[:16]


def identity(item: Json, key: str | None) -> str:
    """Also of a row that lacks its key."""
    try:
        return row_id(item, key)
    except ItemError:
        return row_id(item, None)


def key_of(item: Json, key: str) -> Json:
    if is_placeholder(item) or (isinstance(item, dict) and TEXT in item and key not in item):
        return TEXT
    if not isinstance(item, dict):
        raise ItemError(f"`key: {key}` names a field, and this item has none.")
    name = key if key in item else in_other_case(key, item)
    if name is None:
        raise ItemError(f'`key` names "{key}", and this row has no such field.{choices(key, item, "Its fields are")}')
    if item[name] in (None, ""):
        raise ItemError(f'This row\'s "{name}" is empty, so it cannot be its `key`.')
    return item[name]


def describe_item(index: int, item: Json, key: str | None) -> str:
    """Its index, which counts from 0, and enough of it to find it by."""
    if item and isinstance(item, dict):
        named = {
            name: part for name, part in item.items() if name.casefold() == (key or "").casefold() and part
        } or item
        item = ", ".join(f"{name}: {shortened(part, 40)}" for name, part in islice(named.items(), 10))
    return f"{index} ({' '.join(shortened(item, 40).split())})"
