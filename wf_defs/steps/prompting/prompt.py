"""The `prompt` step, on a chat model."""

from functools import cached_property, partial
from typing import TYPE_CHECKING

from wf_defs.spec.functions import function_source
from wf_defs.spec.shapes import Shape
from wf_defs.spec.shapes.fields import schema_of_fields
from wf_defs.spec.steps import PromptStep
from wf_defs.spec.templates import render, render_text
from wf_defs.spec.templating.placeholder import Placeholder
from wf_defs.spec.templating.references import references, templates_in
from wf_defs.steps.base import Attempt, Scope, StepContext, StepRunner
from wf_defs.steps.prompting.attach import attached, file_tokens
from wf_defs.steps.prompting.envelope import envelope_instruction, read_envelope
from wf_defs.steps.prompting.model import Model
from wf_defs.steps.prompting.replies import find_json, find_text
from wf_resources.errors import BadReply
from wf_resources.providers.attachments import Attachments
from wf_resources.providers.base import Reply
from wf_resources.providers.messages import (
    Message,
    SharedStart,
    parts_of,
    transcript,
    turn,
)
from wf_resources.values import Json, digest, encode, estimate_tokens, text_or_json

if TYPE_CHECKING:
    from wf_defs.steps.prompting.neighbours import Neighbours
    from wf_defs.steps.prompting.tools.conversation import Conversations

_USUAL_TEXT_TOKENS = 200
_USUAL_STRING_TOKENS = 12
_HOW_TO_CHOOSE = 'Answer {"choice": N} with the number of the row, or with 0 if none fits.'


class _Choice(int):
    """The number of an offered row, until `finish` puts the row in its place."""


class PromptRunner(StepRunner[PromptStep]):
    """Asks a chat model. The task is the list of messages."""

    times_itself = True

    def __init__(self, step: PromptStep, context: StepContext) -> None:
        super().__init__(step, context)
        self._agent = self.services.config.agent(step.agent)
        self._provider = self.services.providers[self._agent.provider]
        self._shape = _shape_of_choice(step.choose.limit) if step.choose else context.shape
        self._parse = step.parse or ("json" if self._shape else "text")
        self._schema = self._shape.asked.schema if self._shape and self._parse == "json" else None
        attachments = None if step.attach is None else Attachments(context.artifacts)
        self._shared = SharedStart(is_repeated=step.for_each is not None) if self._provider.caches_when_told else None
        self._model = Model(
            self.services,
            self._agent,
            self._schema,
            step.timeout,
            (),
            attachments,
            self._shared,
            partial(file_tokens, context),
        )
        # What a tool gives may have changed since another run, so only the single turns are shared.
        self.shares_answers = not step.tools

    @property
    def concurrency(self) -> int:
        return int(self._provider.settings.concurrency)

    @property
    def is_deterministic(self) -> bool:
        return self.shares_answers and self._model.is_deterministic

    def prepare(self, scope: Scope) -> Json:
        step = self.step
        system = self._agent.system if step.system is None else render_text(step.system, scope)
        messages = [turn("system", system)] if system else []
        for example in step.written_examples:
            reply = render(example.reply, scope)
            messages.append(turn("user", render_text(example.prompt, scope)))
            messages.append(turn("assistant", text_or_json(reply)))
        for example_scope, answer in self.neighbours.examples(scope) if step.nearest and not step.choose else ():
            messages += [
                self._turn(render_text(step.prompt, example_scope), example_scope),
                turn("assistant", text_or_json(answer)),
            ]
        prompt = render_text(step.prompt, scope)
        if step.choose:
            lines = (f"{n}. {self.neighbours.line(row)}" for n, row in enumerate(self.neighbours.offered(scope), 1))
            prompt = "\n".join([prompt, "", *lines, "", _HOW_TO_CHOOSE])
        if self._parse == "envelope":
            prompt = f"{prompt}\n\n{envelope_instruction(self.context.shape)}"
        messages.append(self._turn(prompt, scope))
        if self._shared:
            self._shared.note(messages)
        return messages

    def question(self, task: Json) -> Json:
        question = self._model.question(task)
        return [question, self._tools_version] if self.step.tools else question

    async def run(self, task: Json, attempt: Attempt) -> Json:
        self.check_source(attempt.scope)
        if self.step.choose and not self.neighbours.offered(attempt.scope):
            attempt.reply = '{"choice": 0}'
            return _Choice(0)
        if self.step.tools:
            reply = await self._conversations.hold(task, attempt)
        else:
            messages = [*task, *self._model.correction(attempt.rejected)] if attempt.rejected else task
            attempt.prompt = transcript(messages)
            reply = await attempt.caller.ask(self._model, messages, answers=task)
        attempt.reply, attempt.invocation = reply.text, reply.invocation
        reply.check()
        return self.recall(reply.text, None)

    def recall(self, reply: str | None, output: Json) -> Json:
        if self.step.choose and self._shape:
            return _Choice(self._shape.conform(find_json(reply or "", self._shape))["choice"])
        if self._parse == "json":
            return find_json(reply or "", self.context.shape)
        text = find_text(reply or "")
        return read_envelope(text, self.context.shape) if self._parse == "envelope" else text

    def finish(self, output: Json, scope: Scope) -> Json:
        if not self.step.choose:
            return super().finish(output, scope)
        if not isinstance(output, _Choice):
            return self.neighbours.present(output, scope)
        if output > len(rows := self.neighbours.offered(scope)):
            raise BadReply(f"There is no row {output}. Choose from 1 to {len(rows)}, or 0 for none.")
        return rows[output - 1] if output else None

    @cached_property
    def neighbours(self) -> "Neighbours":
        from wf_defs.steps.prompting.neighbours import Neighbours

        return Neighbours(self.step, self.context)

    def simulate(self, task: Json, attempt: Attempt) -> Json:
        shape = self._shape
        output = shape.example() if shape else Placeholder()
        attempt.prompt, attempt.calls = transcript(task), 1
        attempt.input_tokens = estimate_tokens(attempt.prompt + (encode(self._schema).decode() if self._schema else ""))
        attempt.input_tokens += file_tokens(self.context, task)
        expected = _USUAL_TEXT_TOKENS
        if shape:
            free_texts = encode(shape.schema).count(b'"string"') - encode(shape.schema).count(b'"enum"')
            expected = estimate_tokens(encode(output).decode()) + _USUAL_STRING_TOKENS * max(free_texts, 0)
        attempt.output_tokens = min(expected, self._agent.max_tokens or expected)
        free = 0.0 if self._provider.reports_cost else None
        tier = {name: self._agent.params.get(name) for name in ("service_tier", "speed")}
        estimate = Reply("", attempt.input_tokens, attempt.output_tokens, free, billing=tier)
        attempt.cost_usd = self._model.pricing.cost(estimate, self.context.observer)
        if self.step.tools:
            self.context.observer.warn("The estimate is partial: it counts one turn, and each use of tools adds one.")
        # A batch asks only for the estimate, and gives no scope.
        is_choice = self.step.choose and attempt.scope
        return next(iter(self.neighbours.offered(attempt.scope)), Placeholder()) if is_choice else output

    def _turn(self, prompt: str, scope: Scope) -> Message:
        message = turn("user", prompt)
        if self.step.attach is not None and (files := attached(render(self.step.attach, scope), self.context)):
            # What all items share goes first, where a provider can cache it.
            text = parts_of(message)
            message["content"] = [*text, *files] if self._attaches_by_item else [*files, *text]
        return message

    @cached_property
    def _attaches_by_item(self) -> bool:
        names = {name for template in templates_in(self.step.attach) for name, *_ in references(template)}
        return not names.isdisjoint({"item", "index"})

    @cached_property
    def _tools_version(self) -> str:
        project, tools = self.services.project, self.step.tools
        return digest([[t, function_source(project, t)] if isinstance(t, str) else t.model_dump() for t in tools])

    @cached_property
    def _conversations(self) -> "Conversations":
        from wf_defs.steps.prompting.tools.conversation import Conversations

        return Conversations(self.step, self.context, self._model)


def _shape_of_choice(limit: int) -> Shape:
    return Shape(schema_of_fields({"choice": list(range(limit + 1))}))
