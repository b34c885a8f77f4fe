"""Runs one attempt of a `run` step or an agent's step, with real processes and no engine."""

import json
import shutil
from types import SimpleNamespace

from tests.support.contexts import step_context
from wf_defs.spec.config import Config
from wf_defs.spec.shapes import Shape
from wf_defs.spec.steps import BUILT_IN_KINDS
from wf_defs.steps import RUNNERS
from wf_defs.steps.base import Attempt, Services
from wf_defs.steps.commands.agent import AgentRunner
from wf_resources.errors import BudgetSpent
from wf_resources.journal.records import Position
from wf_resources.providers import PROVIDERS
from wf_resources.secrets import Secrets
from wf_resources.workspace.guard import Guard

DONE = "echo '[workflow_result]{}[/workflow_result]'"


def shell_agent(script):
    return {"type": "command", "command": [shutil.which("sh"), "-c", script]}


class Bench:
    """It is the observer, the caller and the providers' clock too. `attempt` is the last one's record."""

    def __init__(self, root):
        root.mkdir(parents=True, exist_ok=True)
        self.root = root
        self.workspace = root / ".wf/runs/r1/workspace"
        self.warnings, self.pauses, self.admitted = [], [], 0
        self.budget_usd = float("inf")
        self.configure()

    def configure(self, providers=None, **settings):
        config = Config(**settings)
        secrets = Secrets(self.root, config.secrets)
        made = {}
        for name, entry in (providers or {}).items():
            kind = PROVIDERS[entry["type"]]
            made[name] = kind(name, kind.Settings(**entry), secrets, self.root)
            made[name].clock = self
        guard = Guard(self.root, {name: (shared.path, shared.access) for name, shared in config.workspaces.items()})
        self.services = Services(self.root, config, secrets, made, guard, None)

    async def run(self, scope=None, rejected=None, schema=None, place=None, follows=(), **step):
        kind = next(key for key in step if key in BUILT_IN_KINDS)
        model, runner = BUILT_IN_KINDS[kind], AgentRunner if kind == "prompt" else RUNNERS[kind]
        step.setdefault("id", "a")
        shape = Shape(schema) if schema else None
        context = step_context(self.services, observer=self, key=step["id"], shape=shape, follows=lambda: follows)
        runner = runner(model(**step), context)
        self.attempt = attempt = Attempt({"input": None, **(scope or {})}, "key", rejected=rejected)
        attempt.caller, attempt.position, self.calls = self, Position(place=place), []
        self.task = runner.prepare(attempt.scope)
        return await runner.run(self.task, attempt)

    def write(self, name, text, mode=0o644):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def denials(self):
        return [json.loads(line) for line in (self.root / ".wf/security.jsonl").read_text().splitlines()]

    async def note(self, kind, name, request, reply, began, used):
        self.calls.append(SimpleNamespace(kind=kind, name=name, request=request, reply=reply, used=used))

    def spent(self, figure):
        """By the last attempt and its calls."""
        parts = [self.attempt, *(call.used for call in self.calls if call.used)]
        return sum(getattr(part, figure) or 0 for part in parts)

    def check_budget(self):
        if self.spent("cost_usd") >= self.budget_usd:
            raise BudgetSpent("The budget is spent.")

    def admit(self):
        self.admitted += 1

    def resent(self, cause):
        pass

    def waiting(self, reason, seconds):
        pass

    def warn(self, message):
        self.warnings.append(message)

    def now(self):
        return 0.0

    date = now

    async def sleep(self, seconds):
        self.pauses.append(seconds)
