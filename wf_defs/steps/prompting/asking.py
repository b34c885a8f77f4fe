"""Serves `wf_defs.ask`: a call from a project's function, made by the attempt that called the function."""

import asyncio
import contextlib
from collections.abc import Iterator
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass, field

from wf_defs.spec.shapes import Shape, schema_problem
from wf_defs.spec.shapes.fields import FieldsError, schema_of_fields
from wf_defs.spec.shapes.quotes import has_quotes
from wf_defs.spec.templating.data import choices
from wf_defs.steps.base import Attempt, Rejection, StepContext
from wf_defs.steps.prompting.model import Model
from wf_defs.steps.prompting.replies import find_json, find_text
from wf_resources.errors import BadReply, StepError, UsageError
from wf_resources.providers.base import Reply
from wf_resources.providers.messages import Message, turn
from wf_resources.values import Json, digest

_TRIES = 3
_current: ContextVar["_Asker"] = ContextVar("asker")


@contextlib.contextmanager
def asking(context: StepContext, attempt: Attempt, agent: str | None) -> Iterator[None]:
    """Lets the functions that are called inside ask, by default of this agent. Enter it on the run's loop."""
    asker = _Asker(context, attempt, agent, asyncio.get_running_loop())
    token = _current.set(asker)
    try:
        yield
    finally:
        _current.reset(token)
        asker.is_over = True
        for call in list(asker.calls):
            call.cancel()


def submit(prompt: str, agent: str | None, system: str | None, fields: Json, schema: Json) -> Future[Json]:
    if (asker := _current.get(None)) is None:
        raise UsageError(
            "`ask` works only inside a `python` step or a tool. To ask several things at once, gather `ask_async`, "
            "or start each of your own threads with `contextvars.copy_context().run`."
        )
    if not isinstance(prompt, str) or not prompt.strip() or not isinstance(system, str | None):
        raise UsageError("`ask` needs a prompt that is text and not empty. `system` is text too.")
    return asker.submit(prompt, agent, system, _schema(fields, schema))


@dataclass
class _Asker:
    context: StepContext
    attempt: Attempt
    agent: str | None
    loop: asyncio.AbstractEventLoop
    calls: set[Future[Json]] = field(default_factory=set)
    is_over: bool = False

    def submit(self, prompt: str, name: str | None, system: str | None, schema: Json) -> Future[Json]:
        services = self.context.services
        config = services.config
        name = name or self.agent or next(iter(config.providers))
        if name not in (known := [*config.agents, *config.providers]):
            raise UsageError(f'`ask`: there is no agent "{name}".{choices(name, known, "The agents are")}')
        if services.is_agent(name):
            raise UsageError(f'`ask` needs a chat model, and "{name}" is an agent command. Name another as `agent`.')
        if self.is_over:
            raise StepError("`ask` was called after its step had ended.")
        agent = config.agent(name)
        model, shape = services.keep(
            ("ask", name, digest(schema)),
            lambda: (Model(services, agent, schema, None), None if schema is None else Shape(schema)),
        )
        system = agent.system if system is None else system
        messages = [*([turn("system", system)] if system else []), turn("user", prompt)]
        call = asyncio.run_coroutine_threadsafe(self._answer(model, shape, messages), self.loop)
        self.calls.add(call)
        call.add_done_callback(self.calls.discard)
        return call

    async def _answer(self, model: Model, shape: Shape | None, task: list[Message]) -> Json:
        caller, mask = self.attempt.caller, self.context.services.secrets.mask
        messages = task
        replies: list[Reply] = []
        while True:
            replies.append(reply := await caller.ask(model, messages))
            # As a resume would be given it.
            text = mask(reply.text)
            try:
                reply.check()
                return shape.conform(find_json(text, shape)) if shape else find_text(text)
            except BadReply as error:
                if len(replies) == _TRIES:
                    await caller.reject(replies)
                    raise BadReply(f"{error} (after {_TRIES} tries)") from None
                if correction := model.correction(Rejection(text, str(error))):
                    messages = [*messages, *correction]
                else:
                    await caller.reject([reply])


def _schema(fields: Json, schema: Json) -> Json:
    if fields is not None and schema is not None:
        raise UsageError("`ask` takes `fields` or `schema`, not both.")
    if schema is not None and (problem := schema_problem(schema)):
        raise UsageError(f"`ask` has a bad schema. {problem}")
    try:
        schema = schema if fields is None else schema_of_fields(fields)
    except FieldsError as error:
        raise UsageError(f"`ask`: {error.message}") from None
    if has_quotes(schema):
        raise UsageError("`ask` has no text to quote. Ask for a string, and give the step a field of the type quote.")
    return schema
