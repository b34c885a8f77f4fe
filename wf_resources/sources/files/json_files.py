"""JSON and JSON Lines."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterator

import jiter

from wf_resources.sources.base import Warn
from wf_resources.sources.files.text import TextFile
from wf_resources.sources.limits import MAX_DEPTH, Unreadable, check_depth, too_deep
from wf_resources.sources.plain import plain
from wf_resources.values import Json

_REPEATED_KEY = re.compile(r"Detected duplicate key (.*) at line (\d+)", re.DOTALL)
_LONGEST_ROW = 16 * 2**20
_PADDING = " \t\n\ufeff\x1a\x1e"


def read_json(file: TextFile, warn: Warn) -> Json:
    if _has_a_value_on_each_line(file):
        warn("it holds a value on each line, so it is read as JSON Lines.")
        return _values(file)
    return _document(file)


def read_json_lines(file: TextFile, warn: Warn) -> Iterator[Json]:
    rows = _values(file)
    try:
        start = list(itertools.islice(rows, 2))
    except Unreadable as broken_line:
        try:
            value = _document(file)
        except Unreadable:
            raise broken_line from None
        warn("it holds one value over many lines, so it is read as JSON.")
        return iter(value if isinstance(value, list) else [value])
    if len(start) == 1 and isinstance(start[0], list) and start[0] and all(isinstance(row, dict) for row in start[0]):
        warn("it holds one list of rows, so it is read as JSON.")
        return iter(start[0])
    return itertools.chain(start, rows)


def _values(file: TextFile) -> Iterator[Json]:
    for number, line in enumerate(file.lines(), 1):
        if line := line.strip(_PADDING):
            try:
                yield _parse(line.encode())
            except Unreadable as error:
                raise Unreadable(str(error), number) from error


def _has_a_value_on_each_line(file: TextFile) -> bool:
    with file.path.open("rb") as data:
        # A large value on one line is not read twice to find that out.
        if any(len(data.readline(_LONGEST_ROW)) == _LONGEST_ROW for _ in range(2)):
            return False
    start = list(itertools.islice(filter(None, (line.strip(_PADDING) for line in file.lines())), 2))
    try:
        return len(start) == 2 and isinstance(_parse(start[0].encode()), dict | list)
    except Unreadable:
        return False


def _document(file: TextFile) -> Json:
    data = file.utf8()
    if not data or data.isspace():
        raise Unreadable("it is empty, which is not JSON. Write [] for no rows.")
    return _parse(data)


def _parse(data: bytes) -> Json:
    try:
        value = jiter.from_json(data, allow_inf_nan=False, cache_mode="keys", catch_duplicate_keys=True)
    except ValueError as error:
        if repeated := _REPEATED_KEY.match(str(error)):
            raise Unreadable(f"the key {repeated[1]} is repeated. Remove one of them.", int(repeated[2])) from error
        return _parse_leniently(data)
    if data.count(b"[") + data.count(b"{") > MAX_DEPTH:
        check_depth(value)
    return value


def _parse_leniently(data: bytes) -> Json:
    """Also takes what Python programs write: NaN, and half of a surrogate pair."""
    try:
        value = json.loads(data.decode().rstrip(_PADDING), strict=False, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        message = f"this is not valid JSON: {cause} at column {error.colno}. {_advice(error)}"
        raise Unreadable(message, error.lineno) from error
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise Unreadable("it holds a number with thousands of digits. Put quotes around it.") from error
    check_depth(value)
    return plain(value)


def _without_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise Unreadable(f'the key "{key}" is repeated. Remove one of them.')
    return fields


def _advice(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos : error.pos + 200]
    if rest.startswith(("//", "/*", "#")):
        return "Remove the comment."
    if rest.startswith(("'", "“")):
        return 'Put text in plain double quotes (").'
    if re.match(r",\s*([]}]|\Z)", before + rest) or re.match(r",\s*([]}]|\Z)", rest):
        return "Remove the comma after the last value."
    return "Mend it."
