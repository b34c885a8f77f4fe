"""Learns which quirks one model has, from what it refuses and what it ignores."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from wf_resources.providers.base import JSON_REQUEST, Reply, Request
from wf_resources.providers.hosted.faults import Fault, Kind
from wf_resources.providers.hosted.quirks import JSON_OBJECT, SCHEMA_IN_PROMPT, Quirk, named_in
from wf_resources.providers.hosted.schemas import keeps_to
from wf_resources.providers.hosted.wires import Body, Wire
from wf_resources.providers.messages import text_of
from wf_resources.values import digest

Quirks = tuple[Quirk, ...]

_MISFITS_OF_IGNORING = 3
_FITS_OF_KEEPING = 20


@dataclass
class _Form:
    """Requests that differ only in their messages. Once one is accepted, a refusal can only be of the messages."""

    accepted: Quirks | None = None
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

    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self._learnt = wire.known_quirks
        self._forms: dict[str, _Form] = {}
        self._fits = self._misfits = 0

    async def ask(self, request: Request, send: Callable[[Body], Awaitable[Reply]]) -> tuple[Reply, Quirks]:
        """The reply, and the quirks that it took. Raises the Fault that no quirk gets around."""
        form = self._form(request)
        quirks = self._needed(request, self._learnt) if form.accepted is None else form.accepted
        is_last_try = form.accepted is not None
        unexplained = None
        causes: dict[Quirk, Fault] = {}
        while True:
            is_ignored = request.schema is not None and self._ignores_schemas and JSON_OBJECT not in quirks
            used = (*quirks, SCHEMA_IN_PROMPT) if is_ignored else quirks
            try:
                with form.trial():
                    reply = await send(self.wire.encode(request, used))
                break
            except Fault as fault:
                if fault.kind not in (Kind.REJECTED, Kind.SETTING):
                    raise
                untried = self.wire.untried(request, used)
                if not (remedy := named_in(fault, untried)):
                    _raise_dead_end(fault, causes)
                    unexplained = unexplained or fault
                    remedy = await _guess(fault, untried, form)
                if form.accepted is None:
                    if not remedy:
                        raise unexplained or fault from None
                    quirks, causes[remedy] = (*quirks, remedy), fault
                elif is_last_try or set(form.accepted) <= set(quirks):
                    raise replace(unexplained or fault, kind=Kind.REJECTED) from None
                else:
                    quirks, is_last_try = form.accepted, True
        if form.accepted is None:
            form.accepted = quirks
            self._learnt += tuple(quirk for quirk in quirks if not (quirk.is_of_shape or quirk in self._learnt))
        if not is_ignored and JSON_OBJECT not in quirks and not self.wire.spares_tools(request):
            self._note_fit(request, reply)
        return reply, used

    @property
    def _ignores_schemas(self) -> bool:
        return self._misfits >= _MISFITS_OF_IGNORING and self._misfits > self._fits

    def _note_fit(self, request: Request, reply: Reply) -> None:
        if request.schema is None or self._fits >= _FITS_OF_KEEPING or reply.flaw or reply.tool_calls:
            return
        # A correction states the schema, so its reply says nothing of the server.
        if JSON_REQUEST not in text_of(request.messages[-1]):
            fits = keeps_to(request.schema, reply.text)
            self._fits, self._misfits = self._fits + fits, self._misfits + (not fits)

    def _form(self, request: Request) -> _Form:
        first, last = request.messages[0], request.messages[-1]
        kinds = first["role"] == "system", last["role"] == "tool", self.wire.has_foreign_calls(request)
        turns = request.tools and (self.wire.spares_tools(request), self.wire.has_plain_turns(request))
        settings = request.temperature, request.max_tokens, request.effort, request.params
        key = digest([request.schema, request.tools, settings, kinds, turns, request.shared_start is None])
        return self._forms.get(key) or self._forms.setdefault(key, _Form())

    def _needed(self, request: Request, quirks: Quirks) -> Quirks:
        """Those that change the request."""
        encode = self.wire.encode
        return tuple(quirk for quirk in quirks if encode(request, (quirk,)) != encode(request))


def _raise_dead_end(fault: Fault, causes: dict[Quirk, Fault]) -> None:
    """The user must hear of what they asked for, not of what wf sent in its place."""
    for quirk, cause in causes.items():
        if quirk.dead_end and re.search(quirk.dead_end[0], f"{fault.param} {fault.message}", re.IGNORECASE):
            raise replace(cause, kind=quirk.dead_end[1]) from None


async def _guess(fault: Fault, quirks: list[Quirk], form: _Form) -> Quirk | None:
    likely = next((quirk for quirk in quirks if quirk.is_of_shape), None)
    if not likely or fault.param or fault.kind is Kind.SETTING:
        return None
    # The requests under way will show whether the form is at fault, or only this prompt.
    for trial in list(form.trials):
        if form.accepted is None:
            await trial.wait()
    return likely
