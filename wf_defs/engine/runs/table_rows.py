"""At the end of a resume: whether a table or a store has rows that a first run would not have written."""

from wf_defs.engine.runs.run import Run
from wf_defs.spec.steps import StoreStep, WriteStep
from wf_resources.journal.outcomes import short
from wf_resources.sinks.written import rows_left_behind, written_folder


def outdated_rows(run: Run) -> str | None:
    """Says which they are."""
    folder = written_folder(run.services.project, run.id)
    if run.record.leg == 1 or not folder.exists():
        return None
    standing: set[int] = set()
    for node in run.plan.nodes.values():
        if (record := run.steps.records.get(node.key)) and record.status != "skipped":
            if node.step.save_to and record.fingerprint:  # It starts with the digest of all the step's tasks.
                standing.add(short(record.fingerprint))
            for each in node.with_inner():
                if isinstance(each.step, WriteStep | StoreStep):
                    standing |= run.storage.journal.outcomes.tasks_done(run.id, each.key, record.outcomes_leg)
    return rows_left_behind(folder, lambda task: short(task) in standing)
