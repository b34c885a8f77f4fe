"""A step's rows as the page lists them: marked right or wrong, counted, filtered and sorted.

`assets/embedded.js` filters and sorts a report's rows in the same way.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

from wf_defs.engine.corrections.finding import Corrected
from wf_defs.page.quotes import quotes_shown
from wf_defs.page.texts import MOST_CHARACTERS, abridged
from wf_defs.review.correcting import Corrector
from wf_defs.review.sheet import RowOutcome, Sheet, item_fields
from wf_defs.spec.shapes.quotes import has_quotes
from wf_resources.errors import UsageError
from wf_resources.scoring import Mark, Rules, Tally, label, spelling
from wf_resources.values import Json, elements_at

_MOST_VALUES = 30
"""A field with no list of allowed values is counted by value if it has no more than so many."""
_MOST_CONFUSIONS = 300
_STATUSES = ("failed", "waiting", "not_run", "skipped")
_INDEX = re.compile(r'"?(?:item |#)(\d{1,12})"?', re.ASCII)
_TERM = re.compile(r'"([^"]+)"|([^\s"]+)')
_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)

_UNMARKED = Mark(None)


class Table:
    """What needs every row is worked out when it is first asked for, so that the first rows need not wait."""

    def __init__(self, sheet: Sheet, scored: Sequence[Rules]) -> None:
        self.sheet = sheet
        self._inputs, self._answers = sheet.item_columns, sheet.answer_columns
        answered = {name.casefold() for name in ([sheet.merge] if isinstance(sheet.merge, str) else self._answers)}
        known = answered | {name.casefold() for name in self._inputs}

        def among(names: set[str], field: str) -> bool:
            return field.casefold() in names or field.partition(".")[0].casefold() in names

        own = (
            s for s in scored if any(among(answered, f) for f in s.got) and all(among(known, f) for f in s.got + s.want)
        )
        self.scored = next(own, None)
        self._quoting = sheet.node.step if sheet.node and has_quotes(sheet.own_schema) else None
        self._columns: dict[int, list[str]] = {}
        self._kept = Corrected([], None)
        self._reviewed: set[int] | None = set()
        self.read_corrections()

    def read_corrections(self) -> None:
        sheet = self.sheet
        file = sheet.node.step.corrections if sheet.node else None
        if sheet.result.storage.journal.corrections.of(sheet.result.run.pipeline, sheet.step, file) != self._kept.kept:
            self._kept, self._reviewed = sheet.kept(), None

    def columns(self) -> list[dict[str, Json]]:
        sides = (self.scored.got, self.scored.want) if self.scored else ([], [])
        got, want = ([name.casefold().rpartition(".")[2] for name in side] for side in sides)
        return [
            *({"name": name, "kind": "want" if name.casefold() in want else "input"} for name in self._inputs),
            *({"name": name, "kind": "answer", "scored": name.casefold() in got} for name in self._answers),
        ]

    def page(self, query: Mapping[str, str], size: int, most: int) -> dict[str, Json]:
        """`most`: characters of a cell."""
        indices = self._chosen(query)
        start = min(int(query.get("from") or 0), max(len(indices) - 1, 0) // size * size)
        shown = indices[max(start, 0) : start + size]
        return {"columns": self.columns(), "total": len(indices), "from": start, "rows": list(self.rows(shown, most))}

    def rows(self, indices: Sequence[int], most: int = MOST_CHARACTERS) -> Iterator[dict[str, Json]]:
        sheet = self.sheet
        items = elements_at(sheet.items, rising := sorted(indices))
        if not isinstance(indices, range):
            items = map(dict(zip(rising, items, strict=True)).get, indices)
        return (self._row(index, item, sheet.outcomes[index], most) for index, item in zip(indices, items, strict=True))

    def tally(self, query: Mapping[str, str]) -> dict[str, Json]:
        """Each count is of the rows that the other filters let through."""
        tally, outcomes = Tally(), self.sheet.outcomes
        for mark, times in Counter(self._marks).items():
            tally.add(0, mark, times)
        score, among = tally.result(), self._filtered(query, without="show")
        statuses = Counter(outcomes[index].status for index in among)
        counts = {
            show: statuses[show] if show in _STATUSES else sum(map(self._shows(show), among))
            for show in ("wrong", *_STATUSES, "retried", "reviewed", "cascade")
        }
        unreviewed = len(among) - counts["reviewed"] if self.reviewed else 0
        return {
            "counts": {"all": len(among), **counts, "unreviewed": unreviewed},
            "facets": list(self._facets(query)),
            "score": score_shown(score) if score["count"] else None,
            "by_person": sum(outcome.by == "person" for outcome in outcomes),
        }

    @property
    def reviewed(self) -> set[int]:
        if (reviewed := self._reviewed) is None:
            kept = self._kept
            reviewed = set(self.sheet.holding(kept))
            self._reviewed = reviewed if kept is self._kept else None
        return reviewed

    def allowed(self, index: int) -> dict[str, list[str]] | None:
        """Gives each field's allowed values, or None if the row cannot be corrected."""
        try:
            return Corrector(self.sheet).allowed(index) if index < len(self.sheet.items) else None
        except UsageError:
            return None

    def _row(self, index: int, item: Json, outcome: RowOutcome, most: int) -> dict[str, Json]:
        def cell(value: Json) -> str:
            text = spelling(value)
            return abridged(text) if most == MOST_CHARACTERS else text[:most]

        own, answer = item_fields(item), self._fields(outcome)
        row: dict[str, Json] = {
            "i": index,
            "cells": [*(cell(own.get(name)) for name in self._inputs), *(cell(answer.get(n)) for n in self._answers)],
            "status": outcome.status,
        }
        more = [(n, v) for n, v in own.items() if n not in self._inputs]
        more += [(n, v) for n, v in answer.items() if n not in self._answers]
        extras: dict[str, Json] = {
            "error": cell(outcome.error),
            "by": outcome.by,
            "retried": index in self.sheet.retried,
            "more": [(name, cell(v)) for name, v in more],
        }
        if (step := self._quoting) and outcome.status == "succeeded":
            extras["quotes"] = quotes_shown(outcome.answer, step.json_schema, item, step.quoting)
        if self._kept.kept and (holding := self._kept.holding(self.sheet.given.row(index, item))):
            fixed = dict.fromkeys(self._answers) | self.sheet.typed_fields(holding[0].output)
            extras["fixed"] = {name: cell(value) for name, value in fixed.items()}
        if (mark := self._mark(item, outcome)).right is not None:
            row.update(right=mark.right, pair=_pair(mark))
        return row | {name: value for name, value in extras.items() if value}

    def _fields(self, outcome: RowOutcome) -> dict[str, Json]:
        """Beside a score's mark stands the answer that it judged. The page lays the correction over that."""
        outcome = outcome.own or outcome
        return self.sheet.typed_fields(outcome.answer) if outcome.status == "succeeded" else {}

    def _mark(self, item: Json, outcome: RowOutcome) -> Mark:
        if not self.scored or outcome.status in ("not_run", "waiting"):
            return _UNMARKED
        return self.scored.of_row(self.sheet.row(item, outcome.own or outcome))

    @cached_property
    def _marks(self) -> list[Mark]:
        if not self.scored:
            return [_UNMARKED] * len(self.sheet.items)
        # Rows that share an outcome, and all that a mark reads of their items, share the mark.
        fields = (*self.scored.got, *self.scored.want)
        read = {name.casefold() for field in fields for name in (field, field.partition(".")[0])}
        columns = [
            self._column(number)
            for number, name in enumerate(self._inputs)
            if name.casefold() in read or name == "_error"
        ]
        kinds = list(zip(map(id, self.sheet.outcomes), *columns, strict=True))
        examples = sorted(dict(zip(kinds, range(len(kinds)), strict=True)).values())
        items = elements_at(self.sheet.items, examples)
        marks = {kinds[i]: self._mark(item, self.sheet.outcomes[i]) for i, item in zip(examples, items, strict=True)}
        return list(map(marks.__getitem__, kinds))

    @cached_property
    def _texts(self) -> list[str]:
        """What the search looks in."""
        endings = self._of_outcomes(lambda end: "\n".join(map(spelling, (*self._fields(end).values(), end.error))))
        return [
            "\n".join([*[v if type(v) is str else spelling(v) for v in item_fields(item).values()], ending]).lower()
            for item, ending in zip(self.sheet.items, endings, strict=True)
        ]

    def _column(self, number: int) -> list[str]:
        if number not in self._columns:
            name = [*self._inputs, *self._answers][number]
            if number < len(self._inputs):
                self._columns[number] = [spelling(item_fields(item).get(name)) for item in self.sheet.items]
            else:
                self._columns[number] = self._of_outcomes(lambda outcome: spelling(self._fields(outcome).get(name)))
        return self._columns[number]

    def _of_outcomes(self, text_of: Callable[[RowOutcome], str]) -> list[str]:
        """Gives a text for each row. Equal answers are mostly one object, which is looked at once."""
        names = list(map(id, self.sheet.outcomes))
        texts = {name: text_of(each) for name, each in dict(zip(names, self.sheet.outcomes, strict=True)).items()}
        return list(map(texts.__getitem__, names))

    def _facets(self, query: Mapping[str, str]) -> Iterator[dict[str, Json]]:
        allowed = self.allowed(0) or {}
        for number, name in enumerate(self._answers, len(self._inputs)):
            texts = self._column(number)
            whole = Counter(filter(None, texts))
            is_few = len(whole) <= min(_MOST_VALUES, whole.total() // 2) and all(len(text) < 60 for text in whole)
            if allowed.get(name) or (whole and is_few):
                among = self._filtered(query, without=f"c{number}")
                counts = whole if len(among) == len(texts) else Counter(filter(None, map(texts.__getitem__, among)))
                known = dict.fromkeys([*whole, *allowed.get(name, ())])
                unused = [(value, 0) for value in known if value not in counts]
                yield {"column": number, "name": name, "values": [*counts.most_common(), *unused][:1000]}

    def _filtered(self, query: Mapping[str, str], without: str = "") -> Sequence[int]:
        indices: Sequence[int] = range(len(self.sheet.items))
        for test in self._tests({name: value for name, value in query.items() if name != without}):
            indices = list(filter(test, indices))
        return indices

    def _chosen(self, query: Mapping[str, str]) -> Sequence[int]:
        indices = self._filtered(query)
        width, order = len(self._inputs) + len(self._answers), query.get("sort", "")
        if order.removeprefix("-").isdecimal() and (number := abs(int(order))) < width:
            texts = self._column(number)
            filled = sorted((i for i in indices if texts[i]), key=lambda i: _rank(texts[i]), reverse=order[0] == "-")
            return [*filled, *(index for index in indices if not texts[index])]
        return indices

    def _shows(self, show: str) -> Callable[[int], bool]:
        outcomes = self.sheet.outcomes
        match show:
            case "wrong":
                marks = self._marks
                return lambda index: marks[index].right is False
            case "reviewed" | "unreviewed":
                reviewed = self.reviewed
                return lambda index: (index in reviewed) == (show == "reviewed")
            case "retried":
                return self.sheet.retried.__contains__
        return lambda index: show in (outcomes[index].status, outcomes[index].by)

    def _tests(self, query: Mapping[str, str]) -> Iterator[Callable[[int], object]]:
        if show := query.get("show"):
            yield self._shows(show)
        for number in range(len(self._inputs) + len(self._answers)):
            if (value := query.get(f"c{number}")) is not None:
                yield _equals(self._column(number), value)
        if "want" in query:
            marks = (mark for mark in set(self._marks) if mark.right is not None)
            wanted = {m for m in marks if _pair(m)[0] == query["want"] and query.get("got") in (None, _pair(m)[1])}
            yield lambda index: self._marks[index] in wanted
        search = query.get("q", "").strip().lower()
        if named := _INDEX.fullmatch(search):
            yield int(named[1]).__eq__
        else:
            for phrase, word in _TERM.findall(search):
                yield _holds(self._texts, phrase or word)


def _equals(texts: list[str], value: str) -> Callable[[int], bool]:
    return lambda index: texts[index] == value


def _holds(texts: list[str], term: str) -> Callable[[int], bool]:
    return lambda index: term in texts[index]


def _rank(text: str) -> tuple[int, float, str]:
    return (0, float(text), "") if text[0] <= "9" and _NUMBER.fullmatch(text) else (1, 0, text[:200].lower())


def _pair(mark: Mark) -> tuple[str, str]:
    return label(mark.want), label(mark.got)


def score_shown(score: dict[str, Json]) -> dict[str, Json]:
    """Gives each label the `key` by which rows are found."""

    def key(name: str | None) -> str:
        return label((name or "").split(" / "))

    labels = sorted(score["labels"].items(), key=lambda each: -each[1]["count"])[:_MOST_CONFUSIONS]
    return {
        **{name: score[name] for name in ("count", "correct", "accuracy", "low", "high")},
        **{name: score.get(name) for name in ("skipped", "nearest")},
        "labels": [{"name": name, "key": key(name), **figures} for name, figures in labels],
        "confusions": [{**c, "keys": [key(c["want"]), key(c["got"])]} for c in score["confusions"][:_MOST_CONFUSIONS]],
    }
