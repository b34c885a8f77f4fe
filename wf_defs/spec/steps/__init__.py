"""The models of steps. Loading resolves files, shorthands and the pipeline's defaults, so a step stands alone."""

from collections.abc import Iterator, Sequence

from wf_defs.spec.steps.base import Step, Texts
from wf_defs.spec.steps.code import PythonStep, RunStep, TemplateStep
from wf_defs.spec.steps.control import ApproveStep, BlockStep, CallStep, RepeatStep, StepsStep
from wf_defs.spec.steps.data import MatchStep, Operation, ReadStep, StoreStep, WriteStep
from wf_defs.spec.steps.git import CheckoutStep, PushStep
from wf_defs.spec.steps.learning import GroupStep
from wf_defs.spec.steps.prompt import PromptStep
from wf_defs.spec.steps.score import ScoreStep

__all__ = [
    "BUILT_IN_KINDS",
    "ApproveStep",
    "BlockStep",
    "CallStep",
    "CheckoutStep",
    "GroupStep",
    "MatchStep",
    "Operation",
    "PromptStep",
    "PushStep",
    "PythonStep",
    "ReadStep",
    "RepeatStep",
    "RunStep",
    "ScoreStep",
    "Step",
    "StepsStep",
    "StoreStep",
    "TemplateStep",
    "Texts",
    "WriteStep",
    "all_steps",
    "inner_steps",
    "path_to",
]

_MODELS = (
    PromptStep,
    TemplateStep,
    PythonStep,
    RunStep,
    CheckoutStep,
    PushStep,
    ReadStep,
    WriteStep,
    MatchStep,
    ScoreStep,
    GroupStep,
    StoreStep,
    RepeatStep,
    ApproveStep,
    CallStep,
    StepsStep,
)
BUILT_IN_KINDS: dict[str, type[Step]] = {model.kind: model for model in _MODELS}


def inner_steps(step: Step) -> Sequence[Step]:
    """The steps that are written inside this one."""
    return step.repeat.steps if isinstance(step, RepeatStep) else step.steps if isinstance(step, StepsStep) else ()


def all_steps(steps: Sequence[Step]) -> Iterator[Step]:
    """These steps and those inside them, in the file's order."""
    for step in steps:
        yield step
        yield from all_steps(inner_steps(step))


def path_to(step: Step, steps: Sequence[Step]) -> list[Step]:
    """The blocks that lead from these steps to that one, the outermost first, and then the step itself."""
    return [each for each in all_steps(steps) if any(inner is step for inner in all_steps([each]))]
