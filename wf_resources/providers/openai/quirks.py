"""What some servers and models refuse, and what to send them instead."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from wf_resources.providers.base import Reply, Request, json_instruction
from wf_resources.providers.openai.faults import Fault, Kind
from wf_resources.providers.openai.schemas import as_object, response_format
from wf_resources.values import Json, encode

Body: TypeAlias = dict[str, Json]


@dataclass(frozen=True)
class Quirk:
    name: str
    named_by: str
    """A pattern for the refused parameter, as the error's `param` or message gives it."""
    applies: Callable[[Body, Request], bool]
    instead: Callable[[Body, Request], Body]
    warning: str | None = None
    is_likely: bool = False
    """Worth a try when the error names no parameter."""


def _without(body: Body, name: str) -> Body:
    return {key: value for key, value in body.items() if key != name}


def _asks_for(form: str) -> Callable[[Body, Request], bool]:
    return lambda body, request: (
        "response_format" not in request.params and body.get("response_format", {}).get("type") == form
    )


def _with_schema_in_prompt(body: Body, request: Request) -> Body:
    *earlier, last = body["messages"]
    content = f"{last['content']}\n\n{json_instruction(as_object(request.schema or {}))}"
    return {**body, "messages": [*earlier, {**last, "content": content}], "response_format": {"type": "json_object"}}


def _with_system_text_in_prompt(body: Body, _: Request) -> Body:
    system, first, *later = body["messages"]
    return {**body, "messages": [{**first, "content": f"{system['content']}\n\n{first['content']}"}, *later]}


def _renaming(old: str, new: str) -> Quirk:
    return Quirk(new, old, lambda body, _: old in body, lambda body, _: {**_without(body, old), new: body[old]})


_FORMAT = r"response.?format|schema|json.(object|mode)|structured.output|grammar"
QUIRKS = (
    # DeepSeek, older OpenAI models and older vLLM have JSON mode, but take no schema.
    Quirk("json_object", _FORMAT, _asks_for("json_schema"), _with_schema_in_prompt, is_likely=True),
    # Some have no JSON mode either.
    Quirk(
        "no response_format",
        _FORMAT,
        _asks_for("json_object"),
        lambda body, _: _without(body, "response_format"),
        is_likely=True,
    ),
    # OpenAI's reasoning models know only the new name, and many other servers only the old.
    _renaming("max_tokens", "max_completion_tokens"),
    _renaming("max_completion_tokens", "max_tokens"),
    # Reasoning models sample at a temperature of their own.
    Quirk(
        "no temperature",
        "temperature",
        lambda body, _: "temperature" in body,
        lambda body, _: _without(body, "temperature"),
        warning="refuses the temperature, so it answers at its own. Remove the agent's temperature.",
    ),
    # Gemma's chat template has no such role.
    Quirk(
        "no system role",
        r"messages\[0\]\.role|system.(role|message|prompt)|developer instruction",
        lambda body, _: body["messages"][0]["role"] == "system" and len(body["messages"]) > 1,
        _with_system_text_in_prompt,
    ),
)


@dataclass
class _Form:
    """Requests that differ only in their messages. Once one is accepted, a refusal can only be of the messages."""

    request: Request
    """Kept so that its schema, which is known by `id`, stays alive."""
    response_format: Json
    accepted: tuple[Quirk, ...] | None = None
    trials: set[asyncio.Event] = field(default_factory=set)

    @contextmanager
    def trial(self) -> Iterator[None]:
        self.trials.add(over := asyncio.Event())
        try:
            yield
        finally:
            self.trials.remove(over)
            over.set()


class Dialect:
    """Puts requests the way one model takes them. It learns only from a request that then succeeds."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._learnt: tuple[Quirk, ...] = ()
        self._forms: dict[object, _Form] = {}

    async def ask(self, request: Request, send: Callable[[Body], Awaitable[Reply]]) -> tuple[Reply, tuple[Quirk, ...]]:
        """The reply, and the quirks that it took. Raises the Fault that no quirk gets around."""
        form = self._form(request)
        quirks = self._learnt if form.accepted is None else form.accepted
        is_last_try = form.accepted is not None
        unexplained = None
        while True:
            body, quirks = self._body(request, form, quirks)
            try:
                with form.trial():
                    reply = await send(body)
                break
            except Fault as fault:
                if fault.kind not in (Kind.REJECTED, Kind.SETTING):
                    raise
                untried = [quirk for quirk in QUIRKS if quirk not in quirks and quirk.applies(body, request)]
                if not (remedy := _named_in(fault, untried)):
                    unexplained = unexplained or fault
                    remedy = await _guess(fault, untried, form)
                if form.accepted is None:
                    if not remedy:
                        raise unexplained or fault from None
                    quirks = (*quirks, remedy)
                elif is_last_try or set(form.accepted) <= set(quirks):
                    raise replace(unexplained or fault, kind=Kind.REJECTED) from None
                else:
                    quirks, is_last_try = form.accepted, True
        if form.accepted is None:
            form.accepted = quirks
            self._learnt += tuple(quirk for quirk in quirks if quirk not in self._learnt)
        return reply, quirks

    def _form(self, request: Request) -> _Form:
        has_system = request.messages[0]["role"] == "system"
        key = (id(request.schema), request.temperature, request.max_tokens, encode(request.params), has_system)
        if key not in self._forms:
            self._forms[key] = _Form(request, None if request.schema is None else response_format(request.schema))
        return self._forms[key]

    def _body(self, request: Request, form: _Form, quirks: tuple[Quirk, ...]) -> tuple[Body, tuple[Quirk, ...]]:
        """The body, and those of the quirks that changed it."""
        parts = {
            "model": self._model or None,
            "messages": request.messages,
            "response_format": form.response_format,
            "temperature": request.temperature,
            "max_tokens": None if "max_completion_tokens" in request.params else request.max_tokens,
        }
        body = {name: part for name, part in parts.items() if part is not None} | dict(request.params)
        applied = []
        for quirk in quirks:
            if quirk.applies(body, request):
                body = quirk.instead(body, request)
                applied.append(quirk)
        return body, tuple(applied)


def _named_in(fault: Fault, quirks: list[Quirk]) -> Quirk | None:
    for said in (fault.param, fault.message):
        for quirk in quirks:
            if re.search(quirk.named_by, said, re.IGNORECASE):
                return quirk
    return None


async def _guess(fault: Fault, quirks: list[Quirk], form: _Form) -> Quirk | None:
    likely = next((quirk for quirk in quirks if quirk.is_likely), None)
    if not likely or fault.param or fault.kind is Kind.SETTING:
        return None
    # The requests under way will show whether the form is at fault, or only this prompt.
    for trial in list(form.trials):
        if form.accepted is None:
            await trial.wait()
    return likely
