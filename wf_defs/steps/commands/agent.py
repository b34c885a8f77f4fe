"""The `prompt` step, on a coding agent."""

from dataclasses import replace
from typing import Any

from wf_defs.spec.steps import PromptStep
from wf_defs.spec.templates import render_text
from wf_defs.steps.base import Attempt, Scope, StepContext, StepRunner
from wf_defs.steps.commands.workplace import Workplace, as_text
from wf_defs.steps.prompting.envelope import CLOSE, OPEN, envelope_instruction, read_envelope
from wf_defs.steps.prompting.replies import find_json
from wf_resources.agents.base import AgentProvider, Assignment, Outcome
from wf_resources.errors import BadReply, MissingProgram, ProviderUnusable
from wf_resources.providers.base import Reply, json_instruction
from wf_resources.values import Json, estimate_tokens, well_formed

_LONGEST_ECHO = 4000


class AgentRunner(StepRunner[PromptStep]):
    """Sets an agent's command to work in a guarded workspace."""

    times_itself = True

    def __init__(self, step: PromptStep, context: StepContext) -> None:
        super().__init__(step, context)
        self._agent = self.services.config.agent(step.agent)
        self._workplace = Workplace(step, context, step.agent, sandboxed=step.sandbox is not False)
        self._parse = step.parse or "envelope"

    def prepare(self, scope: Scope) -> Json:
        step, place = self.step, self._workplace.prepare(scope)
        examples = [
            f"Example task:\n{render_text(example.prompt, scope)}\nIts result:\n{as_text(example.reply, scope)}"
            for example in step.examples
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
        prompt = task["prompt"] + _correction(attempt)
        attempt.prompt = f"[system]\n{task['system']}\n\n[user]\n{prompt}" if task["system"] else prompt
        access = await self._workplace.enter(task, attempt)
        environment = self._workplace.environment(attempt.scope, public=True)
        assignment = Assignment(
            prompt, task["system"], task["model"], access, environment, self.step.timeout, task.get("effort")
        )
        outcomes: list[Outcome] = []
        try:
            outcome = await self._work(self._agent.provider, assignment, outcomes)
        finally:
            self._record(outcomes, attempt)
        output = self._read(outcome)
        await self._workplace.keep_files(task, access, attempt)
        return output

    def simulate(self, task: Json, attempt: Attempt) -> Json:
        attempt.prompt, attempt.calls = task["prompt"], 1
        attempt.input_tokens = estimate_tokens((task["system"] or "") + task["prompt"])
        self.context.observer.warn("The estimate is partial: an agent decides for itself how much it reads and writes.")
        return super().simulate(task, attempt)

    def _instructions(self, files: dict[str, str]) -> list[str]:
        shape, instructions = self.context.shape, []
        if files:
            instructions.append(f"Leave these files, not empty, in your working folder: {', '.join(files.values())}")
        if self._parse == "envelope":
            instructions.append(envelope_instruction(shape))
        elif self._parse == "json" and shape:
            instructions.append(json_instruction(shape.asked.schema))
        return instructions

    async def _work(self, name: str, assignment: Assignment, outcomes: list[Outcome]) -> Outcome:
        provider = self.services.providers[name]
        if not isinstance(provider, AgentProvider):
            raise ProviderUnusable(f'Provider "{name}" is no agent command, so it cannot work in a workspace.')
        model = self.services.secrets.expand(assignment.model or provider.settings.model or "")
        try:
            return await self._priced(provider, replace(assignment, model=model or None), outcomes)
        except (ProviderUnusable, MissingProgram) as error:
            fallback = provider.settings.fallback
            if not fallback or not self.services.providers[fallback].is_agent:
                raise
            self.context.observer.warn(f'Provider "{fallback}" took calls that "{name}" could not serve: {error}')
            return await self._work(fallback, replace(assignment, model=None, effort=None), outcomes)

    async def _priced(self, provider: AgentProvider[Any], assignment: Assignment, outcomes: list[Outcome]) -> Outcome:
        is_own = provider.name == self._agent.provider
        pricing, earlier = provider.pricing_for(assignment.model, self._agent.price if is_own else None), len(outcomes)
        try:
            return await provider.work(assignment, self.context.observer, outcomes)
        finally:
            for each in outcomes[earlier:]:
                used = Reply("", each.input_tokens, each.output_tokens, each.cost_usd)
                used.cached_tokens, used.cache_write_tokens = each.cached_tokens, each.cache_write_tokens
                each.cost_usd = pricing.cost(used, self.context.observer)

    def _record(self, outcomes: list[Outcome], attempt: Attempt) -> None:
        if not outcomes:
            return
        *earlier, last = outcomes
        attempt.reply, attempt.invocation = well_formed(last.text), last.invocation
        if earlier:
            attempt.invocation = {**last.invocation, "earlier": [outcome.invocation for outcome in earlier]}
        attempt.calls = int(any(outcome.has_started for outcome in outcomes))
        attempt.input_tokens = sum(outcome.input_tokens for outcome in outcomes)
        attempt.output_tokens = sum(outcome.output_tokens for outcome in outcomes)
        attempt.cached_tokens = sum(outcome.cached_tokens for outcome in outcomes)
        costs = [outcome.cost_usd for outcome in outcomes if outcome.cost_usd is not None]
        attempt.cost_usd = sum(costs) if costs else None

    def _read(self, outcome: Outcome) -> Json:
        text = well_formed(outcome.text)
        if self._parse == "envelope":
            return read_envelope(text)
        if outcome.is_cut:
            raise BadReply("The reply is longer than 8 MiB. Long results belong in a file.")
        if not text.strip():
            raise BadReply("The reply is empty.")
        return find_json(text, self.context.shape) if self._parse == "json" else text.removesuffix("\n")


def _correction(attempt: Attempt) -> str:
    """Each attempt is a new session, so it is told what the last one did wrong."""
    rejected = attempt.rejected
    if rejected is None:
        return ""
    text = (
        f"\n\nAn earlier attempt at this task failed; what it changed in the folder is still there.\n{rejected.error}"
    )
    if rejected.reply:
        # Quoted whole, its tags would make a second envelope for an agent that repeats its prompt.
        text += f"\nIts reply ended:\n{rejected.reply[-_LONGEST_ECHO:].replace(OPEN, '').replace(CLOSE, '')}"
    return text
