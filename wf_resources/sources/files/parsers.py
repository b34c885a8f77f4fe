"""Runs parsers in child processes: on all cores, and so that one that crashes or hangs fails its file alone."""

import atexit
import contextlib
import gc
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from wf_resources.sources.limits import MAX_BYTES, Unreadable, translating

T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
PATIENCE_S = 60.0
"""For a small file. Each megabyte adds a tenth of it."""
_MOST_MEMORY = 6 * MAX_BYTES
_IDLE_S = 20
_START = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as parsers; parsers.serve()"


class _Child:
    def __init__(self) -> None:
        # A fork would copy the locks that other threads hold. The child needs no secret, so it is given none.
        kept = ("PATH", "HOME", "LANG", "LC_", "LD_", "DYLD_", "PYTHON")
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: value for name, value in os.environ.items() if name.startswith(kept)},
            start_new_session=True,
        )
        self.owner = os.getpid()
        self.last_used = time.monotonic()

    @property
    def is_ready(self) -> bool:
        return time.monotonic() - self.last_used < _IDLE_S / 2 and self._process.poll() is None

    def ask(self, function: Callable[..., Any], arguments: tuple[Any, ...], seconds: float) -> Any:
        """The result, or the Unreadable that the function raised."""
        try:
            pickle.dump((function, arguments, seconds), self._process.stdin)
            self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            if self.end() == -signal.SIGALRM:
                raise Unreadable(f"its parser was stopped after {seconds:.0f} seconds. Get or save it again.") from None
            raise Unreadable("it crashed its parser, so it is damaged or too large. Get or save it again.") from None
        self.last_used = time.monotonic()
        return answer

    def end(self) -> int:
        self._process.kill()
        for pipe in (self._process.stdin, self._process.stdout):
            with contextlib.suppress(OSError):
                pipe.close()
        return int(self._process.wait())


_idle: list[_Child] = []
_turns = threading.BoundedSemaphore(CORES)


def isolated(function: Callable[..., T], path: Path, *arguments: Any) -> T:
    """`function(path, *arguments)`, from any thread. Raises Unreadable, whatever went wrong."""
    with translating():
        seconds = PATIENCE_S * (1 + path.stat().st_size / 10e6)
        with _turns, _child() as child:
            answer = child.ask(function, (path.absolute(), *arguments), seconds)
    if isinstance(answer, Unreadable):
        raise answer
    return answer  # type: ignore[no-any-return]


@contextlib.contextmanager
def _child() -> Iterator[_Child]:
    child = next(_waiting(), None)
    if child and not child.is_ready:
        child.end()
        child = None
    child = child or _Child()
    try:
        yield child
    except BaseException:
        child.end()
        raise
    _idle.append(child)


def _waiting() -> Iterator[_Child]:
    with contextlib.suppress(IndexError):
        while True:
            # After a fork, the list names the parent's children.
            if (child := _idle.pop()).owner == os.getpid():
                yield child


@atexit.register
def _end_all() -> None:
    for child in _waiting():
        child.end()


def serve() -> None:
    """The child's side. It ends by itself when its parent is gone, or has no more use for it."""
    import resource

    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not get among the answers.
    for limit, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_DATA, _MOST_MEMORY)):
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(limit, (most, most))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    gc.set_threshold(200_000)  # A sheet is millions of objects, and none is garbage.
    while select.select([sys.stdin], [], [], _IDLE_S)[0]:
        function, arguments, seconds = pickle.load(sys.stdin.buffer)
        # The signal's default action ends even native code that never returns.
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            with translating():
                answer = function(*arguments)
        except Unreadable as error:
            answer = error
        signal.setitimer(signal.ITIMER_REAL, 0)
        pickler = pickle.Pickler(answers)
        pickler.fast = True  # An answer holds no cycle, and looking for one doubles the time.
        pickler.dump(answer)
        answers.flush()
        del answer
