"""Steps that run a template, a function or a command."""

from typing import Literal

from pydantic import Field

from wf_defs.spec.steps.base import Step
from wf_resources.values import Json
from wf_resources.workspace.sandbox.hosts import Network


class TemplateStep(Step):
    kind = "template"

    template: Json = Field(description="Render a value, with no model.")


class PythonStep(Step):
    kind = "python"

    python: str = Field(description="Call module:function.")
    arguments: dict[str, Json] | None = Field(None, alias="with", description="Named arguments of the function.")


class RunStep(Step):
    kind = "run"

    run: str | list[Json] = Field(description="Run a command: a list of arguments, or a shell script.")
    agent: str | None = Field(None, description="Whose workspace and grants the command uses.")
    network: Network = Field(default_factory=list, description="The hosts that it may reach when confined, or open.")
    access: Literal["read", "write"] = Field("write", description="With `read`, it cannot change its workspace.")

    @property
    def lists_hosts(self) -> bool:
        return self.network != "open" and "network" in self.model_fields_set

    @property
    def is_confined(self) -> bool | None:
        """None means that it is confined only where an agent has been."""
        return self.access == "read" or self.lists_hosts or self.sandbox
