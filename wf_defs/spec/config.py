"""The models of wf.yaml."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt, field_validator, model_validator

from wf_defs.spec.graphs import reachable
from wf_defs.spec.pipeline import BudgetSettings
from wf_defs.spec.steps import Texts
from wf_defs.spec.steps.learning import Embedding
from wf_resources.mcp_servers.settings import McpSettings
from wf_resources.providers.base import Price, ProviderSettings
from wf_resources.settings import Settings
from wf_resources.values import Json
from wf_resources.workspace.sandbox.hosts import Network


class Agent(Settings):
    """A provider with a role."""

    provider: str = Field(description="One of `providers`.")
    model: str | None = Field(None, description="The model's name.")
    system: str | None = Field(None, description="The system text.")
    temperature: NonNegativeFloat | None = Field(None, description="0 gives the likeliest reply.")
    max_tokens: PositiveInt | None = Field(None, description="The longest reply.")
    effort: str | None = Field(
        None, description="How long the model thinks, in its vendor's word, such as low or high."
    )
    params: dict[str, Json] = Field(default_factory=dict, description="Put into each request as they are.")
    price: Price | None = Field(None, description="For a model that costs other than the provider's own.")
    shared: Texts = Field(default_factory=list, description="The workspaces that the agent is granted.")
    env: Texts = Field(default_factory=list, description="Environment variables that the agent is given.")
    network: Network = Field(default_factory=list, description="The hosts that it may reach when confined, or open.")


class Workspace(Settings):
    path: str = Field(description="Relative to the project.")
    access: Literal["read", "write"] = Field(
        "read", description="Whether agents may only read the folder, or write it too."
    )


class Store(Settings):
    key: str | None = Field(None, description="The field that identifies a record.")
    singleton: bool = Field(False, description="The store holds one object.")
    fields: Json = Field(None, description="The shape, such as {title: string, mood: [good, bad]}.")
    json_schema: Json = Field(None, alias="schema", description="The shape: a JSON Schema, or its file.")
    """Once loaded, the JSON Schema itself, whether it came from `fields`, a file or inline."""
    embedding: Embedding | None = Field(None, description="Search by meaning, with this provider or local model.")
    description: str | None = Field(None, description="Shown in the result and the UI.")


class StorageSettings(Settings):
    """Where state lives when machines share it. By default it is all in `.wf/`."""

    database: str | None = Field(None, description="A PostgreSQL URL for the journal, stores and Dagster.")
    artifacts: str | None = Field(None, description="A shared folder or an s3:// URL for outputs.")
    queue: str | None = Field(None, description="A Redis URL for the workers' queue.")


class ProjectBudget(BudgetSettings):
    """A budget that holds over all runs together."""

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
    pipelines: Texts = Field(default_factory=lambda: ["pipelines"], description="Folders or files.")
    providers: dict[str, ProviderSettings] = Field(default_factory=dict, description="The first is the default.")
    """Once loaded, never empty, and each entry is of its type's own class."""
    agents: dict[str, Agent] = Field(default_factory=dict, description="Providers with a role, by name.")
    mcp: dict[str, McpSettings] = Field(
        default_factory=dict, description="Servers whose tools models may call, by name."
    )
    workspaces: dict[str, Workspace] = Field(default_factory=dict, description="Folders for agents, by name.")
    stores: dict[str, Store] = Field(default_factory=dict, description="Records kept between runs, by name.")
    secrets: Texts = Field(default_factory=list, description="The variables whose values are masked.")
    """Once loaded, also the variables that hold a provider's key or a URL's password."""
    hooks: Texts = Field(default_factory=list, description="module:function, called with each event.")
    notify: list[Notify] = Field(default_factory=list, description="Webhooks that are told how runs end.")
    budget: ProjectBudget | None = Field(None, description="The most that all runs together may spend.")
    storage: StorageSettings = Field(default_factory=StorageSettings, description="State that machines share.")

    def agent(self, name: str) -> Agent:
        """A provider's name also serves as an agent."""
        return self.agents.get(name) or Agent(provider=name)

    @property
    def fallbacks(self) -> dict[str, list[str]]:
        return {name: [settings.fallback] for name, settings in self.providers.items() if settings.fallback}

    def providers_of(self, agent: str) -> list[str]:
        """The agent's own provider, and then each one that it may fall back on."""
        first = self.agent(agent).provider
        return list(dict.fromkeys([first, *reachable(first, self.fallbacks)]))
