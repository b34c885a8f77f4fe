"""What wf.yaml can say about an MCP server."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from wf_resources.providers.hosted.settings import credentials
from wf_resources.secrets.commands import KeyCommand
from wf_resources.settings import Arguments, Duration, Settings

Names = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=list[str] | str),
]


class McpSettings(Settings):
    command: Arguments = Field(default_factory=list, description="Starts the server, in the project's folder.")
    env: Names = Field(default_factory=list, description="The environment variables that the command is given.")
    url: str | None = Field(None, description="The address of a server that speaks streamable HTTP.")
    headers: dict[str, str | int | KeyCommand] = Field(default_factory=dict, description="Sent with each request.")
    timeout: Duration | None = Field(None, description="For its start (default 30s) and each call (default 2m).")

    @model_validator(mode="after")
    def _has_one_way_in(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("a server has either a `command` or a `url`")
        if self.env if self.url else self.headers:
            raise ValueError("`env` goes with `command`, and `headers` with `url`")
        return self

    def secret_texts(self) -> list[str]:
        return credentials(self.url or "", {**self.headers, **{name: f"${{{name}}}" for name in self.env}})
