"""What each operation does to a store's records. Nothing here knows a database."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from wf_resources.errors import BadReply, ItemError
from wf_resources.values import Json, encode, shortened, well_formed

_LONGEST_KEY = 500


class InvalidRecord(ItemError):
    """No state of the store would accept this."""


@dataclass(frozen=True)
class Definition:
    name: str
    key_field: str | None
    """None for a singleton, whose one record has the empty key."""
    conform: Callable[[Json], Json] = lambda record: record
    """Returns the record to keep, or raises BadReply."""

    def key(self, value: Json) -> str:
        """Keys are compared as text, since a CSV file's 7 is a model's 7."""
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        text = well_formed(str(value)) if isinstance(value, str | int) and not isinstance(value, bool) else ""
        if not text or "\0" in text or len(text) > _LONGEST_KEY:
            raise InvalidRecord(
                f'{_shown(value)} cannot be a key in store "{self.name}". '
                f"A key is a whole number, or a text of 1 to {_LONGEST_KEY} characters."
            )
        return text

    def key_of(self, record: Json) -> str:
        if not isinstance(record, dict):
            raise InvalidRecord(f'A record of store "{self.name}" is a mapping, and {_shown(record)} is not.')
        if self.key_field is None:
            return ""
        if self.key_field not in record:
            raise InvalidRecord(f'{_shown(record)} has no "{self.key_field}", the key of store "{self.name}".')
        return self.key(record[self.key_field])

    def valid(self, record: Json) -> Json:
        try:
            return self.conform(record)
        except BadReply as error:
            raise InvalidRecord(f'Store "{self.name}" refuses {_shown(record)}. {error} Nothing was written.') from None

    def clash(self, key: str) -> InvalidRecord:
        return InvalidRecord(
            f'Two records that differ have the key "{key}", and store "{self.name}" would keep only one. '
            f"Remove the repeats first, as with `| unique(attribute='{self.key_field}')`."
        )

    def in_order(self, by_key: Mapping[str, Json]) -> list[Json]:
        """Numbers by size, then texts."""

        def position(key: str) -> tuple[int, float, str]:
            value = by_key[key].get(self.key_field)
            return (0, value, "") if isinstance(value, int | float) else (1, 0, key)

        return [by_key[key] for key in sorted(by_key, key=position)]


@dataclass(frozen=True)
class Selection:
    """With neither part, all records."""

    keys: list[Json] | None = None
    where: Mapping[str, Json] | None = None

    def holds(self, record: Json) -> bool:
        return all(_matches(_at(record, field), wanted) for field, wanted in (self.where or {}).items())


@dataclass(frozen=True)
class Change:
    op: Literal["create", "upsert", "update", "delete", "replace"]
    records: list[Json]
    selection: Selection | None = None
    """For `update` and `delete`. Without one, each of `records` names its own key."""

    def touches(self, store: Definition) -> Selection:
        """The records that must be known to apply it."""
        if self.selection:
            return self.selection
        if store.key_field is None or self.op == "replace":
            return Selection()
        return Selection([store.key_of(record) for record in self.records])

    def apply(self, store: Definition, found: Mapping[str, Json]) -> dict[str, Json]:
        """The new record under each key that it writes, and None under each that it deletes."""
        if self.op == "delete":
            return dict.fromkeys(found)
        written: dict[str, Json] = dict.fromkeys(found) if self.op == "replace" else {}
        if store.key_field is None and len(self.records) > 1:
            raise InvalidRecord(f'Store "{store.name}" is a singleton, and was given {len(self.records)} records.')
        for key, record in self._updated(store, found) if self.op == "update" else self._given(store):
            if self.op == "create" and key in found:
                what = f'The key "{key}"' if key else "The record"
                raise ItemError(
                    f'{what} already exists in store "{store.name}". '
                    "Nothing was written. To replace it, use `op: upsert`."
                )
            if self.op in ("create", "replace") and written.get(key) is not None:
                raise InvalidRecord(f'The key "{key}" is given twice for store "{store.name}". Nothing was written.')
            if self.op == "upsert" and written.get(key, record) != record:
                raise store.clash(key)
            written[key] = record
        return written

    def _given(self, store: Definition) -> Iterator[tuple[str, Json]]:
        for record in map(store.valid, self.records):
            yield store.key_of(record), record

    def _updated(self, store: Definition, found: Mapping[str, Json]) -> Iterator[tuple[str, Json]]:
        current = dict(found)
        for key, fields in self._updates(store, found):
            if key and key not in current:
                raise ItemError(
                    f'Store "{store.name}" has no record with the key "{key}". '
                    "Nothing was written. To add it, use `op: upsert`."
                )
            if store.key_field in fields and store.key_of(fields) == key:
                # "7" names the record 7, and does not change its key's type.
                fields = {**fields, store.key_field: current[key][store.key_field]}
            current[key] = store.valid(_merged(current.get(key, {}), fields))
            if store.key_of(current[key]) != key:
                raise InvalidRecord(f'An update cannot change the key "{key}". Delete the record, and create another.')
            yield key, current[key]

    def _updates(self, store: Definition, found: Mapping[str, Json]) -> Iterable[tuple[str, Json]]:
        if self.selection is None:
            return ((store.key_of(record), record) for record in self.records)
        if len(self.records) != 1 or not isinstance(self.records[0], dict):
            raise InvalidRecord("An update by `key` or `where` takes one mapping as its `data`: the fields to change.")
        keys = found if self.selection.where or self.selection.keys is None else map(store.key, self.selection.keys)
        return ((key, self.records[0]) for key in keys)


def _merged(old: Json, new: Json) -> Json:
    if isinstance(old, dict) and isinstance(new, dict):
        return {**old, **{name: _merged(old.get(name), value) for name, value in new.items()}}
    return new


def _at(record: Json, field: str) -> Json:
    if field in record:
        return record[field]
    for name in field.split("."):
        record = record.get(name) if isinstance(record, dict) else None
    return record


def _matches(value: Json, wanted: Json) -> bool:
    """A list on either side stands for any of its elements."""
    if isinstance(wanted, list):
        return value == wanted or any(_matches(value, each) for each in wanted)
    if isinstance(value, list):
        return any(_matches(each, wanted) for each in value)
    if isinstance(value, str) != isinstance(wanted, str):
        text, other = (value, wanted) if isinstance(value, str) else (wanted, value)
        return other is not None and bool(text == encode(other).decode())
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)


def _shown(value: Json) -> str:
    return shortened(value, 120, quoted=True)
