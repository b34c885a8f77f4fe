"""The `prompt` step, on a coding agent."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace

from wf_defs.spec.steps import PromptStep
from wf_defs.spec.templates import render_text
from wf_defs.steps.base import Attempt, Scope, StepContext, StepRunner
from wf_defs.steps.commands.books import AttemptBooks
from wf_defs.steps.commands.workplace import Visit, Workplace, as_text
from wf_defs.steps.prompting.envelope import CLOSE, OPEN, envelope_instruction, read_envelope
from wf_defs.steps.prompting.replies import find_json
from wf_resources.agents.activity import Execution
from wf_resources.agents.base import AgentProvider, Assignment
from wf_resources.errors import BadReply, MissingProgram, ProviderUnusable
from wf_resources.providers.base import json_instruction
from wf_resources.values import Json, estimate_tokens, well_formed

_LONGEST_ECHO = 4000


class AgentRunner(StepRunner[PromptStep]):
    """Sets an agent's command to work in a guarded workspace."""

    times_itself = True

    def __init__(self, step: PromptStep, context: StepContext) -> None:
        super().__init__(step, context)
        self._agent = self.services.config.agent(step.agent)
        self._workplace = Workplace(
            step, context, step.agent, sandboxed=step.sandbox is not False or step.access == "read"
        )
        self._parse = step.parse or "envelope"

    def prepare(self, scope: Scope) -> Json:
        step, place = self.step, self._workplace.prepare(scope)
        examples = [
            f"Example task:\n{render_text(example.prompt, scope)}\nIts result:\n{as_text(example.reply, scope)}"
            for example in step.written_examples
        ]
        prompt = [*examples, render_text(step.prompt, scope), *self._instructions(place["files"])]
        return {
            "provider": self._agent.provider,
            "model": self._agent.model,
            "system": self._agent.system if step.system is None else render_text(step.system, scope),
            "prompt": "\n\n".join(prompt),
            **({"effort": self._agent.effort} if self._agent.effort else {}),
            **place,
        }

    async def run(self, task: Json, attempt: Attempt) -> Json:
        async with self._workplace.visit(task, attempt) as visit:
            prompt, access = task["prompt"] + _correction(attempt, was_undone=visit.was_undone), visit.access
            attempt.prompt = f"[system]\n{task['system']}\n\n[user]\n{prompt}" if task["system"] else prompt
            environment = self._workplace.environment(attempt.scope, short=True)
            assignment = Assignment(
                prompt, task["system"], task["model"], access, environment, self.step.timeout, task.get("effort")
            )
            return self._read(await self._work(self._agent.provider, assignment, attempt, visit))

    def simulate(self, task: Json, attempt: Attempt) -> Json:
        attempt.prompt, attempt.calls = task["prompt"], 1
        attempt.input_tokens = estimate_tokens((task["system"] or "") + task["prompt"])
        self.context.observer.warn("The estimate is partial: an agent decides for itself how much it reads and writes.")
        return super().simulate(task, attempt)

    def _instructions(self, files: dict[str, str]) -> list[str]:
        shape, instructions = self.context.shape, []
        if self.step.access == "read":
            instructions.append("You can read your working folder, but not change it.")
        if files:
            instructions.append(f"Leave these files, not empty, in your working folder: {', '.join(files.values())}")
        if self._parse == "envelope":
            instructions.append(envelope_instruction(shape))
        elif self._parse == "json" and shape:
            instructions.append(json_instruction(shape.asked.schema))
        return instructions

    async def _work(self, name: str, assignment: Assignment, attempt: Attempt, visit: Visit) -> Execution:
        provider = self.services.providers[name]
        if not isinstance(provider, AgentProvider):
            raise ProviderUnusable(f'Provider "{name}" is no agent command, so it cannot work in a workspace.')
        model = self.services.secrets.expand(assignment.model or provider.settings.model or "") or None
        price = self._agent.price if name == self._agent.provider else None
        books = AttemptBooks(attempt, self.context, provider, model, price)

        async def get_ready(given: Iterable[str]) -> None:
            if attempt.invocation:
                await visit.start_over()
            await asyncio.to_thread(self._workplace.open_to_agent, visit.access, given)

        try:
            return await provider.work(replace(assignment, model=model), self.context.observer, books, get_ready)
        except (ProviderUnusable, MissingProgram) as error:
            fallback = provider.settings.fallback
            if not fallback or not self.services.providers[fallback].is_agent:
                raise
            self.context.observer.warn(f'Provider "{fallback}" took calls that "{name}" could not serve: {error}')
        return await self._work(fallback, replace(assignment, model=None, effort=None), attempt, visit)

    def _read(self, execution: Execution) -> Json:
        text = well_formed(execution.text)
        if self._parse == "envelope":
            return read_envelope(text, self.context.shape)
        if execution.is_cut:
            raise BadReply("The reply is longer than 8 MiB. Long results belong in a file.")
        if not text.strip():
            raise BadReply("The reply is empty.")
        return find_json(text, self.context.shape) if self._parse == "json" else text.removesuffix("\n")


def _correction(attempt: Attempt, *, was_undone: bool) -> str:
    """Each attempt is a new session, so it is told what the last one did wrong."""
    rejected = attempt.rejected
    if rejected is None:
        return ""
    changes = "was undone" if was_undone else "is still there"
    text = f"\n\nAn earlier attempt at this task failed; what it changed in the folder {changes}.\n{rejected.error}"
    if rejected.reply:
        # Quoted whole, its tags would make a second envelope for an agent that repeats its prompt.
        text += f"\nIts reply ended:\n{rejected.reply[-_LONGEST_ECHO:].replace(OPEN, '').replace(CLOSE, '')}"
    return text
