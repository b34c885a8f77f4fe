"""Does one task: attempt after attempt, each held to the step's shape and committed before it is used."""

import asyncio
import contextlib
import logging
import time
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from wf_defs.engine.calls.caller import AttemptCaller, TaskCalls, current
from wf_defs.engine.items.items import Items
from wf_defs.engine.items.tasks import TaskRef
from wf_defs.engine.steps.endings import Deferred, Misfit, Waiting
from wf_defs.engine.steps.reading import masking_warning
from wf_defs.spec.steps import PromptStep, RunStep
from wf_defs.spec.templates import evaluate, holds
from wf_defs.spec.templating.lazy import Layer
from wf_defs.spec.templating.placeholder import Placeholder
from wf_defs.spec.templating.references import Template, path_of, references
from wf_defs.steps.base import Attempt, Rejection, Scope, StepRunner
from wf_defs.steps.prompting.envelope import read_envelope
from wf_defs.steps.prompting.replies import find_json
from wf_resources.errors import (
    AttemptError,
    AttemptTimeout,
    BadReply,
    BudgetSpent,
    ItemError,
    StepError,
    TemplateError,
    WfError,
    cause_of,
)
from wf_resources.journal.outcomes import VOID, Outcome, State, packed, short
from wf_resources.journal.records import AttemptRecord
from wf_resources.secrets import Secrets
from wf_resources.values import Json, encode, is_within, shortened

_RECORDED_OUTPUT_BYTES = 64 * 1024
_KEPT = ("files", "file_marks", "steps", "failed_parts")
"""What an answer keeps of its attempt, besides the output."""
_log = logging.getLogger("wf")


@dataclass(slots=True)
class Task:
    items: Items
    ref: TaskRef
    runner: StepRunner[Any]
    scope: Scope
    calls: TaskCalls
    rejected: Rejection | None
    retries: int
    """Those that it has had before a stop."""
    folder: str | None
    """The name of its item's own workspace."""

    @property
    def key(self) -> str:
        """The same in every leg."""
        parts = self.items.setup.attempt_key, self.ref.question, self.ref.sample, self.calls.asker.place
        return ":".join(map(str, parts)).removesuffix(":")


doing: ContextVar[Task] = ContextVar("task")


def check_output(runner: StepRunner[Any], output: Json, scope: Scope) -> Json:
    """The output as its shape spells it. Raises Misfit."""
    step, shape = runner.step, runner.context.shape
    try:
        output = runner.finish(output, scope)
        output = shape.conform(output) if shape else output
    except BadReply as error:
        raise Misfit(str(error), "shape") from None
    if step.merge is True and not isinstance(output, dict):
        raise Misfit("`merge: true` needs an output with fields. Use `merge: NAME` for any other.", "shape")
    for number, expression in enumerate(step.expect, 1):
        names = Layer({"output": output}, scope)
        try:
            fault = (
                None
                if holds(expression, names)
                else f"and does not{_values_in(expression, names, runner.services.secrets)}."
            )
        except TemplateError as error:
            fault = f"which fails on it: {error}"
        if fault:
            raise Misfit(f"The output must satisfy `{expression}`, {fault}", f"expect_{number}", output)
    return output


async def do_task(task: Task) -> tuple[State, Json]:
    """How the task has ended, and its answer. Raises what stops the step."""
    rejected, retries, step, stop = task.rejected, task.retries, task.runner.step, task.items.stop
    doing.set(task)
    while True:
        number = task.ref.number + retries - task.retries
        attempt = Attempt(task.items.names.for_attempt(task.scope, number), task.key, number, rejected)
        attempt.caller = caller = AttemptCaller(task.calls, attempt)
        attempt.position, attempt.folder, began = task.calls.position, task.folder, time.time()
        attempt.may_undo = task.runner.acts and bool(task.items.setup.undone_by())
        attempt.question = task.ref.question
        current.set(caller.own)
        try:
            output = _masked(task, await _try(task, attempt))
        except asyncio.CancelledError as error:
            await _commit(task, attempt, caller, began, None, stop.reason or StepError("Canceled."), cut=error)
            raise
        except WfError as error:
            if isinstance(error, Deferred) or (isinstance(error, BudgetSpent) and not attempt.calls):
                raise  # Nothing was tried, so there is no attempt.
            will_retry = isinstance(error, AttemptError) and retries < step.retries
            if retries and not will_retry:
                error.args = (f"{error} (after {retries + 1} attempts)",)
            state, answer = await _commit(task, attempt, caller, began, None, error, retry=(retries + 1) * will_retry)
            if state != State.OPEN:
                if isinstance(error, BadReply):
                    await caller.reject_final_replies()
                return state, answer
            if not will_retry:
                raise
            if reason := stop.reason:
                raise reason from None
            # The correction quotes the reply, so it must not pass on a secret that the reply held.
            rejected, retries = Rejection(*task.calls.step.secrets.mask([attempt.reply, str(error)])), retries + 1
        else:
            _, answer = await _commit(task, attempt, caller, began, output, None)
            return State.SUCCEEDED, {**answer, "output": output}


async def _try(task: Task, attempt: Attempt) -> Json:
    runner = task.runner
    timeout = None if runner.times_itself else runner.step.timeout
    try:
        work = runner.prepare(attempt.scope)
        if _simulates(runner):
            return runner.simulate(work, attempt)
        with task.items.run.own_changes.acting(attempt.position.place) if runner.acts else contextlib.nullcontext():
            output = await (runner.run(work, attempt) if timeout is None else _within(timeout, runner, work, attempt))
        if attempt.touched:
            marks = task.items.setup.file_marks
            attempt.file_marks = await asyncio.to_thread(marks.of, attempt.touched, task.calls.asker.place)
        if task.items.names.simulated or isinstance(output, Placeholder):
            return output
        return check_output(runner, _parsed(runner, output), attempt.scope)
    except WfError:
        raise
    except Exception as error:
        _log.debug("Step %s met an unforeseen error", runner.context.key, exc_info=True)
        raise ItemError(cause_of(error)) from error


def _simulates(runner: StepRunner[Any]) -> bool:
    return runner.context.preview and not runner.runs_in_preview


def _parsed(runner: StepRunner[Any], output: Json) -> Json:
    """Applies `parse` to the text of a step whose runner has no reply to read."""
    if not isinstance(output, str) or isinstance(runner.step, PromptStep | RunStep):
        return output
    shape = runner.context.shape
    needs_json = shape and shape.schema.get("type") in ("object", "array")
    match runner.step.parse or ("json" if needs_json else "text"):
        case "json":
            return find_json(output, shape)
        case "envelope":
            return read_envelope(output)
    return output


def _masked(task: Task, output: Json) -> Json:
    masked = task.calls.step.secrets.mask(output)
    if masked is not output and task.runner.step.kind == "read":
        task.calls.step.progress.warn(masking_warning(task.calls.step.secrets.names_in(output)))
    return masked


async def _commit(
    task: Task,
    attempt: Attempt,
    caller: AttemptCaller,
    began: float,
    output: Json,
    error: WfError | None,
    *,
    retry: int = 0,
    cut: BaseException | None = None,
) -> tuple[State, Json]:
    step, (item, row_id, inner_items, place), asker = task.calls.step, task.calls.position, task.calls.asker
    items, answer, state = task.items, dict[str, Json](reply=attempt.reply), State.SUCCEEDED
    if isinstance(error, Waiting):
        state = State.WAITING
        answer.update(output=None, waiting=str(error))
    elif error:
        # An attempt that was stopped from outside says nothing about its task.
        state = State.FAILED if isinstance(error, ItemError) and not (retry or cut) else State.OPEN
        answer.update(output=getattr(error, "output", None), error=str(error), will_retry=retry)
        if isinstance(error, BadReply):
            answer["check"] = getattr(error, "check", "shape")
    elif item is None and not (
        attempt.calls or task.runner.shares_answers or is_within(output, _RECORDED_OUTPUT_BYTES)
    ):
        answer = {"output_in_artifact": True}
    elif output != attempt.reply:
        answer["output"] = output
    answer.update({name: part for name in _KEPT if (part := getattr(attempt, name))})
    changed = (attempt.file_marks or {}).get("changed", ())
    for later, shared in items.setup.undone_by(changed, on_target=attempt.may_undo):
        items.run.storage.journal.outcomes.void(step.run_id, later.key, packed(place)[:shared])
    outcome = Outcome(
        items.setup.step_id,
        packed(place),
        item,
        inner_items,
        items.run.record.leg,
        int(state),
        VOID if state == State.OPEN and not retry else short(task.ref.question),
        number=attempt.number,
        checks=items.checks(task.scope) if state == State.FAILED else None,
    )
    if attempt.own is not None:
        answer["own"] = attempt.own
    if not items.setup.is_recorded:
        answer = step.secrets.mask({name: part for name, part in answer.items() if part or name in ("output", "own")})
        if items.setup.inner and state == State.OPEN:
            items.outcomes.note_steps(attempt.steps)  # Its inner steps are counted as far as it came.
        if items.setup.node.is_listed:
            step.recorder.note(outcome._replace(is_given=1, answer=encode(answer).decode()))
        return state, answer
    has_item = task.runner.step.for_each is not None
    context = {"item": task.scope["item"], "index": task.scope["index"]} if has_item else {}
    detail = {"prompt": attempt.prompt, "context": context, "invocation": attempt.invocation}
    if attempt.resent_for:
        detail["resent_for"] = attempt.resent_for
    if caller.provider:
        detail["provider"] = caller.provider
    answer, detail = step.secrets.mask([answer, detail])
    source = caller.source
    paid = source or attempt
    is_reusable = task.runner.shares_answers and not (error or source or _simulates(task.runner))
    record = AttemptRecord(
        step.run_id,
        step.key,
        item,
        attempt.number,
        began,
        duration_s=time.time() - began,
        question=(caller.question or task.ref.question) if is_reusable else None,
        sample=asker.sample,
        source=source.id if source else None,
        failure=("BadReply" if isinstance(error, BadReply) else type(error).__name__) if error else None,
        calls=attempt.calls,
        input_tokens=paid.input_tokens,
        output_tokens=paid.output_tokens,
        cost_usd=paid.cost_usd,
        answer=encode(answer).decode(),
        detail=encode(detail).decode(),
        cached_tokens=attempt.cached_tokens,
        resent=caller.own.times_resent,
        row_id=row_id,
        inner_items=inner_items,
        place=asker.place or None,
        model=attempt.model,
    )
    step.progress.count(record.usage)
    caller.own.settle(attempt.calls, attempt.input_tokens + attempt.output_tokens, attempt.cost_usd, cut or error)
    await step.recorder.commit(record, outcome)
    return state, answer


def _values_in(expression: str, scope: Scope, secrets: Secrets) -> str:
    """What the names in an expression stand for, as the end of a sentence."""
    named = []
    for reference in sorted(references(Template((), expression, True))):
        path = path_of(reference)
        try:
            # Once it is cut short, a secret is no longer known for one.
            named.append(f"{path} is {shortened(secrets.mask(evaluate(path, scope)), 80, quoted=True)}")
        except TemplateError:
            continue
    return f": {', '.join(named)}" if named else ""


async def _within(timeout: float, runner: StepRunner[Any], work: Json, attempt: Attempt) -> Json:
    try:
        async with asyncio.timeout(timeout):
            return await runner.run(work, attempt)
    except TimeoutError:
        raise AttemptTimeout(f"Timed out after {timeout:g} s. Raise the step's `timeout` if it needs longer.") from None
