"""What has been spent against each budget. It is counted in the journal, so it holds across crashes and machines."""

import time
from collections.abc import Collection, Mapping
from datetime import UTC, datetime

from wf_resources.journal.batches import BatchLog
from wf_resources.journal.ledger import day_of
from wf_resources.journal.records import Usage
from wf_resources.journal.tables import budgets, ledger
from wf_resources.storage.database import Database

_SHARE_EVERY_S = 0.05
_NO_LIMIT = 2**62
_OPEN = f"INSERT INTO {budgets.name} (run_id, scope, calls, tokens, usd) VALUES (?, ?, 0, 0, 0) ON CONFLICT DO NOTHING"
_ADD = (
    f"UPDATE {budgets.name} SET calls = calls + ?, tokens = tokens + ?, usd = usd + ? "
    "WHERE run_id = ? AND scope = ? AND calls + ? <= ? RETURNING calls, tokens, usd"
)
_PAID = (
    "SELECT COALESCE(SUM(calls), 0), COALESCE(SUM(input_tokens + output_tokens), 0), COALESCE(SUM(cost_usd), 0) "
    f"FROM {ledger.name} WHERE day >= ?"
)
_STARTED = f"SELECT calls FROM {budgets.name} WHERE run_id = ? AND scope = ?"
_CATCH_UP = f"UPDATE {budgets.name} SET calls = ? WHERE run_id = ? AND scope = ? AND calls < ?"


class Spending:
    """`scope` tells the run's own budget from that of a pipeline that it calls.

    A limit on calls is exact, so each call is then written down before it is sent. Tokens and dollars are known only
    afterwards anyway, and go along with the next write.
    """

    def __init__(self, database: Database, run_id: str, scope: str, limits: Mapping[str, float]) -> None:
        self._database, self._key, self.limits = database, (run_id, scope), limits
        self._written = {"calls": 0.0, "tokens": 0.0, "usd": 0.0}
        self._unwritten = dict.fromkeys(self._written, 0.0)
        self._written_at = 0.0
        self.reserved: dict[str, Mapping[str, float]] = {}
        """By batch, what it is expected to cost. That counts until its real cost does."""
        if run_id:
            database.query(_OPEN, self._key)
        self.write()

    def start_from(self, recorded: Usage) -> None:
        # Calls that were in flight at a crash left no attempt, but they were counted when they started.
        spent = self._written
        calls = max(recorded.calls - spent["calls"], 0)
        self.add(calls=int(calls), tokens=int(recorded.tokens - spent["tokens"]))
        self.add(usd=(recorded.cost_usd or 0) - spent["usd"])
        self.write()

    def reached(self, names: Collection[str] | None = None) -> tuple[str, float] | None:
        """The name of a limit that allows no further call, and what is spent of it."""
        if time.monotonic() - self._written_at > _SHARE_EVERY_S or self._reached(names):
            self.write()
        return self._reached(names)

    def spent(self, name: str) -> float:
        return self._written[name] + self._unwritten[name] + self._held(name)

    def take_call(self) -> tuple[str, float] | None:
        """Counts one more call, unless a limit is `reached`."""
        if reached := self.reached():
            return reached
        self.add(calls=1)
        if "calls" in self.limits and not self.write(int(self.limits["calls"] - self._held("calls"))):
            self.add(calls=-1)
            self.write()
            return "calls", self._written["calls"]
        return None

    def add(self, *, calls: int = 0, tokens: int = 0, usd: float = 0) -> None:
        unwritten = self._unwritten
        unwritten["calls"] += calls
        unwritten["tokens"] += tokens
        unwritten["usd"] += usd

    def write(self, most_calls: int = _NO_LIMIT) -> bool:
        """Adds what this process has spent, and learns what all have. False: that would be too many calls."""
        calls, tokens, usd = self._unwritten.values()
        rows = self._database.query(_ADD, (int(calls), int(tokens), usd, *self._key, int(calls), most_calls))
        if rows:
            self._written = dict(zip(self._written, rows[0], strict=True))
            self._unwritten, self._written_at = dict.fromkeys(self._written, 0.0), time.monotonic()
        return bool(rows)

    def _reached(self, names: Collection[str] | None) -> tuple[str, float] | None:
        for name, limit in self.limits.items():
            if (spent := self.spent(name)) >= limit and (names is None or name in names):
                return name, spent
        return None

    def _held(self, name: str) -> float:
        return sum(each[name] for each in self.reserved.values()) if self.reserved else 0


class ProjectSpending(Spending):
    """Of all runs in the present day or month: what the ledger holds, and what their batches are expected to cost.

    Calls are also counted as they start, in a row that belongs to no run, so that runs at once cannot pass the limit.
    """

    def __init__(self, database: Database, batches: BatchLog, per: str, limits: Mapping[str, float]) -> None:
        self._batches, self._per = batches, per
        self._owed: Mapping[str, Mapping[str, float]] = {}
        self._period = ""
        super().__init__(database, "", "", limits)

    def take_call(self) -> tuple[str, float] | None:
        if reached := self.reached():
            return reached
        if "calls" in self.limits:
            most = int(self.limits["calls"] - self._held("calls"))
            if not (rows := self._database.query(_ADD, (1, 0, 0, *self._key, 1, most))):
                return "calls", self.limits["calls"]
            self._written["calls"] = rows[0][0]
        return None

    def add(self, *, calls: int = 0, tokens: int = 0, usd: float = 0) -> None:
        super().add(tokens=tokens, usd=usd)
        if calls and "calls" in self.limits:
            self._written["calls"] = self._database.query(_ADD, (calls, 0, 0, *self._key, 0, _NO_LIMIT))[0][0]

    def write(self, most_calls: int = _NO_LIMIT) -> bool:
        """It only reads, since each attempt's commit writes the ledger."""
        today = day_of(time.time())
        first = today if self._per == "day" else f"{today[:8]}01"
        self._owed = self._batches.owed(datetime.fromisoformat(first).replace(tzinfo=UTC).timestamp())
        calls, tokens, usd = map(float, self._database.query(_PAID, [first])[0])
        if "calls" in self.limits:
            if first != self._period:
                self._period, self._key = first, ("", f"{self._per} of {first}")
                self._database.query(_OPEN, self._key)
                self._database.query(_CATCH_UP, (int(calls), *self._key, int(calls)))
            calls = self._database.query(_STARTED, self._key)[0][0]
        self._written = {"calls": calls, "tokens": tokens, "usd": usd}
        self._unwritten, self._written_at = dict.fromkeys(self._written, 0.0), time.monotonic()
        return True

    def _held(self, name: str) -> float:
        return sum(each[name] for each in {**self._owed, **self.reserved}.values())
