"""Writes that would lose the rows of earlier runs."""

from collections.abc import Iterable, Iterator, Sequence

from wf_defs.spec.checks.catalog import Problems
from wf_defs.spec.graphs import reachable
from wf_defs.spec.links import wait_graph
from wf_defs.spec.loading.pipeline import Draft
from wf_defs.spec.steps import ReadStep, Step, WriteStep, all_steps, inner_steps, path_to
from wf_defs.spec.templates import is_template
from wf_resources.values import Json

ONLY_NEW_ADVICE = (
    "after `only: new` the rows of earlier runs would be replaced by those of the new files. "
    "Write to a table with a `key`, or put {{ run.id }} in the path."
)


def reads_back(step: WriteStep, earlier: Iterable[Step]) -> bool:
    """Whether the file was read first, so that its rows can be among those that are written."""
    return any(isinstance(each, ReadStep) and each.options.get("path") == step.write for each in earlier)


def write_problems(step: WriteStep, draft: Draft) -> Problems:
    earlier = list(_before(step, draft.pipeline.steps))
    is_after_only_new = any(isinstance(each, ReadStep) and each.takes_only_new for each in earlier)
    if isinstance(step.write, str):
        if is_after_only_new and not is_template(step.write) and not reads_back(step, earlier):
            yield ("write",), f"each run writes {step.write} anew, so {ONLY_NEW_ADVICE}"
    elif step.write.get("prune") is True and is_after_only_new:
        advice = "Name the field that tells a row's file, as in `prune: [path]`."
        yield ("write", "prune"), f"after `only: new`, `prune: true` would remove the rows of all older files. {advice}"
    elif step.write.get("prune") is True and (partitions := draft.pipeline.partitions) and not _varies(step.write):
        advice = f'Name its own, as in `prune: {{{partitions.input}: "{{{{ inputs.{partitions.input} }}}}"}}`.'
        yield ("write", "prune"), f"with `prune: true`, each partition would remove the others' rows. {advice}"


def _varies(options: dict[str, Json]) -> bool:
    """Whether each run may write to a table of its own."""
    return any(is_template(str(options.get(place))) for place in ("sql", "table"))


def _before(step: Step, steps: Sequence[Step]) -> Iterator[Step]:
    """The steps that it waits for, however indirectly, also outside its block."""
    for holder in path_to(step, steps):
        above = reachable(holder.id, wait_graph(steps))
        yield from all_steps([each for each in steps if each.id in above and each is not holder])
        steps = inner_steps(holder)
