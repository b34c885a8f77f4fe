"""Prices and records what an agent's command does for one attempt, while it works and when it has ended."""

import math
from typing import Any

from wf_defs.steps.base import Attempt, StepContext
from wf_resources.agents.activity import Call, Execution
from wf_resources.agents.base import AgentProvider
from wf_resources.providers.base import TOKEN_COUNTS, Price, Reply
from wf_resources.providers.prices import Pricing
from wf_resources.values import Json, text_or_json, well_formed
from wf_resources.workspace.process import Process

_LONGEST_TEXT = 16_000
_SHORT_REQUEST = 100_000
"""Vendors charge more for each token of a request that is much longer."""


class AttemptBooks:
    """Of one provider. `price` is the agent's own."""

    def __init__(
        self,
        attempt: Attempt,
        context: StepContext,
        provider: AgentProvider[Any],
        model: str | None,
        price: Price | None,
    ) -> None:
        self._attempt, self._context, self._provider = attempt, context, provider
        attempt.model = provider.model_name(model)
        self._pricing = provider.pricing_for(model, price)
        self._has_price = bool(price or provider.settings.price) and self._pricing.is_known
        self._noted: list[Reply] = []

    async def note(self, call: Call) -> None:
        if used := call.used:
            used.cost_usd = self._pricing_of(call.name).cost(used)
            self._noted.append(used)
            if used.cost_usd is None and self._provider.reports_cost:
                self._context.observer.warn(
                    f'Model "{call.name}" has no known price, so its cost counts only if its command ends by itself. '
                    "Give the agent a `price` in wf.yaml."
                )
            await self._attempt.caller.note("model", call.name, None, None, call.began, used)
        else:
            reply = {"error" if call.has_failed else "text": self._cut(call.text or "It failed." * call.has_failed)}
            request = {"arguments": self._cut(call.arguments)}
            await self._attempt.caller.note("tool", call.name, request, reply, call.began, None)

    def check(self) -> None:
        self._attempt.caller.check_budget()

    def settle(self, execution: Execution, process: Process) -> None:
        """The attempt itself is charged what the command's own totals have beyond the calls that were noted."""
        attempt, noted, self._noted = self._attempt, self._noted, []
        before, attempt.invocation = attempt.invocation, process.record()
        if before:
            attempt.invocation["earlier"] = [*before.pop("earlier", ()), before]
        attempt.reply = well_formed(execution.text)
        attempt.calls = int(attempt.calls or not process.failed_to_start)
        rest = {
            name: max(getattr(execution, name) - sum(getattr(each, name) for each in noted), 0) for name in TOKEN_COUNTS
        }
        attempt.input_tokens += rest["input_tokens"]
        attempt.output_tokens += rest["output_tokens"]
        attempt.cached_tokens += rest["cached_tokens"]
        priced = [each.cost_usd for each in noted if each.cost_usd is not None]
        if execution.cost_usd is not None and not self._has_price and (execution.cost_usd or not priced):
            attempt.cost_usd = (attempt.cost_usd or 0) + execution.cost_usd - sum(priced)
        elif (cost := self._cost_of_sum(rest)) is not None or priced:
            attempt.cost_usd = (attempt.cost_usd or 0) + (cost or 0)

    def _cost_of_sum(self, tokens: dict[str, int]) -> float | None:
        """These are the tokens of an unknown number of requests, so they must not be priced as one long one."""
        parts = max(math.ceil(tokens["input_tokens"] / _SHORT_REQUEST), 1)
        share = Reply("")
        for name, count in tokens.items():
            setattr(share, name, round(count / parts))
        cost = self._pricing.cost(share, self._context.observer)
        return cost and cost * parts

    def _pricing_of(self, model: str) -> Pricing:
        """The command names the model in full, and may use others beside the one that it was given."""
        named = Pricing(self._provider.settings.model_copy(update={"price": None}), model, None)
        return named if not self._has_price and named.is_known else self._pricing

    def _cut(self, value: Json) -> Json:
        """Once it is cut short, a secret is no longer known for one."""
        value = self._context.services.secrets.mask(value)
        text, half = well_formed(text_or_json(value)), _LONGEST_TEXT // 2
        return (
            value if len(text) <= _LONGEST_TEXT else f"{text[:half]}\n[... the middle is left out ...]\n{text[-half:]}"
        )
