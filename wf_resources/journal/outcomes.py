"""How each item of each step stands now. A resume, the rows, the counts and the page all read it here.

An outcome names the work that was last done for its item: the digest of the task, and the attempt that has the answer.
Only the operations of this module change that.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from wf_resources.journal.tables import attempts, outcomes, step_ids
from wf_resources.storage.database import Database, Statements, insistent, marks
from wf_resources.values import pieces

LEVEL_BYTES = 12
"""Of a packed place, for each list that the item lies in."""
VOID = 0
"""The digest of work that counts no more."""
ANY_CHECKS = 0
"""The checks of a failure from a journal that did not note them."""

_AT_ONCE = 2000
_STEP = f"(SELECT id FROM {step_ids.name} WHERE run_id = ? AND step = ?)"
_JOINED = f"{outcomes.name} o LEFT JOIN {attempts.name} a ON a.id = o.source"
_BELOW = "place BETWEEN ? AND ?"


class State(IntEnum):
    OPEN = 0
    SUCCEEDED = 1
    FAILED = 2
    SKIPPED = 3
    WAITING = 4

    @property
    def status(self) -> str:
        return "not_run" if self is State.OPEN else self.name.lower()


class Outcome(NamedTuple):
    step: int
    """From `OutcomeLog.step_id`."""
    place: bytes
    item: int | None
    inner_items: str | None
    leg: int
    """The last that came to the item. An outcome of an older leg is remembered, and not shown."""
    state: int
    digest: int | None = None
    """With None, the outcome keeps naming the work that it named before, as when a row is skipped for now."""
    source: int | None = None
    number: int = 0
    """How many attempts the item has had."""
    is_reused: int = 0
    """1 if the source was made for another item, or in another run."""
    checks: int | None = None
    """For a failure: the digest of the checks that it was held to."""
    is_given: int = 0
    """1 if no attempt led to this state."""
    answer: str | None = None
    """JSON, like an attempt's. None if that of the source says the same."""


class Remembered(NamedTuple):
    outcome: Outcome
    made: str | None
    """The answer of its source."""


class Shown(NamedTuple):
    item: int | None
    inner_items: str | None
    state: int
    answer: str | None


_WORK = ("digest", "source", "number", "is_reused")
_CHANGES = ", ".join(
    f"{name} = CASE WHEN excluded.digest IS NULL THEN {outcomes.name}.{name} ELSE excluded.{name} END"
    if name in _WORK
    else f"{name} = excluded.{name}"
    for name in Outcome._fields[2:]
)
PUT = (
    f"INSERT INTO {outcomes.name} ({', '.join(Outcome._fields)}) VALUES ({marks(len(Outcome._fields))}) "
    f"ON CONFLICT (step, place) DO UPDATE SET {_CHANGES}"
)
_REMEMBERED = f"SELECT {', '.join(f'o.{name}' for name in Outcome._fields)}, a.answer FROM {_JOINED} WHERE o.step = "
_VOID = f"UPDATE {outcomes.name} SET digest = {VOID}, checks = NULL WHERE step = {_STEP}"


def packed(place: str | None) -> bytes:
    """A `Position`'s place. Those of the items inside an item start with its own."""
    levels = (level.partition(".") for level in place.split("/")) if place else ()
    return b"".join(bytes.fromhex(row) + int(occurrence).to_bytes(4) for row, _, occurrence in levels)


def unpacked(place: bytes) -> str:
    levels = (place[start : start + LEVEL_BYTES] for start in range(0, len(place), LEVEL_BYTES))
    return "/".join(f"{level[:8].hex()}.{int.from_bytes(level[8:])}" for level in levels)


def short(digest: str) -> int:
    """As much of a digest as an outcome keeps."""
    return int.from_bytes(bytes.fromhex(digest[:16]), signed=True)


def below(place: bytes) -> tuple[bytes, bytes]:
    """The bounds of this place and of all inside it."""
    return place, place + b"\xff" * LEVEL_BYTES


def step_id(statements: Database | Statements, run_id: str, step: str) -> int:
    statements.query(f"INSERT INTO {step_ids.name} (run_id, step) VALUES (?, ?) ON CONFLICT DO NOTHING", (run_id, step))
    return int(statements.query(f"SELECT {_STEP}", (run_id, step))[0][0])


class OutcomeLog:
    def __init__(self, database: Database) -> None:
        self._database = database

    def step_id(self, run_id: str, step: str) -> int:
        """A short name for a step of a run, since each outcome repeats it."""
        return step_id(self._database, run_id, step)

    def steps(self, run_id: str) -> list[str]:
        return [
            step for (step,) in self._database.query(f"SELECT step FROM {step_ids.name} WHERE run_id = ?", [run_id])
        ]

    def at(self, step: int, places: Sequence[bytes]) -> dict[bytes, Remembered]:
        query = f"{_REMEMBERED}? AND o.place IN ({marks(len(places))})"
        found = map(_remembered, self._database.query(query, [step, *places]))
        return {each.outcome.place: each for each in found}

    def left_over(self, run_id: str, step: str, place: bytes, leg: int) -> Iterator[Remembered]:
        """The finished work at or inside a place that this leg has not come to."""
        query = (
            f"{_REMEMBERED}{_STEP} AND o.{_BELOW} AND o.leg < ? AND o.digest <> {VOID} "
            "AND a.id IS NOT NULL AND a.failure IS NULL"
        )
        return map(_remembered, self._database.stream(query, (run_id, step, *below(place), leg)))

    def places(self, run_id: str, step: str, state: State) -> list[bytes]:
        """Of the work that counts, and has ended so."""
        query = f"SELECT place FROM {outcomes.name} WHERE step = {_STEP} AND state = ? AND digest <> {VOID}"
        return [bytes(place) for (place,) in self._database.query(query, (run_id, step, int(state)))]

    def tasks_done(self, run_id: str, step: str, leg: int) -> set[int]:
        """The digests of those that have succeeded, as this leg found them."""
        query = f"SELECT digest FROM {outcomes.name} WHERE step = {_STEP} AND leg = ? AND state = ?"
        return {digest for (digest,) in self._database.stream(query, (run_id, step, leg, int(State.SUCCEEDED)))}

    def places_by_item(self, run_id: str, step: str) -> dict[int, bytes]:
        query = f"SELECT item, place FROM {outcomes.name} WHERE step = {_STEP} ORDER BY leg"
        return {item: bytes(place) for item, place in self._database.stream(query, (run_id, step))}

    def shown(self, run_id: str, step: str, leg: int) -> list[Shown]:
        query = (
            f"SELECT o.item, o.inner_items, o.state, COALESCE(o.answer, a.answer) FROM {_JOINED} "
            f"WHERE o.step = {_STEP} AND o.leg = ?"
        )
        return list(map(Shown._make, self._database.query(query, (run_id, step, leg))))

    def counts(self, run_id: str, step: str, leg: int) -> dict[State, int]:
        query = f"SELECT state, COUNT(*) FROM {outcomes.name} WHERE step = {_STEP} AND leg = ? GROUP BY state"
        return {State(state): count for state, count in self._database.query(query, (run_id, step, leg))}

    def void(self, run_id: str, step: str, place: bytes = b"") -> None:
        """The work at or inside this place is to be done again."""
        self._database.query(f"{_VOID} AND {_BELOW}", (run_id, step, *below(place)))

    def void_each(self, run_id: str, step: str, places: Sequence[bytes]) -> None:
        self._change_each(_VOID, run_id, step, places)

    def retry(self, run_id: str, step: str, places: Sequence[bytes]) -> None:
        """The failures at these places stand no longer."""
        self._change_each(f"UPDATE {outcomes.name} SET checks = NULL WHERE step = {_STEP}", run_id, step, places)

    def _change_each(self, change: str, run_id: str, step: str, places: Sequence[bytes]) -> None:
        for some in pieces(places, _AT_ONCE):
            self._database.query(f"{change} AND place IN ({marks(len(some))})", (run_id, step, *some))

    @insistent
    def borrow(self, run_id: str, step: str, lender: str) -> None:
        """Gives a step the work that it has in another run. That is held to the same rule as its own would be."""
        own = self.step_id(run_id, step)
        values = {"step": str(own), "leg": "0", "number": "1", "is_reused": "1"}
        self._database.query(
            f"INSERT INTO {outcomes.name} ({', '.join(Outcome._fields)}) "
            f"SELECT {', '.join(values.get(name, name) for name in Outcome._fields)} FROM {outcomes.name} "
            f"WHERE step = {_STEP} AND digest <> {VOID} ON CONFLICT DO NOTHING",
            (lender, step),
        )


def _remembered(row: Sequence[Any]) -> Remembered:
    # PostgreSQL's driver gives a view of the bytes.
    return Remembered(Outcome(row[0], bytes(row[1]), *row[2:-1]), row[-1])
