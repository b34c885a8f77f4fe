"""Steps that take a repository into a workspace, and the workspace back to it."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from wf_defs.spec.steps.base import Step
from wf_resources.settings import Settings
from wf_resources.values import Json


def _as_mapping(written: Json) -> Json:
    return {"git": written} if isinstance(written, str) else written


class Repository(Settings):
    git: str = Field(description="The repository's URL or path.")
    ref: str = Field("HEAD", description="A branch, a tag or a commit.")


class CheckoutStep(Step):
    kind = "checkout"

    checkout: Annotated[Repository, BeforeValidator(_as_mapping, json_schema_input_type=Repository | str)] = Field(
        description="Fill the workspace from a repository, and keep a history of it."
    )


class Destination(Settings):
    branch: str = Field(description="The branch of the checkout's repository.")
    message: str = Field("Changes by wf", description="The commit's message.")


class PushStep(Step):
    kind = "push"

    push: Destination = Field(description="Commit the workspace to a branch, never by force.")
