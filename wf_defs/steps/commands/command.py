"""The `run` step."""

import glob
import json
import re
from pathlib import Path

from wf_defs.spec.steps import RunStep
from wf_defs.steps.base import Attempt, Scope, StepContext, StepRunner
from wf_defs.steps.commands.workplace import Workplace, as_text
from wf_defs.steps.prompting.envelope import read_envelope
from wf_defs.steps.prompting.replies import find_json
from wf_defs.steps.touched import Touched
from wf_resources.errors import BadReply, ItemError
from wf_resources.values import Json, decode, text_or_json
from wf_resources.workspace.guard import Access
from wf_resources.workspace.process import Command, Process
from wf_resources.workspace.sandbox.rules import Needs, sandbox_for

LARGEST_OUTPUT = 64 << 20
_PROJECT = re.compile(r'\$\{?WF_PROJECT\}?"?/?')
_PATTERN = re.compile(r"(?=.*\w)(?=.*\*)(?!/)[\w./*?-]+")
"""Such as `inbox/*.csv`. A bare `*` is more often SQL or a product."""
_WORD = re.compile(r"""(?:(>+)\s*["']?)?([^\s"';|&<>()=]+)""")


class CommandRunner(StepRunner[RunStep]):
    """Runs a program or a shell script in a workspace."""

    times_itself = True

    def __init__(self, step: RunStep, context: StepContext) -> None:
        super().__init__(step, context)
        self._workplace = Workplace(step, context, step.agent, sandboxed=step.is_confined)
        self._parse = step.parse or ("json" if context.shape else "text")

    def prepare(self, scope: Scope) -> Json:
        run = self.step.run
        argv = ["/bin/sh", "-c", run] if isinstance(run, str) else [as_text(part, scope) for part in run]
        return {"argv": argv, "input": self.input(scope), "parse": self._parse, **self._workplace.prepare(scope)}

    async def run(self, task: Json, attempt: Attempt) -> Json:
        attempt.touched = _named_files(task, self.services.project)
        async with self._workplace.visit(task, attempt) as visit:
            return self._read(await self._execute(task, attempt, visit.access))

    async def _execute(self, task: Json, attempt: Attempt, access: Access) -> str:
        environment = self._workplace.environment(attempt.scope, short=access.sandboxed)
        argv, stdin = task["argv"], "" if task["input"] is None else text_or_json(task["input"])
        async with sandbox_for(access, Needs(argv[0] if argv else ""), environment) as sandbox:
            command = Command(argv, access.folder, environment, stdin, self.step.timeout, sandbox)
            process = Process(command, self.services.secrets, LARGEST_OUTPUT, stop_at_limit=True)
            try:
                await process.run()
            finally:
                attempt.invocation = process.record()
                attempt.reply = attempt.invocation["stdout"]
        if process.stdout.is_cut:
            raise ItemError(f"{process.name} printed more than 64 MiB, and was stopped. Send its output to a file.")
        process.check_status()
        return process.stdout.text()

    def _read(self, stdout: str) -> Json:
        if self._parse == "text":
            return stdout.removesuffix("\r\n") if stdout.endswith("\r\n") else stdout.removesuffix("\n")
        if self._parse == "envelope":
            return read_envelope(stdout)
        try:
            return decode(stdout)
        except ValueError:
            if _starts_with_two_values(stdout):
                raise BadReply(
                    "The command printed several JSON values. Print one, such as the list that `jq -s .` makes of them."
                ) from None
            return find_json(stdout, self.context.shape, by_model=False)


def _named_files(task: Json, project: Path) -> Touched:
    """A command starts in its workspace, so a word names a file of the project only by a full path or $WF_PROJECT."""
    touched = Touched(project)
    touched.add(task["input"])
    script, mentions = _PROJECT.subn("", " ".join(task["argv"]))
    for arrow, word in (*(("", each) for each in task["argv"]), *_WORD.findall(script)):
        if mentions or word.startswith("/"):
            touched.add(word, "replaces" if arrow == ">" else "changes" if arrow else "names")
        if mentions and _PATTERN.fullmatch(word):
            touched.add(Path(word).parent, "lists")
            for match in glob.glob(word, root_dir=project):  # noqa: PTH207
                touched.add(match)
    return touched


def _starts_with_two_values(text: str) -> bool:
    """To pick one of them, as from a model's reply, would lose rows."""
    try:
        for _ in range(2):
            text = text.lstrip()
            value, end = json.JSONDecoder().raw_decode(text)
            if not isinstance(value, dict | list):
                return False
            text = text[end:]
    except (ValueError, RecursionError):
        return False
    return True
