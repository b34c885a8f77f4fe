"""The models of wf.yaml."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt, field_validator, model_validator

from wf_defs.spec.pipeline import Budget
from wf_defs.spec.steps import Texts
from wf_defs.spec.steps.learning import Embedding
from wf_resources.mcp_servers.settings import McpSettings
from wf_resources.providers.base import Price, ProviderSettings
from wf_resources.settings import Settings
from wf_resources.values import Json
from wf_resources.workspace.sandbox.hosts import Network


class Agent(Settings):
    """A provider with a role."""

    provider: str
    model: str | None = None
    system: str | None = None
    temperature: NonNegativeFloat | None = None
    max_tokens: PositiveInt | None = None
    effort: str | None = Field(
        None, description="How long the model thinks, in its vendor's word, such as low or high."
    )
    params: dict[str, Json] = Field(default_factory=dict)
    price: Price | None = None
    """For a model that costs other than the provider's own."""
    shared: Texts = Field(default_factory=list)
    env: Texts = Field(default_factory=list)
    network: Network = Field(default_factory=list)


class Workspace(Settings):
    path: str
    access: Literal["read", "write"] = "read"


class Store(Settings):
    key: str | None = None
    singleton: bool = False
    fields: Json = None
    json_schema: Json = Field(None, alias="schema")
    """Once loaded, the JSON Schema itself, whether it came from `fields`, a file or inline."""
    embedding: Embedding | None = None
    description: str | None = None


class StorageSettings(Settings):
    """Where state lives when machines share it. By default it is all in `.wf/`."""

    database: str | None = None
    artifacts: str | None = None
    queue: str | None = None


class ProjectBudget(Budget):
    """Over all runs together."""

    per: Literal["day", "month"] = Field("month", description="When the count starts again, in UTC.")

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.usd is self.tokens is self.calls is None:
            raise ValueError("a budget needs `usd`, `tokens` or `calls`")
        return self


Occasion = Literal["failed", "waiting", "succeeded", "failed_items"]
_Occasions = Annotated[
    list[Occasion],
    BeforeValidator(lambda on: [on] if isinstance(on, str) else on, json_schema_input_type=list[Occasion] | Occasion),
]


class Notify(Settings):
    url: str = Field(description="The webhook, usually as ${VARIABLE}. It is a secret.")
    on: _Occasions = Field(["failed", "waiting"], min_length=1, description="The endings that it is told of.")

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        if not url.startswith(("http://", "https://", "${")):
            raise ValueError("a webhook's address starts with https://, or is a ${VARIABLE}")
        return url

    def secret_texts(self) -> list[str]:
        return [self.url]


class Config(Settings):
    pipelines: Texts = Field(default_factory=lambda: ["pipelines"])
    providers: dict[str, ProviderSettings] = Field(default_factory=dict)
    """Once loaded, never empty, and each entry is of its type's own class."""
    agents: dict[str, Agent] = Field(default_factory=dict)
    mcp: dict[str, McpSettings] = Field(
        default_factory=dict, description="Servers whose tools models may call, by name."
    )
    workspaces: dict[str, Workspace] = Field(default_factory=dict)
    stores: dict[str, Store] = Field(default_factory=dict)
    secrets: Texts = Field(default_factory=list)
    """Once loaded, also the variables that hold a provider's key or a URL's password."""
    hooks: Texts = Field(default_factory=list)
    notify: list[Notify] = Field(default_factory=list, description="Webhooks that are told how runs end.")
    budget: ProjectBudget | None = None
    storage: StorageSettings = Field(default_factory=StorageSettings)

    def agent(self, name: str) -> Agent:
        """A provider's name also serves as an agent."""
        return self.agents.get(name) or Agent(provider=name)
