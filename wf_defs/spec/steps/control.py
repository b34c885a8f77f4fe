"""Steps that steer a run."""

from pydantic import Field, PositiveInt

from wf_defs.spec.steps.base import Expression, Step
from wf_resources.settings import Settings
from wf_resources.values import Json


class BlockStep(Step):
    """A step with steps inside. With `for_each`, each item goes through them on its own."""

    output: Json = Field(None, description="With `for_each`: an item's output. Default: its last step's.")


class StepsStep(BlockStep):
    kind = "steps"

    steps: list[Step] = Field(description="What each item of the `for_each` goes through, at its own pace.")


class Rounds(Settings):
    steps: list[Step] = Field(description="What to do, in order.")
    until: Expression = Field(description="The rounds end when this holds.")
    max: PositiveInt = Field(description="The most rounds.")


class RepeatStep(BlockStep):
    kind = "repeat"

    repeat: Rounds = Field(description="Run steps in rounds, until a condition holds.")


class ApproveStep(Step):
    kind = "approve"

    approve: str = Field(description="Wait for a person to answer this question.")


class CallStep(BlockStep):
    kind = "call"

    call: str = Field(description="Run this pipeline as part of the run.")
    arguments: dict[str, Json] = Field(default_factory=dict, alias="with", description="The inputs of the pipeline.")
