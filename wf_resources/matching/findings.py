"""Walks a value, and turns what the rules hit into findings."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from wf_resources.errors import ItemError
from wf_resources.matching.columns import is_telling
from wf_resources.matching.rules import Hit, OwnRules
from wf_resources.values import Json

FINDINGS_SCHEMA: dict[str, Json] = {
    "title": "findings",
    "version": "1",
    "type": "array",
    "items": {
        "type": "object",
        "properties": {
            "rule": {"type": "string"},
            "where": {
                "type": "object",
                "properties": {
                    "path": {"type": "string"},
                    "table": {"type": "string"},
                    "row": {"type": "integer"},
                    "column": {"type": "string"},
                    "line": {"type": "integer"},
                },
                "additionalProperties": False,
            },
            "match": {"type": "string"},
            "context": {"type": "string"},
        },
        "required": ["rule", "where", "match", "context"],
        "additionalProperties": False,
    },
}

_MOST_FINDINGS = 1_000_000
_CONTEXT = 60

_Place = dict[str, Json]
_Cell = tuple[_Place, str, Json]
"""A place, a column (empty for a whole text), and a value that holds no others."""


def scan(value: Json, rules: str | Mapping[str, str]) -> list[Json]:
    """`rules` is "personal_data", or regular expressions by name."""
    search: Callable[[str, str], Iterable[Hit]]
    if isinstance(rules, str):
        from wf_resources.matching.personal import personal_data as search
    else:
        search = OwnRules(rules)
    findings: list[Json] = []
    # A telling column is reported once, and only if no pattern has shown what is in it.
    telling: dict[tuple[Json, str], Json] = {}
    for place, column, cell in _cells(value):
        hits: list[Hit] = []
        if isinstance(cell, str):
            hits = sorted(itertools.islice(search(cell, column), _MOST_FINDINGS + 1 - len(findings)))
        if hits:
            if len(findings) + len(hits) > _MOST_FINDINGS:
                raise ItemError(f"There are more than {_MOST_FINDINGS:,} findings, the limit. Narrow the rules.")
            findings += _findings(cell, hits, place, column)
        if isinstance(rules, str) and is_telling(column):
            owner = (place.get("table", place.get("path")), column)
            if hits:
                telling[owner] = None
            elif owner not in telling and cell not in (None, "") and not isinstance(cell, bool):
                context = f"{column}: {str(cell)[: 2 * _CONTEXT]}"
                where = {**place, "column": column}
                telling[owner] = {"rule": "column_name", "where": where, "match": column, "context": context}
    return [*findings, *filter(None, telling.values())]


def _findings(text: str, hits: list[Hit], place: _Place, column: str) -> Iterator[Json]:
    place = {**place, "column": column} if column else place
    has_lines = not column or "\n" in text
    line, counted = 1, 0
    for start, end, rule in hits:
        line, counted = line + text.count("\n", counted, start), start
        before = text[max(0, start - _CONTEXT) : start].rpartition("\n")[2]
        after = text[end : end + _CONTEXT].partition("\n")[0]
        yield {
            "rule": rule,
            "where": {**place, "line": line} if has_lines else place,
            "match": text[start:end],
            "context": f"{before}{text[start:end]}{after}".strip(),
        }


def _cells(value: Json) -> Iterator[_Cell]:
    rows_seen: Counter[str] = Counter()

    def walk(part: Json, place: _Place, column: str) -> Iterator[_Cell]:
        match part:
            case str():
                yield place, column, part
            case {"path": str(path), "text": str(text)}:
                yield {"path": path}, "", text
                yield from walk({name: each for name, each in part.items() if name != "text"}, {"path": path}, "")
            case {"table": str(table), "row": dict(row)}:
                rows_seen[table] += 1
                others = {name: each for name, each in part.items() if name not in ("table", "row")}
                for fields in (row, others):
                    yield from walk_fields(fields, {"table": table, "row": rows_seen[table]}, "")
            case dict():
                yield from walk_fields(part, place, column)
            case list():
                for number, element in enumerate(part, 1):
                    yield from walk(element, place or {"row": number}, column)
            case _:
                yield place, column, part

    def walk_fields(fields: dict[str, Json], place: _Place, column: str) -> Iterator[_Cell]:
        for name, part in fields.items():
            yield from walk(part, place, f"{column}.{name}" if column else name)

    return walk(value, {}, "")
