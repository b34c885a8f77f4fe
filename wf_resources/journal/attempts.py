"""Every attempt and call ever made: the audit trail, and the answers that any run may reuse.

An attempt that is one call has one row. One that makes several has a further row for each, which has a `turn`.
"""

import heapq
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from wf_resources.journal import ledger
from wf_resources.journal.outcomes import PUT, Outcome, State, below, unpacked
from wf_resources.journal.records import Answer, AttemptRecord, Usage
from wf_resources.journal.tables import attempts, outcomes, step_ids
from wf_resources.journal.transcripts import Line, transcripts
from wf_resources.storage.database import Database, insistent, marks
from wf_resources.values import Json

Entry = tuple[AttemptRecord, Outcome | None]
"""An attempt, and the outcome that it leads to, which gets it as its `source`."""

_QUESTIONS_AT_ONCE = 2000
_ROWS_AT_ONCE = 1000
# These statements run for every item, and SQLAlchemy's handling of each value would triple their cost.
_INSERT = (
    f"INSERT INTO {attempts.name} (id, {', '.join(AttemptRecord._fields)}) "
    f"VALUES (?, {marks(len(AttemptRecord._fields))})"
)
_ANSWERS = f"SELECT {', '.join(Answer._fields)} FROM {attempts.name} WHERE failure IS NULL AND question IN "
_SOURCE = Outcome._fields.index("source")

_c, _o, _source = attempts.c, outcomes.c, attempts.alias("source")
_UNPRICED = sa.case((_c.cost_usd.is_(None), _c.calls), else_=0)
_outcomes_of_runs = outcomes.join(step_ids, step_ids.c.id == _o.step).outerjoin(_source, _source.c.id == _o.source)


class AttemptLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    @insistent
    def add(self, entries: Sequence[Entry], others: Sequence[Outcome], payer: str | None) -> None:
        """All or nothing. `others` are outcomes that no attempt led to. A preview has no `payer`."""
        with self._database.transaction() as statements:
            ids = statements.new_ids(attempts.name, len(entries))
            made = list(zip(ids, entries, strict=True))
            statements.for_each(_INSERT, [(new_id, *record) for new_id, (record, _) in made])
            ended = [(*each[:_SOURCE], new_id, *each[_SOURCE + 1 :]) for new_id, (_, each) in made if each]
            statements.for_each(PUT, [*others, *ended])
            if payer:
                ledger.enter(statements, ((payer, record) for record, _ in entries))

    def answers(self, questions: Sequence[str]) -> dict[str, list[Answer]]:
        """The good answers to each of these questions, from any run, oldest first."""
        found: dict[str, list[Answer]] = {}
        for start in range(0, len(questions), _QUESTIONS_AT_ONCE):
            some = questions[start : start + _QUESTIONS_AT_ONCE]
            for answer in sorted(map(Answer._make, self._database.query(f"{_ANSWERS}({marks(len(some))})", some))):
                found.setdefault(answer.question, []).append(answer)
        return found

    def forget(self, question: str, step: str, place: str | None, sample: int, run_id: str, source: int | None) -> None:
        """Keeps a call's reply from being reused: this run's own, and the one that it took from another."""
        own = sa.and_(_c.run_id == run_id, _c.step == step, _c.place == place, _c.sample == sample)
        given_up = attempts.update().where(_c.question == question, sa.or_(own, _c.id == source))
        with self._database.writing() as connection:
            connection.execute(given_up.where(_c.turn.is_not(None)).values(question=None))

    def last_id(self) -> int:
        with self._database.reading() as connection:
            return connection.scalar(sa.select(sa.func.max(_c.id))) or 0

    def reused_in(self, run_id: str) -> Iterator[tuple[int, str, str | None, int]]:
        """`(source, step, place, sample)` for each reuse in the run."""
        yield from self._stream(
            sa.select(_c.source, _c.step, _c.place, _c.sample).where(_c.run_id == run_id, _c.source.is_not(None))
        )
        of_items = sa.select(_o.source, step_ids.c.step, _source.c.place, _source.c.sample).select_from(
            _outcomes_of_runs
        )
        yield from self._stream(
            of_items.where(step_ids.c.run_id == run_id, _o.is_reused == 1, _source.c.id.is_not(None))
        )

    def times(self, run_id: str, step: str) -> list[tuple[float, float, str | None]]:
        """`(start, seconds, failure)` of each attempt."""
        query = f"SELECT time, duration_s, failure FROM {attempts.name} WHERE run_id = ? AND step = ? AND turn IS NULL"
        return self._database.query(query, (run_id, step))

    def retried(self, run_id: str, step: str) -> list[int]:
        """The items that took another attempt after a fault, or whose request was sent again."""
        had_fault = sa.and_(_c.failure.is_not(None), _c.answer.regexp_match('"will_retry":[1-9]'))
        again = sa.select(_c.item).where(_c.run_id == run_id, _c.step == step, sa.or_(_c.resent > 0, had_fault))
        return [item for (item,) in self._stream(again) if item is not None]

    def totals(self, run_id: str) -> dict[str, tuple[int, Usage]]:
        """The number of attempts and their usage, for each step of the run. An answer that took none counts as one."""
        is_reuse = _c.source.is_not(None)
        summed = _c.calls, _c.input_tokens, _c.output_tokens, _c.cached_tokens, _UNPRICED, _c.resent
        counts = sa.func.count(), sa.func.count(_c.turn), *(sa.func.sum(column) for column in summed)
        query = sa.select(_c.step, is_reuse, sa.func.sum(_c.cost_usd), *counts).where(_c.run_id == run_id)
        totals: dict[str, tuple[int, Usage]] = {}
        for step, reused, cost, *figures in self._stream(query.group_by(_c.step, is_reuse)):
            rows, turns, calls, tokens_in, tokens_out, cached, unpriced_calls, resent = map(int, figures)
            before, usage = totals.get(step, (0, Usage()))
            if reused:
                usage.add(Usage(reused=rows, saved_tokens=tokens_in + tokens_out, saved_usd=cost, resent=resent))
            else:
                usage.add(Usage(calls, 0, tokens_in, tokens_out, cost, 0, None, cached, unpriced_calls, resent))
            totals[step] = before + rows - turns, usage
        for step, rows, reused, tokens, cost in self._stream(_spared(run_id)):
            before, usage = totals.get(step, (0, Usage()))
            usage.add(Usage(reused=int(reused), saved_tokens=int(tokens or 0), saved_usd=cost))
            totals[step] = before + rows, usage
        return totals

    def costs(self, run_ids: Sequence[str]) -> dict[str, Usage]:
        """Gives the `cost_usd` and `unpriced_calls` of many runs in one query. A run that paid nothing is left out."""
        query = sa.select(_c.run_id, sa.func.sum(_c.cost_usd), sa.func.sum(_UNPRICED)).group_by(_c.run_id)
        sums = self._stream(query.where(_c.run_id.in_(run_ids), _c.source.is_(None)))
        return {run_id: Usage(cost_usd=cost, unpriced_calls=int(unpriced)) for run_id, cost, unpriced in sums}

    def details(self) -> Iterator[str]:
        """Of every prompt and call on record, as JSON."""
        return (detail for (detail,) in self._stream(sa.select(_c.detail).where(_c.detail.is_not(None))))

    def read(
        self, run_id: str, step: str, item: int | None = None, place: bytes | None = None
    ) -> Iterator[dict[str, Json]]:
        """The step's attempts by item, each whole. An outcome that took no attempt is told as one.

        `place` is that of the row which now stands at `item`. It saves a search, and a step in a block needs it.
        """
        of_source = [_source.c[name].label(f"source_{name}") for name in ("run_id", "answer", "detail")]
        made = sa.select(*(_c[name] for name in AttemptRecord._fields), *of_source)
        made = made.outerjoin(_source, _source.c.id == _c.source)
        made = made.where(_c.run_id == run_id, _c.step == step).order_by(_c.item.nulls_first(), _c.id)
        figures = (_source.c[name] for name in ("input_tokens", "output_tokens", "cost_usd", "time"))
        ended = sa.select(outcomes, *of_source, *figures, _source.c.item.label("made_at"))
        ended = ended.select_from(_outcomes_of_runs).where(step_ids.c.run_id == run_id, step_ids.c.step == step)
        ended = ended.order_by(_o.item.nulls_first(), _o.leg)
        if item is None:
            merged = heapq.merge(map(Line.of_attempt, self._stream(made)), map(_line, self._stream(ended)), key=_index)
            for _, group in groupby(merged, _index):
                yield from transcripts(list(group))
            return
        ends = list(self._stream(ended.where(_o.place.between(*below(place)) if place else _o.item == item)))
        row = place[:8].hex() if place else ends[-1].place[:8].hex() if ends else None
        ends = [each for each in ends if each.place[:8].hex() == row]
        # A row that has moved has its attempts where it stood before.
        indices = {item, *(each.made_at for each in ends if each.source_run_id == run_id and not each.is_reused)}
        own = [
            each for each in self._stream(made.where(_c.item.in_(indices))) if row is None or each.row_id in (row, None)
        ]
        lines = [*map(Line.of_attempt, own), *(_line(each, tells_moves=False) for each in ends)]
        yield from ({**attempt, "item": item} for attempt in transcripts(lines))

    def _stream(self, query: sa.Select[Any, *tuple[Any, ...]]) -> Iterator[Any]:
        with self._database.reading() as connection:
            yield from connection.execution_options(yield_per=_ROWS_AT_ONCE).execute(query)


def _spared(run_id: str) -> sa.Select[Any, *tuple[Any, ...]]:
    """By step: the outcomes that took no attempt, how many of those spared a call, and what that had cost."""
    was_paid = sa.and_(_o.is_reused == 1, sa.or_(_source.c.calls > 0, _source.c.source.is_not(None)))
    saved = 1, _source.c.input_tokens + _source.c.output_tokens, _source.c.cost_usd
    sums = [sa.func.sum(sa.case((was_paid, each))) for each in saved]
    query = sa.select(step_ids.c.step, sa.func.count(), sa.func.coalesce(sums[0], 0), *sums[1:])
    took_none = sa.or_(_o.is_reused == 1, _o.is_given == 1), _o.state != int(State.SKIPPED)
    return query.select_from(_outcomes_of_runs).where(step_ids.c.run_id == run_id, *took_none).group_by(step_ids.c.step)


def _line(row: Any, *, tells_moves: bool = True) -> Line:
    has_moved = tells_moves and row.source and row.made_at != row.item
    is_told = (row.is_given or row.is_reused or has_moved) and row.state != State.SKIPPED
    place = unpacked(bytes(row.place))
    line = Line(
        row.item,
        row.inner_items,
        place[:16] or None,
        max(row.number, 1),
        row.time or 0,
        is_outcome=True,
        is_told=bool(is_told),
    )
    line.answer, line.failure = row.answer, "ItemError" if row.state == State.FAILED else None
    if not row.is_given:
        line.source_answer, line.source_detail = row.source_answer, row.source_detail
    if row.is_reused and not row.is_given:
        line.source, line.source_run_id = row.source, row.source_run_id
        line.input_tokens, line.output_tokens, line.cost_usd = (
            row.input_tokens or 0,
            row.output_tokens or 0,
            row.cost_usd,
        )
    return line


def _index(line: Line) -> int:
    return -1 if line.item is None else line.item
