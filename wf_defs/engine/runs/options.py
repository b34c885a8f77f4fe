"""How a run was asked for. This is the Dagster job's run config."""

from dataclasses import dataclass, field

from wf_resources.values import Json


@dataclass(frozen=True)
class Options:
    inputs: dict[str, Json] = field(default_factory=dict)
    preview: bool = False
    fresh: bool = False
    limit: int | None = None
    continue_on_error: bool = False
    sample: int | None = None
    """Like `limit`, with the items spread over the whole list."""
    only: list[str] = field(default_factory=list)
    """If any: the steps to do. What they need comes from an earlier run, or else is done first."""
    overrides: dict[str, Json] = field(default_factory=dict)
    """By STEP.KEY, what stands in for the file's value."""
    corrections: bool = True
    """Whether people's corrections stand in for the model."""
    decimals: list[str] = field(default_factory=list)
    """The fields of the inputs whose texts were decimals."""

    @property
    def is_trial(self) -> bool:
        return self.limit is not None or self.sample is not None

    @property
    def is_rehearsal(self) -> bool:
        """A preview or a trial, whose results must not pass for real ones."""
        return self.preview or self.is_trial

    @property
    def is_partial(self) -> bool:
        """Whether the run does less than the pipeline says."""
        return self.is_rehearsal or bool(self.only)


@dataclass(frozen=True)
class Resume:
    """Goes on with an earlier run, with that run's options."""

    run: str
    leg: int | None = None
    """The leg that this follows. If the run has gone on since, the request is stale."""
    from_step: str | None = None
    approve: bool | None = None
    """The answer to a waiting step."""
    step: str | None = None
    note: str = ""
    item: int | None = None
    """Answers only this item's gate."""
    question: str | None = None
    """How the digest of the question that was shown begins. The answer is for no other."""
