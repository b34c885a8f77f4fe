"""The assets that steps read with `read: {asset: KEY}`."""

from collections.abc import Iterator, Sequence

from wf_defs.spec.steps import ReadStep, Step, all_steps


def asset_reads(steps: Sequence[Step]) -> Iterator[tuple[Step, str]]:
    """Each such step among these and inside them, with its key."""
    for step in all_steps(steps):
        if isinstance(step, ReadStep) and isinstance(key := step.options.get("asset"), str):
            yield step, key


def step_of(key: str) -> tuple[str, str]:
    """The pipeline and the step that a key would name."""
    pipeline, _, step = key.partition("/")
    return pipeline, step.replace("/", ".")
