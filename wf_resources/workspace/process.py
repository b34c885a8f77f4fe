"""Runs a command through the launcher, and names the ways in which it can fail."""

import asyncio
import contextlib
import errno
import marshal
import os
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from wf_resources.errors import AttemptTimeout, CommandFailed, ItemError, MissingProgram, StepError, WfError
from wf_resources.secrets import Secrets
from wf_resources.values import Json, well_formed
from wf_resources.workspace.capture import Capture
from wf_resources.workspace.sandbox.namespaces import FORBIDDEN
from wf_resources.workspace.sandbox.rules import Sandbox

_LAUNCHER = Path(__file__).with_name("sandbox") / "launcher.py"
_RECORDED_BYTES = 64_000
_QUOTED_CHARACTERS = 1500
_LAUNCHER_PATIENCE_S = 6
_DRAIN_S = 1
_DENIED_FILE = ("permission denied", "read-only file system")
_NO_ROUTE = ("network is unreachable", "name resolution", "could not resolve", "connection refused", "eai_again")


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    folder: Path
    environment: Mapping[str, str]
    stdin: str
    timeout: float | None
    sandbox: Sandbox | None


class Process(asyncio.SubprocessProtocol):
    """One execution. Its record is there afterwards, also if it failed or was cancelled."""

    def __init__(self, command: Command, secrets: Secrets, stdout_limit: int, *, stop_at_limit: bool = False) -> None:
        self.command = command
        self.stdout = Capture(stdout_limit, secrets)
        self.stderr = Capture(2 * _RECORDED_BYTES, secrets)
        self.status: int | None = None
        """Negative for a signal. None if the command did not start, or wf stopped it."""
        self.failed_to_start = False
        self.sift: Callable[[bytes], bytes] = bytes
        """Is shown stdout as it comes, and then b"". It gives what is to be kept."""
        self._stop_at_limit = stop_at_limit
        self._duration = 0.0
        self._over, self._exited, self._drained = asyncio.Event(), asyncio.Event(), asyncio.Event()

    @property
    def name(self) -> str:
        return f'"{self.command.argv[0]}"'

    async def run(self) -> None:
        """Returns when the command and all that it started have ended, whatever its exit status."""
        started = time.monotonic()
        plan = self._plan()
        ours, theirs = socket.socketpair()
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(ours)
            with theirs:
                proxy = self.command.sandbox and self.command.sandbox.proxy
                doors = [await stack.enter_async_context(proxy.serving())] if proxy else []
                transport = await self._launch([each.fileno() for each in (theirs, *doors)])
            try:
                async with asyncio.timeout(self.command.timeout):
                    await self._feed(transport, ours, plan)
                    await self._over.wait()
                if self._exited.is_set():
                    self._read_report(ours)
            except TimeoutError:
                raise AttemptTimeout(f"{self.name} timed out after {self.command.timeout:g} s.") from None
            finally:
                await self._finish(transport, ours)
                self.stdout.add(self.sift(b""))
                self._duration = time.monotonic() - started

    def stop(self) -> None:
        """Has `run` end the command, and return."""
        self._over.set()

    def check_status(self) -> None:
        """Raises CommandFailed unless the command exited with 0."""
        if self.status == 0:
            return
        if self.status is not None and self.status < 0:
            ending = f"was ended by signal {-self.status} ({signal.strsignal(-self.status)})"
        else:
            ending = f"exited with status {self.status}"
        streams = (self.stderr.text(), self.stdout.text(_RECORDED_BYTES))
        said = "\n".join(filter(None, (text.strip()[-_QUOTED_CHARACTERS:] for text in streams)))
        if self.command.sandbox and any(words in said.lower() for words in _DENIED_FILE):
            said += (
                "\nIt ran in the sandbox, which opens only its workspace and the agent's `shared` ones, "
                "each as its `access` says."
            )
        elif self.command.sandbox and self.command.sandbox.proxy and any(each in said.lower() for each in _NO_ROUTE):
            said += "\nIts network is closed, but for the hosts in `network`, through the proxy in $HTTPS_PROXY."
        elif advice := self._misplaced(word for part in self.command.argv for word in part.split() if word in said):
            said += f"\n{advice}."
        raise CommandFailed(f"{self.name} {ending}" + (f": {said}" if said else "."))

    def record(self) -> Json:
        return {
            "command": list(self.command.argv),
            "folder": str(self.command.folder),
            "sandbox": self.command.sandbox is not None,
            "exit_status": self.status,
            "stdout": self.stdout.text(_RECORDED_BYTES),
            "stderr": self.stderr.text(_RECORDED_BYTES),
            "duration_s": round(self._duration, 3),
        }

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self.stdout.add(self.sift(data))
        else:
            self.stderr.add(data)
        if self._stop_at_limit and self.stdout.is_cut:
            self._over.set()

    def process_exited(self) -> None:
        self._exited.set()
        self._over.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._drained.set()

    def _misplaced(self, words: Iterable[str]) -> str | None:
        """What to do, if a word names a file that is in the project but not in the workspace."""
        project = Path(self.command.environment.get("WF_PROJECT", self.command.folder))
        for word in words:
            # Unlike Path's, these tests take any text.
            if os.path.isfile(project / word) and not os.path.exists(self.command.folder / word):  # noqa: PTH110, PTH113
                return (
                    f"A command starts in its workspace, and {word} is in the project: "
                    f'write "$WF_PROJECT/{Path(word)}" in a script, or "{{{{ run.project }}}}/{Path(word)}" in a list'
                )
        return None

    def _plan(self) -> bytes:
        command, sandbox = self.command, self.command.sandbox
        if not command.argv or not command.argv[0]:
            raise MissingProgram("The command is empty. Its first argument must name a program.")
        for position, argument in enumerate(command.argv):
            if "\0" in argument:
                raise ItemError(f"Argument {position} of the command holds a NUL character. Pass the value on stdin.")
        for name, value in command.environment.items():
            if not name or "=" in name or "\0" in name + value:
                raise ItemError(f"{name!r} cannot be set: a variable holds no NUL character, and its name no `=`.")
        environment = {**command.environment, "PWD": str(command.folder), **(sandbox.environment if sandbox else {})}
        confinement: tuple[Any, ...] = (None,) * 5
        if sandbox:
            addresses = sandbox.proxy and sandbox.proxy.addresses
            confinement = sandbox.rules, str(sandbox.scratch), sandbox.if_orphaned, addresses, sandbox.is_read_only
        plan = marshal.dumps((list(command.argv), str(command.folder), environment, *confinement))
        return len(plan).to_bytes(8) + plan

    async def _launch(self, channels: list[int]) -> asyncio.SubprocessTransport:
        argv = (sys.executable, "-I", "-S", str(_LAUNCHER), *map(str, channels))
        try:
            transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self, *argv, pass_fds=channels, start_new_session=True, cwd="/"
            )
        except OSError as error:
            raise CommandFailed(f"{self.name} cannot be started: {error.strerror}.") from error
        return transport

    async def _feed(self, transport: asyncio.SubprocessTransport, channel: socket.socket, plan: bytes) -> None:
        stdin = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
        stdin.write(well_formed(self.command.stdin).encode())
        stdin.close()
        channel.setblocking(False)
        with contextlib.suppress(ConnectionError):
            await asyncio.get_running_loop().sock_sendall(channel, plan)

    async def _finish(self, transport: asyncio.SubprocessTransport, channel: socket.socket) -> None:
        with contextlib.suppress(OSError):
            channel.shutdown(socket.SHUT_WR)
        # A second cancel must not close the transport, which would kill the launcher before it has done its work.
        await asyncio.shield(self._close(transport))

    async def _close(self, transport: asyncio.SubprocessTransport) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._exited.wait(), _LAUNCHER_PATIENCE_S)
            # A process that could not be ended may hold the pipes open for ever.
            await asyncio.wait_for(self._drained.wait(), _DRAIN_S)
        transport.close()

    def _read_report(self, channel: socket.socket) -> None:
        try:
            stage, number, *_ = channel.recv(256).decode().split()
        except (OSError, ValueError):
            raise CommandFailed(f"The process that watched {self.name} was killed. {self.stderr.text()}") from None
        if stage != "exit":
            self.failed_to_start = True
            raise self._start_failure(stage, int(number))
        self.status = int(number)

    def _start_failure(self, stage: str, number: int) -> WfError:
        cause = os.strerror(number)
        if stage == "folder":
            return StepError(f"The workspace {self.command.folder} cannot be entered: {cause}.")
        if stage == "network" and self.command.sandbox:
            return self.command.sandbox.deny("the network", f"{FORBIDDEN} ({cause})")
        if stage == "sandbox":
            return StepError(f"The sandbox cannot be set up: {cause}. To run unconfined, say `sandbox: false`.")
        if number == errno.E2BIG:
            return ItemError(
                f"The arguments or variables of {self.name} are too long: Linux allows 128 kB for each. "
                "Pass large values as the step's `input`, which arrives on stdin."
            )
        program = self.command.argv[0]
        remedy = "Install it, or give its full path"
        if " " in program and not program.startswith("/"):
            remedy = "In a list, each argument is an entry of its own"
        advice = {
            errno.ENOENT: f"was not found. {self._misplaced([program]) or remedy}",
            errno.EACCES: "may not be executed. Check its permissions",
            errno.ENOEXEC: "is not executable. A script needs a first line such as #!/bin/sh",
        }
        return MissingProgram(f"The program {self.name} {advice.get(number, f'cannot be started: {cause}')}.")
