"""What the providers share that run a coding agent's command."""

from __future__ import annotations

import contextlib
import random
import re
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, TypeVar

from pydantic import Field

from wf_resources.agents.activity import Books, Execution
from wf_resources.errors import CommandFailed, ItemError, ProviderUnusable, StepError
from wf_resources.providers.base import Observer, Provider, ProviderSettings, Reply, Request
from wf_resources.secrets import VARIABLE
from wf_resources.settings import Arguments
from wf_resources.values import estimate_tokens

if TYPE_CHECKING:
    from wf_resources.providers.limits import Clock, Limits
    from wf_resources.workspace.guard import Access
    from wf_resources.workspace.process import Process
    from wf_resources.workspace.sandbox.hosts import Host
    from wf_resources.workspace.sandbox.rules import Needs, Sandbox

LARGEST_OUTPUT = 8 << 20
_PAUSES_S = (2, 8, 30)
_FILES_OF_A_COMMAND = 8
_LONGEST_ERROR = 1500
_SHELL_BEFORE_SCRIPT = re.compile(r"(.*[/ ])?(ba|da|k|z)?sh( -\w+)* -\w*c\w*")
_ADVICE = {
    401: "Check its key, or log in again",
    402: "Check the account's balance",
    403: "Check that its key or login may use this model",
    404: "Check its `model` and `base_url`",
}


class AgentSettings(ProviderSettings):
    command: Arguments = Field(min_length=1, description="The program and its arguments.")
    reads: list[str] = Field(default_factory=list, description="Further paths that the sandbox lets the command read.")
    """Files and folders that the program needs in the sandbox, and that wf cannot tell from its command."""


@dataclass(frozen=True)
class Assignment:
    prompt: str
    system: str | None
    model: str | None
    access: Access
    environment: Mapping[str, str]
    timeout: float | None
    effort: str | None = None


@dataclass
class Launch:
    argv: list[str]
    stdin: str
    variables: dict[str, str] = field(default_factory=dict)


GetReady = Callable[[Iterable[str]], Awaitable[None]]
"""Is awaited before each execution, with the arguments and variables that the command gets."""


S = TypeVar("S", bound=AgentSettings)


class AgentProvider(Provider[S]):
    """A subclass says how its command is started and how its output is read."""

    is_agent = True
    Settings: ClassVar[type[ProviderSettings]] = AgentSettings
    own_variables: ClassVar[tuple[str, ...]] = ()
    """How the names of the command's settings begin. It inherits those, but for keys."""

    @abstractmethod
    def launch(self, command: list[str], assignment: Assignment) -> Launch:
        """`command` is that of the settings, resolved."""

    @abstractmethod
    def read(self, process: Process) -> Execution:
        """Also called for a process that failed or was stopped."""

    @contextlib.asynccontextmanager
    async def at_home(self, sandbox: Sandbox | None, environment: Mapping[str, str]) -> AsyncIterator[dict[str, str]]:
        """Furnishes the sandbox's empty home, if there is one, and gives the variables that lead there."""
        yield {}

    def servers(self, environment: Mapping[str, str]) -> list[Host]:
        """Those that the command needs for its model and its login."""
        return []

    async def follow(self, process: Process, books: Books) -> None:
        """Runs the process, and notes the calls that it tells of."""
        await process.run()

    def login_version(self) -> object:
        """Changes when the command's login is renewed."""
        return None

    def further_arguments(self) -> list[str]:
        """Those of the settings, resolved."""
        return []

    async def ask(self, request: Request, observer: Observer) -> Reply:
        raise ProviderUnusable(f'Provider "{self.name}" is an agent, so it cannot stand in for a chat model.')

    async def work(self, assignment: Assignment, observer: Observer, books: Books, get_ready: GetReady) -> Execution:
        """Runs the command, and again if its server was busy."""
        pauses = list(_PAUSES_S)
        while True:
            tokens = estimate_tokens(assignment.prompt)
            await self._limits.enter(tokens, observer)
            try:
                if len(pauses) == len(_PAUSES_S):
                    observer.admit()
                process, execution, has_new_login = await self._execute(assignment, books, get_ready)
            finally:
                self._limits.leave()
            self._limits.answered(execution.input_tokens + execution.output_tokens - tokens)
            if execution.error is None:
                process.check_status()
                return execution
            status = execution.http_status
            if not (pauses and (_passes(status) or (status == 401 and has_new_login))):
                raise self._failure(process, execution)
            pause = pauses.pop(0) * random.uniform(0.75, 1.25)
            observer.resent(f"HTTP {status}")
            observer.waiting(f'provider "{self.name}", whose server answered {status}', pause)
            await self.clock.sleep(pause)

    def missing_program(self) -> str | None:
        import shutil

        with contextlib.suppress(StepError):  # The step itself names a variable that is not set.
            if not shutil.which(program := self._program()[1].program):
                return program
        return None

    @cached_property
    def clock(self) -> Clock:
        from wf_resources.providers.limits import Clock

        return Clock()

    @cached_property
    def _limits(self) -> Limits:
        return self.open_limits(self.clock, _FILES_OF_A_COMMAND)

    async def close(self) -> None:
        if limits := vars(self).pop("_limits", None):
            limits.close()

    async def _execute(
        self, assignment: Assignment, books: Books, get_ready: GetReady
    ) -> tuple[Process, Execution, bool]:
        """Also says whether another command has renewed the login meanwhile."""
        from wf_resources.workspace.process import Command, Process
        from wf_resources.workspace.sandbox.environment import inherited
        from wf_resources.workspace.sandbox.rules import sandbox_for

        words, needs = self._program()
        own = inherited(self.secrets, self.own_variables)
        assignment = replace(assignment, environment={**own, **assignment.environment})
        launch = self.launch(words, assignment)
        environment = {**assignment.environment, **launch.variables}
        needs = replace(needs, servers=self.servers(environment))
        async with (
            sandbox_for(assignment.access, needs, environment) as sandbox,
            self.at_home(sandbox, environment) as moved,
        ):
            folder, timeout, login = assignment.access.folder, assignment.timeout, self.login_version()
            command = Command(launch.argv, folder, environment | moved, launch.stdin, timeout, sandbox)
            process = Process(command, self.secrets, LARGEST_OUTPUT)
            await get_ready([*command.argv, *command.environment.values()])
            try:
                await self.follow(process, books)
            finally:
                books.settle(execution := self.read(process), process)
            return process, execution, login != self.login_version()

    def _program(self) -> tuple[list[str], Needs]:
        """The command starts in a workspace, but the files that wf.yaml names start at the project."""
        import shutil

        from wf_resources.workspace.sandbox.rules import Needs

        written = self.settings.command
        program, *words = [
            self._script(word) if _SHELL_BEFORE_SCRIPT.fullmatch(" ".join(written[:index])) else self._setting(word)
            for index, word in enumerate(written)
        ]
        if "/" in program:
            program = str(self.project / program)
        elif not shutil.which(program):
            program = self._located(program)
        words = [self._located(word) for word in words]
        files = [Path(word) for word in (*words, *self.further_arguments()) if _is_file(self.project / word)]
        reads = [self.project / self._setting(path) for path in self.settings.reads]
        return [program, *words], Needs(program, files, reads)

    def _located(self, word: str) -> str:
        return str(self.project / word) if _is_file(self.project / word) else word

    def _script(self, text: str) -> str:
        """A `${X}` that wf's environment lacks is the shell's own, or one of the step's `env`."""
        known = self.secrets.environment
        return VARIABLE.sub(lambda found: self.secrets.expand(found[0]) if found["name"] in known else found[0], text)

    def _setting(self, text: str) -> str:
        text = self.secrets.expand(text)
        return str(Path(text).expanduser()) if text.startswith("~/") else text

    def _failure(self, process: Process, execution: Execution) -> Exception:
        status = execution.http_status
        said = self.secrets.mask_text(execution.error or "")[:_LONGEST_ERROR].rstrip(". ")
        if status in _ADVICE or _passes(status):
            advice = _ADVICE.get(status or 0, "Its server stayed busy or broken: try again later")
            return ProviderUnusable(f'Provider "{self.name}" cannot be used (status {status}): {said}. {advice}.')
        kind = ItemError if status else CommandFailed
        return kind(f"{process.name} reported an error: {said}.")


def _passes(status: int | None) -> bool:
    return status is not None and (status in (408, 429) or status >= 500)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # An inline script is too long for a file's name.
        return False
