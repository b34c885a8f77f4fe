"""The filters that wf adds to Jinja's, or puts in their place."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from jinja2 import Undefined, pass_context
from jinja2 import filters as builtin
from jinja2.runtime import Context

from wf_defs.spec.templating import cells, operations
from wf_defs.spec.templating.chunks import chunks, placed_chunks
from wf_defs.spec.templating.data import Missing, as_json, as_text, checked_data, joined, kind_of, require
from wf_defs.spec.templating.fields import FIELDS
from wf_defs.spec.templating.limits import check_digits
from wf_resources.errors import TemplateError
from wf_resources.numerals import decimal_marks
from wf_resources.values import Json, decode, shortened


def flatten(values: Any, levels: int | None = None) -> list[Json]:
    def elements(parts: list[Any], depth: int) -> Iterator[Any]:
        for part in parts:
            if isinstance(part, list) and depth != levels:
                yield from elements(part, depth + 1)
            else:
                yield part

    return list(elements(_list("flatten", values), 0))


def explode(rows: Any, field: str, suffix: str | None = None) -> list[Json]:
    """An element that is a mapping adds its fields to its parent's; any other takes the list's place."""
    exploded: list[Json] = []
    for row in _rows("explode", [rows] if isinstance(rows, Mapping) else rows):
        if "_error" in row and field not in row:
            continue
        elements = _field(row, field)
        if not isinstance(elements, list):
            elements = [] if elements is None else [elements]
        parent = {name: value for name, value in row.items() if name != field}
        exploded += (
            _combined("explode", parent, each, suffix) if isinstance(each, dict) else {**row, field: each}
            for each in elements
        )
    return exploded


def explode_chunks(rows: Any, field: str, tokens: int, overlap: int = 0) -> list[Json]:
    """A row for each piece of a text. A row that failed or has no text stays, so that no document goes missing."""
    exploded: list[Json] = []
    for row in _rows("explode_chunks", [rows] if isinstance(rows, Mapping) else rows):
        if row.get("_error"):
            exploded.append(row)
            continue
        text = _field(row, field)
        if not isinstance(text, str | None) or field not in row:
            raise TemplateError(f'explode_chunks cuts a text in a field of the row, and "{field}" is {kind_of(text)}.')
        if "start" in row:
            raise TemplateError('explode_chunks would replace the rows\' own field "start". Give that another name.')
        pieces = placed_chunks(text or "", tokens, overlap) or [(0, text or "")]
        exploded += ({**row, field: piece, "start": start} for start, piece in pieces)
    return exploded


def join_on(rows: Any, others: Any, key: str, other_key: str | None = None, suffix: str | None = None) -> list[Json]:
    """A left join. Keys are compared as text, since a CSV file's 7 is a database's 7."""
    partners: dict[str, list[Json]] = defaultdict(list)
    blank: dict[str, None] = {}
    shared_key = key if other_key in (None, key) else None
    for other in _rows("join_on", others):
        fields = {name: part for name, part in other.items() if name != shared_key}
        blank.update(dict.fromkeys(fields))
        if value := _as_key(_field(other, other_key or key)):
            partners[value].append(fields)
    result: list[Json] = []
    for row in _rows("join_on", rows):
        found = partners.get(_as_key(_field(row, key)), [blank])
        result += (_combined("join_on", row, other, suffix) for other in found)
    return result


def _as_key(value: Any) -> str:
    """Empty for null. A data frame's 7 is 7.0 once its column has a gap."""
    return "" if value is None else as_text(int(value) if isinstance(value, float) and value.is_integer() else value)


def _combined(name: str, row: Mapping[str, Any], other: Mapping[str, Any], suffix: str | None) -> dict[str, Any]:
    """The fields of both, with no value lost."""
    combined = dict(row)
    for field, value in other.items():
        if suffix and field in row:
            field += suffix
        if not (own := _as_key(combined.get(field))):
            combined[field] = combined.get(field) if value is None else value
        elif _as_key(value) not in ("", own):
            values = " and ".join(shortened(each, 40, quoted=True) for each in (combined[field], value))
            advice = "Choose another `suffix`" if suffix else "To keep both, add `suffix='_2'`"
            raise TemplateError(f'`{name}` has two values for the field "{field}": {values}. {advice}.')
    return combined


def unique(values: Any, case_sensitive: bool = True, attribute: Any = None) -> list[Json]:
    """Jinja's own cannot compare rows."""
    first: dict[Hashable, Json] = {}
    for value in values:
        compared = value if attribute is None else _field(value, attribute)
        if isinstance(compared, str):
            identity: Hashable = compared if case_sensitive else compared.lower()
        else:
            identity = compared if type(compared) in (int, float) else (as_json(compared, sort_keys=True),)
        first.setdefault(identity, value)
    return list(first.values())


@pass_context
def map_(context: Context, values: Any, *args: Any, **options: Any) -> Any:
    if "attribute" in options and options.get("default", ...) is None:
        # Jinja takes `default=none` for no default.
        found = builtin.sync_do_map(context, values, attribute=options["attribute"])
        return [None if isinstance(each, Undefined) else each for each in found]
    if args[:1] in (("float",), ("int",)) and isinstance(values, list):
        marks = decimal_marks(value for value in values if isinstance(value, str))
        options = {"decimal": marks.pop(), **options} if len(marks) == 1 else options
    results = list(builtin.sync_do_map(context, values, *args, **options))
    for result in results:
        if isinstance(result, Missing):
            result.among = results
            return result
    return results


def groupby(rows: Any, attribute: Any, default: Any = None, case_sensitive: bool = False) -> list[Json]:
    """Unlike Jinja's own, it takes null for a group, which comes last."""
    groups: dict[Hashable, list[Any]] = {}
    getter = builtin.make_attrgetter(FIELDS, attribute, default=default)
    for row in rows:
        value = checked_data(getter(row))
        identity = value.lower() if isinstance(value, str) and not case_sensitive else value
        groups.setdefault(identity, [value, []])[1].append(row)
    return _in_order(list(groups.values()), cells.sort_keys(list(groups), case_sensitive=True))


def sort(values: Any, reverse: bool = False, case_sensitive: bool = False, attribute: Any = None) -> list[Json]:
    getter = builtin.make_multi_attrgetter(FIELDS, attribute)
    columns = zip(*map(getter, values), strict=True)
    keys = zip(*(cells.sort_keys(column, case_sensitive) for column in columns), strict=True)
    return _in_order(list(values), list(keys), reverse)


def _in_order(values: list[Any], keys: list[Any], reverse: bool = False) -> list[Any]:
    return [values[place] for place in sorted(range(len(values)), key=keys.__getitem__, reverse=reverse)]


def _extreme(choose: Callable[..., Any]) -> Callable[..., Any]:
    """`min` or `max`. As in SQL, they pass over what has no value."""

    def extreme(values: Any, case_sensitive: bool = False, attribute: Any = None) -> Any:
        if not (values := list(values)):
            return Missing(f"`{choose.__name__}` got an empty list.")
        getter = builtin.make_attrgetter(FIELDS, attribute)
        keys = cells.sort_keys(list(map(getter, values)), case_sensitive)
        places = (place for place, (is_blank, _) in enumerate(keys) if not is_blank)
        return values[choose(places, key=keys.__getitem__, default=0)]

    return extreme


def _selecting(name: str) -> Callable[..., Any]:
    """With no test, `select` and its kin take each value for a condition."""

    @pass_context
    def select(context: Context, values: Any, *args: Any, **options: Any) -> Any:
        if len(args) == name.endswith("attr"):
            args = (*args, "_holds")
        return getattr(builtin, f"sync_do_{name}")(context, values, *args, **options)

    return select


def join(values: Any, d: Any = "", attribute: Any = None) -> str:
    if attribute is not None:
        values = (_field(value, attribute) for value in values)
    return joined(map(as_text, values), as_text(d))


def tojson(value: Any, indent: int | None = None) -> str:
    if indent is not None and not (isinstance(indent, int) and 0 <= indent <= 16):
        raise TemplateError("the indent of tojson is a number, and its limit is 16.")
    return as_json(value, indent)


def fromjson(text: Any) -> Json:
    if not isinstance(text, str):
        raise TemplateError(f"fromjson reads text, and got {kind_of(text)}.")
    try:
        return decode(text.removeprefix("\ufeff"))
    except ValueError as error:
        raise TemplateError(f"fromjson got text that is not JSON ({error}).") from None


def hash_(value: Any) -> str:
    text = value if isinstance(value, str) else as_json(value, sort_keys=True)
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def batch(values: Any, linecount: int, fill_with: Any = None) -> list[Json]:
    if not isinstance(linecount, int) or linecount < 1:
        raise TemplateError(f"batch needs a whole number above zero, and got {as_json(linecount)}.")
    return list(builtin.do_batch(values, linecount, fill_with))


def round_(value: float, precision: int = 0, method: Any = "common") -> float:
    check_digits(precision)
    return builtin.do_round(value, precision, method)


def sum_(values: Any, attribute: Any = None, start: Any = 0) -> Any:
    if attribute is not None:
        values = [_field(value, attribute) for value in values]
    if text := next((value for value in values if isinstance(value, str) and cells.is_number(value)), None):
        raise TemplateError(f"`sum` got the text {as_json(text)}. Convert the values first, with `| map('float')`.")
    # Python adds lists in quadratic time.
    return start + flatten(values, 1) if isinstance(start, list) else sum(values, start)


def _field(row: Any, path: Any) -> Any:
    if type(row) is dict and path in row:
        return row[path]
    value = builtin.make_attrgetter(FIELDS, path)(row)
    require(value)
    return value


def _list(name: str, value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise TemplateError(f"{name} needs a list, and got {kind_of(value)}.")
    return value


def _rows(name: str, value: Any) -> Iterator[Mapping[str, Any]]:
    """Leaves out null, which is what a tolerated failure leaves in a list."""
    for row in _list(name, value):
        if isinstance(row, Mapping):
            yield row
        elif row is not None:
            raise TemplateError(f"{name} needs rows with fields, and got {kind_of(row)} among them.")


FILTERS: dict[str, Callable[..., Any]] = {
    "batch": batch,
    "chunks": chunks,
    "dictsort": lambda value, *args, **options: [list(p) for p in builtin.do_dictsort(value, *args, **options)],
    "explode": explode,
    "explode_chunks": explode_chunks,
    "flatten": flatten,
    "float": cells.float_,
    "format": lambda text, *args, **named: operations.percent_format(as_text(text), named or args),
    "fromjson": fromjson,
    "groupby": groupby,
    "hash": hash_,
    "int": cells.int_,
    "items": lambda value: [list(pair) for pair in builtin.do_items(value)],
    "join": join,
    "join_on": join_on,
    "map": map_,
    "max": _extreme(max),
    "min": _extreme(min),
    "replace": lambda value, *args, **options: operations.replace(as_text(value), *args, **options),
    "round": round_,
    "sort": sort,
    "string": as_text,
    "sum": sum_,
    "tojson": tojson,
    "unique": unique,
    **{name: _selecting(name) for name in ("select", "reject", "selectattr", "rejectattr")},
}
