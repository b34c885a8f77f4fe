"""What wf.yaml can say about a local model."""

from pydantic import Field, NonNegativeFloat, PositiveInt

from wf_resources.providers.base import ProviderSettings

DEFAULT_CHAT_MODEL = "ibm-granite/granite-4.0-350m"
DEFAULT_EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


class LocalSettings(ProviderSettings):
    concurrency: PositiveInt = Field(1, description="How many run at once.")
    """One call already fills the cores, and each further one needs memory for a context of its own."""
    context: int = Field(8192, ge=256, description="The most tokens of a prompt and its reply.")
    """Tokens that one call's prompt and reply may fill."""
    max_tokens: PositiveInt = Field(1024, description="The longest reply.")
    temperature: NonNegativeFloat = Field(0.0, description="0 gives the likeliest reply.")
    threads: PositiveInt | None = Field(None, description="How many threads the model uses.")
