"""A step inside a block that runs for each item has one record for all items, which counts how they stand."""

from wf_defs.engine.items.outcomes import Outcomes
from wf_defs.engine.plans.plan import Node
from wf_defs.engine.runs.run import Run
from wf_defs.engine.steps.progress import Progress
from wf_resources.journal.records import StepRecord, StepStatus


class InnerRecords:
    def __init__(self, run: Run, block: Node) -> None:
        self._run, self._block = run, block
        self._nodes = list(block.inner.every_node()) if block.inner else []

    def started(self) -> list[StepRecord]:
        return [self._run.steps.reach(node, "running") for node in self._nodes]

    def ended(self, tally: Outcomes | None, block: StepRecord, progress: Progress) -> None:
        """With no tally, the counts of an earlier leg stand."""
        records = []
        for node in self._nodes:
            record = self._run.steps.record(node)
            if tally is not None:
                # An item tells only of its own steps, so those of a block further in count as that block.
                name = next(each for each in node.with_blocks() if each.holder is self._block).step_name
                others = {status: count for (step, status), count in tally.exceptions.items() if step == name}
                counts = {"succeeded": tally.gone_through - sum(others.values()), **others}
                record.counts = {status: count for status, count in counts.items() if status and count}
            records.append(self._run.steps.reach(node, _status(record.counts, block.status)))
            record.scale = block.scale
            record.asked = "items" if record.status == "waiting" and node.step.kind == "approve" else None
            record.question = record.asked and self._question(record)
        for name, failed in {each.name: each.counts.get("failed") for each in records if each.name}.items():
            if failed and block.status == "succeeded" and failed > block.counts.get("failed", 0):
                progress.warn(
                    f'Step "{name}" failed for {failed:,} of the items, and `continue_on_error` let them go on.'
                )
        if records:
            self._run.steps.save(*records)

    def _question(self, record: StepRecord) -> str | None:
        """The first that waits."""
        gates = self._run.storage.journal.gates(self._run.id)
        own = [each for each in gates if (each.name, each.leg, each.status) == (record.name, record.leg, "waiting")]
        more = f" (and {len(own) - 1:,} more)" if len(own) > 1 else ""
        return f"{own[0].question}{more}" if own else None


def _status(counts: dict[str, int], of_block: StepStatus) -> StepStatus:
    order: tuple[StepStatus, ...] = ("waiting", "failed", "succeeded", "skipped")
    if of_block == "succeeded":
        order = ("succeeded", "failed", "skipped")
    return next((status for status in order if counts.get(status)), "skipped" if of_block == "succeeded" else "not_run")
