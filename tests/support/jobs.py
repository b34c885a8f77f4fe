"""Runs a project's jobs in this process as Dagster's own commands do, and reads what Dagster recorded."""

import uuid

import dagster as dg

from wf_defs import load_definitions


def load_job(root, name, _nonce):
    return load_definitions(root).resolve_job_def(name)


class Jobs:
    """Each method that runs something asserts the status that it `ends` with, and returns Dagster's run."""

    def __init__(self, root, instance):
        self.root, self.instance = root, instance

    def launch(self, name="main", *, ops=None, ends="SUCCESS", **config):
        return self._execute(name, ends, run_config=config, op_selection=ops)

    def again(self, run, steps=(), *, ends="SUCCESS"):
        return self._execute(run.job_name, ends, reexecution_options=dg.ReexecutionOptions(run.run_id, steps))

    def from_failure(self, run, *, ends="SUCCESS"):
        options = dg.ReexecutionOptions.from_failure(run.run_id, self.instance)
        return self._execute(run.job_name, ends, reexecution_options=options, tags={"dagster/is_resume_retry": "true"})

    def events(self, run, kind):
        entries = self.instance.all_logs(run.run_id, of_type=dg.DagsterEventType[kind])
        return [entry.dagster_event for entry in entries]

    def details(self, run, kind):
        return [event.event_specific_data for event in self.events(run, kind)]

    def started(self, run):
        return [event.step_key for event in self.events(run, "STEP_START")]

    def materialized(self, run):
        """`(step, metadata)` for each materialization."""
        found = [each.materialization for each in self.details(run, "ASSET_MATERIALIZATION")]
        return [(".".join(each.asset_key.path[1:]), plain(each.metadata)) for each in found]

    def _execute(self, name, ends, **options):
        # Dagster remembers a job by these arguments, and the test may have edited its file.
        job = dg.build_reconstructable_job(__name__, "load_job", (str(self.root), name, uuid.uuid4().hex))
        with dg.execute_job(job, self.instance, **options) as result:
            run = self.instance.get_run_by_id(result.run_id)
        assert run.status.value == ends, self.details(run, "PIPELINE_FAILURE")
        return run


def plain(metadata):
    return {
        name: [record.data for record in entry.records] if isinstance(entry, dg.TableMetadataValue) else entry.value
        for name, entry in metadata.items()
    }
