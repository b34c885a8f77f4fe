"""The steps that steer a run: `repeat`, `call` and `approve`. Each of their decisions is recorded like an attempt."""

from wf_defs.engine.plans.plan import Block, Node, Section
from wf_defs.engine.steps.scope import Names
from wf_defs.spec.inputs import resolve_inputs
from wf_defs.spec.steps import ApproveStep, CallStep, RepeatStep, Step
from wf_defs.spec.templates import holds, render, render_text
from wf_defs.steps.base import Attempt, Scope, StepContext, StepRunner
from wf_resources.errors import ItemError, StepError, TemplateError, UsageError
from wf_resources.values import Json


def section_output(section: Section, names: Names) -> Json:
    """A pipeline's `output`, or else its last step's."""
    if not section.round and "output" in section.pipeline.model_fields_set:
        return render(section.pipeline.output, names.scope)
    return names.scope["input"]


class ControlRunner(StepRunner[Step]):
    runs_in_preview = True
    streams = True

    def __init__(self, step: Step, context: StepContext, node: Node, names: Names) -> None:
        super().__init__(step, context)
        self._flow, self._records, self._node, self._names = names.flow, names.flow.steps, node, names

    def prepare(self, scope: Scope) -> Json:
        step, block = self._node.step, self._node.block
        if isinstance(step, ApproveStep):
            return {"prompt": render_text(step.approve, scope), "output": self._answer()}
        if block and self._node.role == "end":
            if step.retries:
                self.context.observer.warn(f"A `{step.kind}` is not tried again. Give `retries` to the steps in it.")
            return {"output": self._outcome(block)}
        if isinstance(step, RepeatStep) and self._node.role == "until":
            return {"prompt": f"until: {step.repeat.until}", "output": self._is_done(step, scope)}
        if block and isinstance(step, CallStep):
            return {"output": self._arguments(step, block.sections[0], scope)}
        return {"output": None}

    async def run(self, task: Json, attempt: Attempt) -> Json:
        attempt.prompt, output = task.get("prompt"), task["output"]
        if isinstance(self._node.step, ApproveStep) and not output["approved"]:
            raise ItemError(f"Rejected: {output['note']}" if output["note"] else "Rejected.")
        return output

    def _answer(self) -> Json:
        if self.context.preview:
            return {"approved": True, "note": ""}
        # With no answer the step is started only to report why its question cannot be asked.
        if (answer := self._flow.kept_record(self._node).answer) is None:
            self._names.scope["input"]
            raise StepError("Nobody has answered.")
        return answer

    def _arguments(self, step: CallStep, called: Section, scope: Scope) -> Json:
        arguments = render(step.arguments, scope)
        try:
            return resolve_inputs(called.pipeline, arguments)
        except UsageError as error:
            if self._names.simulated:
                return {name: arguments.get(name, known.default) for name, known in called.pipeline.inputs.items()}
            raise StepError(str(error)) from error

    def _is_done(self, step: RepeatStep, scope: Scope) -> bool:
        try:
            is_done = holds(step.repeat.until, scope)
        except TemplateError:
            if not self._names.simulated:
                raise
        if self._names.simulated:
            self.context.observer.warn(f"The estimate is for one round of up to {step.repeat.max}.")
            return True
        return is_done

    def _timed_out(self, node: Node) -> bool:
        limit = self._flow.time_limit(node)
        return limit is not None and self._records.record(node).error == limit[1]

    def _outcome(self, block: Block) -> Json:
        if error := self._records.record(block.start).error:
            raise StepError(error)
        section = self._records.last_round(block.sections)
        where = f" in round {section.round}" if section.round else ""
        nodes = [*section.nodes.values(), *filter(None, [section.until])]
        for node in nodes:
            if self._records.status(node) == "failed" and (not self._flow.goes_on_after(node) or self._timed_out(node)):
                what = f'Step "{node.name}"' if node.name else "`until`"
                raise StepError(f"{what} failed{where}: {self._records.record(node).error}")
        if any(self._records.status(node) == "not_run" for node in nodes):
            raise StepError(f"It was stopped{where}, before its steps were done.")
        if (
            section.until
            and isinstance(step := block.start.step, RepeatStep)
            and not self._records.output(section.until)
        ):
            raise StepError(
                f"`until: {step.repeat.until}` did not hold after {section.round} of {step.repeat.max} rounds. "
                "Raise `max`, then resume, to go on from here."
            )
        inner = Names(self._flow, section)
        output = section_output(section, inner)
        self._names.simulated |= inner.simulated
        return output
