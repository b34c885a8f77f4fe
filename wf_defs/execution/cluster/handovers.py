"""Work that one process hands to a worker. Celery delivers the order; from then on the two keep in touch in Redis.

The sender renews its signal, and the worker sends reports. Either takes the other's silence for its death. Celery
alone would notice a dead worker only after an hour, and a dead sender never.
"""

import contextlib
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from celery import Celery
from dagster_celery.config import DEFAULT_CONFIG
from dagster_celery.make_app import make_app
from kombu.exceptions import KombuError

from wf_resources.errors import StorageError
from wf_resources.storage.broker import LEASE_S, Broker
from wf_resources.values import Json, decode, encode

FORMAT = 3
TASK = "wf_errand"
"""Workers of any version know this name, and so can say that they cannot read the order."""
QUEUE = "wf"
"""Not Dagster's own, whose workers may share the server and would discard these tasks."""
BEAT_S = 0.25

_SILENCE_S = LEASE_S + 2
"""Longer than a lease, so that whatever the silent one had set going has stopped before its work is redone."""
_FIRST_REMINDER_S = 3
_KEPT_S = 3600

Signal = Literal["go", "halt", "cancel"]
"""`halt` lets the calls in flight finish, and `cancel` does not."""
Shard = list[tuple[Json, ...]]
"""A `TaskRef` for each item to do."""


@dataclass(frozen=True)
class Order:
    """A task's whole payload. It names the work, and holds neither data nor settings."""

    run: str
    dagster_run: str
    pipeline: str
    version: str
    node: str
    op: str | None
    """Dagster's key for the node. None: it has no op, and the worker sends back what Dagster is to be told."""
    shard: Shard | None = None
    """None: the whole op."""
    again: bool = False
    """With no op: tells of an output that an earlier leg made, too."""
    id: str = ""
    format: int = FORMAT


@dataclass
class Report:
    worker: str
    progress: Json = None
    error: str | None = None
    """What stops the work. It may come before the last report."""
    is_last: bool = False
    events: list[str] = field(default_factory=list)
    """Serialized: the events in which an op failed, or with no op those of the step's asset."""


def celery_app(broker: Broker) -> Celery:
    # These two names, unlike `broker_url`, outrank a CELERY_BROKER_URL that is meant for another program.
    url = _checking_certificates(broker.url)
    settings = {"broker_read_url": url, "broker_write_url": url, "task_ignore_result": True}
    # With late acknowledgement, a busy worker reserves nothing that an idle one could take.
    settings |= {"task_acks_late": True, "worker_enable_remote_control": False, "worker_redirect_stdouts": False}
    return make_app({"config_source": {**DEFAULT_CONFIG, **settings}, "set_as_current": False})


def _checking_certificates(url: str) -> str:
    """Unlike redis itself, Celery takes any certificate unless the URL says otherwise."""
    if not url.startswith("rediss:") or "ssl_cert_reqs=" in url:
        return url
    checks_name = "" if "ssl_check_hostname=" in url else "&ssl_check_hostname=true"
    return f"{url}{'&' if '?' in url else '?'}ssl_cert_reqs=required{checks_name}"


def own_queue(worker: str) -> str:
    return f"{QUEUE}:{worker}"


class Handover:
    """The sender's side."""

    def __init__(self, broker: Broker, app: Celery, order: Order) -> None:
        self._broker, self._app, self._order = broker, app, replace(order, id=uuid.uuid4().hex)
        self._line = Channel(broker, self._order.id)
        self.worker: str | None = None
        """Who took it."""

    def follow(
        self,
        signal: Callable[[], Signal],
        heard: Callable[[Report], None],
        still_waits: Callable[[], bool],
        preferred: str | None = None,
    ) -> Report | None:
        """Sends it, and returns the last report. None: its worker died, or none took it while `still_waits` held."""
        self._line.renew(signal())
        self._send(own_queue(preferred) if preferred else QUEUE)
        last_sign, patience = time.monotonic(), _FIRST_REMINDER_S
        try:
            while True:
                self._line.renew(signal())
                if report := self._line.next_report():
                    self.worker, last_sign = report.worker, time.monotonic()
                    heard(report)
                    if report.is_last:
                        return report
                elif self.worker or (claimant := self._line.claimant()):
                    if not self.worker:
                        self.worker, last_sign = claimant, time.monotonic()
                    if time.monotonic() - last_sign > _SILENCE_S:
                        return None
                elif not still_waits() and self._line.claim("nobody"):
                    return None
                elif time.monotonic() - last_sign > patience:
                    # It may have gone to a worker that is dead or busy. Only the first to claim it does it.
                    self._send(QUEUE)
                    patience *= 2
        finally:
            with contextlib.suppress(StorageError):
                self._line.hang_up()

    def _send(self, queue: str) -> None:
        with self._broker.translating(KombuError):
            self._app.send_task(TASK, [vars(self._order)], queue=queue, ignore_result=True)


class Channel:
    """A handover's keys in Redis."""

    def __init__(self, broker: Broker, handover_id: str) -> None:
        self._broker = broker
        self._signal, self._claim, self._reports = (
            f"wf:{what}:{handover_id}" for what in ("signal", "claim", "reports")
        )

    def renew(self, signal: Signal) -> None:
        self._broker.command("SET", self._signal, signal, "EX", LEASE_S)

    def signal(self) -> str | None:
        """Gives None if the sender is dead, or has given the handover up."""
        signal = self._broker.command("GET", self._signal)
        return signal.decode() if signal else None

    def claim(self, worker: str) -> bool:
        return bool(self._broker.command("SET", self._claim, worker, "NX", "EX", 24 * _KEPT_S))

    def claimant(self) -> str | None:
        worker = self._broker.command("GET", self._claim)
        return worker.decode() if worker else None

    def report(self, report: Report) -> None:
        lua = "redis.call('RPUSH', KEYS[1], ARGV[1]); redis.call('EXPIRE', KEYS[1], ARGV[2])"
        self._broker.script(lua, self._reports, encode(vars(report)).decode(), _KEPT_S)

    def next_report(self) -> Report | None:
        popped = self._broker.command("BLPOP", self._reports, BEAT_S / 2)
        return Report(**decode(popped[1])) if popped else None

    def hang_up(self) -> None:
        self._broker.command("DEL", self._signal, self._claim, self._reports)
