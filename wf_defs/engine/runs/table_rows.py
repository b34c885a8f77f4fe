"""At the end of a resume: whether a table has rows of an earlier leg that a first run would not have written."""

from wf_defs.engine.runs.run import Run
from wf_defs.spec.steps import WriteStep
from wf_defs.steps.data.write import written_folder
from wf_resources.journal.outcomes import short
from wf_resources.sinks.databases.written import rows_left_behind


def outdated_rows(run: Run) -> str | None:
    """Says which they are."""
    folder = written_folder(run.services.project, run.id)
    if run.record.leg == 1 or not folder.exists():
        return None
    standing: set[int] = set()
    for node in run.plan.nodes.values():
        if (record := run.steps.records.get(node.key)) and record.status != "skipped":
            for each in node.with_inner():
                if isinstance(each.step, WriteStep):
                    standing |= run.storage.journal.outcomes.tasks_done(run.id, each.key, record.outcomes_leg)
    return rows_left_behind(folder, lambda task: short(task) in standing)
