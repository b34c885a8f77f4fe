"""Journals of formats 1 and 2 have no outcomes. This works them out, once, from the attempts."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import sqlalchemy as sa

from wf_resources.journal import tables
from wf_resources.journal.outcomes import ANY_CHECKS, PUT, VOID, Outcome, State, packed, short, step_id
from wf_resources.storage.database import Statements
from wf_resources.values import decode, pieces

_STEPS = f"SELECT DISTINCT a.run_id, a.step FROM {tables.attempts.name} a JOIN {tables.runs.name} r ON r.id = a.run_id"
_LAST_ATTEMPTS = f"""
    SELECT a.item, a.inner_items, a.row_id, a.place, a.number, a.failure, COALESCE(a.source, a.id) AS source,
        COALESCE(a.question, s.question) AS question, a.source AS reused, a.id, a.answer
    FROM {tables.attempts.name} a LEFT JOIN {tables.attempts.name} s ON s.id = a.source
    WHERE a.id IN (
        SELECT MAX(id) FROM {tables.attempts.name} WHERE run_id = :run AND step = :step AND turn IS NULL
        GROUP BY item, inner_items
    )
    ORDER BY a.item, a.id
"""


def add_outcomes(connection: sa.Connection) -> None:
    tables.metadata.create_all(connection)
    statements = Statements(connection)
    _drop_answers_to_cut_prompts(statements)
    for run_id, step in statements.query(_STEPS, ()):
        record = statements.query(f"SELECT record FROM {tables.runs.name} WHERE id = ?", [run_id])[0][0]
        own, retried_after = step_id(statements, run_id, step), decode(record).get("retried_after", 0)
        afresh = f"SELECT record FROM {tables.steps.name} WHERE run_id = ? AND key = ?"
        afresh_after = max(
            (decode(text).get("afresh_after") or 0 for (text,) in statements.query(afresh, (run_id, step))), default=0
        )
        rows = connection.execute(sa.text(_LAST_ATTEMPTS), {"run": run_id, "step": step})
        for some in pieces(_outcomes(own, rows, afresh_after, retried_after), 1000):
            statements.for_each(PUT, some)


def _drop_answers_to_cut_prompts(statements: Statements) -> None:
    """They were kept, and their step got a warning. The prompts at fault have too many characters for a token."""
    attempts, warned = tables.attempts.name, f"SELECT run_id, key FROM {tables.steps.name} WHERE record LIKE ?"
    answers = f"SELECT id, input_tokens, detail FROM {attempts} WHERE run_id = ? AND step = ? AND input_tokens >= 500"
    for step in statements.query(warned, ["%the server has probably cut the prompt%"]):
        rows = statements.query(answers, step)
        cut = [(each,) for each, tokens, detail in rows if len(decode(detail or "{}").get("prompt") or "") > 5 * tokens]
        statements.for_each(f"UPDATE {attempts} SET question = NULL WHERE id = ?", cut)


def _outcomes(step: int, rows: Iterable[Any], afresh_after: int, retried_after: int) -> Iterator[Outcome]:
    seen: Counter[str] = Counter()
    for row in rows:
        stored, place = decode(row.answer or "{}"), packed(row.place)
        levels = 0 if row.item is None else 1 + len(row.inner_items.split(".") if row.inner_items else ())
        if levels > len(row.place.split("/") if row.place else ()):
            # Only an outermost row's id was noted. Under a made-up one, the work is still found by its digest.
            index = int((row.inner_items or str(row.item)).rpartition(".")[2])
            name = row.row_id if row.row_id and levels == 1 else f"{index:016x}"
            place += packed(f"{name}.{seen[own := f'{row.place}/{name}']}")
            seen[own] += 1
        state = State.SUCCEEDED if row.failure is None else State.FAILED
        if "waiting" in stored:
            state = State.WAITING
        elif stored.get("will_retry"):
            state = State.OPEN
        digest = short(row.question) if row.question else None if stored.get("output_in_artifact") else VOID
        checks = ANY_CHECKS if state == State.FAILED and row.id > retried_after else None
        if row.id <= afresh_after:
            state, digest, checks = State.OPEN, VOID, None
        yield Outcome(step, place, row.item, row.inner_items, 0, int(state), digest, row.source, row.number, 0, checks)
