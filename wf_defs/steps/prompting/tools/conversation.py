"""The turns of a model that has tools. Each attempt begins at the start, and is given the turns that are on record."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from wf_defs.spec.steps import PromptStep
from wf_defs.steps.base import Attempt, Rejection, StepContext
from wf_defs.steps.prompting.asking import asking
from wf_defs.steps.prompting.model import Model
from wf_defs.steps.prompting.replies import without_thinking
from wf_defs.steps.prompting.tools.toolbox import Toolbox
from wf_resources.errors import BadReply, ItemError
from wf_resources.providers.base import Reply
from wf_resources.providers.messages import Message, Tool, transcript
from wf_resources.values import Json

# How each family of models writes a call. A server is meant to parse these.
_CALL_MARKS = (
    r"<tool_call>|<tool_use>|<function[=_ ]|<invoke |\[TOOL_(?:CALLS|REQUEST)\]|<\|python_tag\|>|to=functions\."
    r"|<[|｜]tool[_▁]?call|```tool_(?:code|call)|functools\["
)
_AS_TEXT = (
    "The model wrote a tool call as text, so no tool was run. Have the server parse this model's calls "
    "(vLLM: --enable-auto-tool-choice and --tool-call-parser; llama.cpp: --jinja), or use another model."
)

_ATTEMPT_THAT_CORRECTS_A_FLAW = 3


class Conversations:
    """Those of one step."""

    def __init__(self, step: PromptStep, context: StepContext, model: Model) -> None:
        self._step, self._context, self._mask = step, context, context.services.secrets.mask
        self._toolbox = Toolbox(step, context)
        self._bare_model = model
        self._model: Model | None = None
        self._rejections: dict[str, list[Rejection]] = {}
        """For each task that had a bad answer, all of them in order."""

    async def hold(self, task: list[Message], attempt: Attempt) -> Reply:
        """The first answer that is not known to be bad."""
        if self._model is None:
            tools = await self._toolbox.open()
            self._model = self._model or replace(self._bare_model, tools=tools)
        rejections = self._rejections.pop(attempt.key, [])
        if attempt.rejected and attempt.rejected.reply:
            rejections.append(attempt.rejected)
        # The journal has the rest of the conversation in its turns.
        messages, corrected, attempt.prompt = list(task), 0, transcript(task)
        try:
            with asking(self._context, attempt, self._step.agent):
                while True:
                    reply = await self._until_answer(self._model, messages, attempt)
                    if corrected == len(rejections) or rejections[corrected].reply != self._mask(reply.text):
                        break
                    # A resume cannot find the turns that follow a flawed reply, so chance gets another try first.
                    if reply.flaw and attempt.number < _ATTEMPT_THAT_CORRECTS_A_FLAW:
                        break
                    messages += self._model.correction(rejections[corrected])
                    corrected += 1
            del rejections[corrected:]
        finally:
            if rejections:
                self._rejections[attempt.key] = rejections
        if reply.flaw or not reply.text:
            await attempt.caller.reject([reply])
        return reply

    async def _until_answer(self, model: Model, messages: list[Message], attempt: Attempt) -> Reply:
        for number in range(1, self._step.max_turns + 1):
            reply = await attempt.caller.ask(model, messages[:])
            if not (reply.flaw or reply.tool_calls) and is_call_as_text(reply.text, model.tools):
                # It gets no correction, which would urge the model to answer without the tool.
                await attempt.caller.reject([reply])
                raise BadReply(_AS_TEXT)
            if reply.flaw or not reply.tool_calls:
                return reply
            said: Message = {"role": "assistant", "content": reply.text, "tool_calls": reply.tool_calls}
            # Masked as the journal masks it, so that a resume asks the very same.
            messages.append(self._mask({**said, "native": reply.native} if reply.native else said))
            if number < self._step.max_turns:
                messages += await self._results(reply, len(messages), attempt)
        raise ItemError(
            f"The model still calls tools after {self._step.max_turns} turns. "
            "Raise `max_turns`, or tell it more plainly when to answer."
        )

    async def _results(self, reply: Reply, turn: int, attempt: Attempt) -> list[Message]:
        calls, uses = self._mask(reply.tool_calls), []
        for index, call in enumerate(calls):
            request: dict[str, Json] = {**self._toolbox.request(call), "turn": turn}
            if repeat := sum(
                (each["name"], each["arguments"]) == (call["name"], call["arguments"]) for each in calls[:index]
            ):
                request["repeat"] = repeat
            uses.append(attempt.caller.use(call["name"], request, partial(self._toolbox.result, call)))
        # One failure must not cut off the others: they would run a second time.
        results = await asyncio.gather(*uses, return_exceptions=True)
        messages: list[Message] = []
        for call, result in zip(calls, results, strict=True):
            if isinstance(result, BaseException):
                raise result
            message: Message = {"role": "tool", "tool_call_id": call["id"], "content": result.get("text", "")}
            if result.get("error"):
                message["content"], message["is_error"] = f"Error: {result['error']}", True
            messages.append(message)
        return messages


def is_call_as_text(reply: str, tools: Sequence[Tool]) -> bool:
    try:
        text = without_thinking(reply).strip()
    except BadReply:
        return False
    name = f"(?:{'|'.join(re.escape(tool['name']) for tool in tools)})"
    marked = rf"(?:{_CALL_MARKS})(?s:.{{0,200}}?)\b{name}\b|<tool_call>\s*+[{{<]"
    as_json = rf'"name"\s*+:\s*+"{name}"\s*+,\s*+"(?:arguments|parameters|args|input)"\s*+:'
    as_python = rf"\A\[?{name}\((?s:.*)\)\]?\Z"
    return bool(re.search(f"{marked}|{as_json}|{as_python}", text))
