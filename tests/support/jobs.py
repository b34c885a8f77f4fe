"""Runs a project's jobs in this process as Dagster's own commands do, and reads what Dagster recorded."""

import uuid
from itertools import pairwise
from urllib.parse import parse_qs, urlsplit

import dagster as dg
import yaml
from dagster._core.code_pointer import CustomPointer, ModuleCodePointer
from dagster._core.definitions.reconstruct import ReconstructableRepository

from wf_defs import load_definitions

RESOURCES = {}
IN_PROCESS = {"execution": {"config": {"in_process": {}}}}


def load_repository(root, nonce):
    return load_definitions(root, resources=RESOURCES[nonce]).get_repository_def()


class Jobs:
    """Each method that runs something asserts the status that it `ends` with, and returns Dagster's run."""

    def __init__(self, root, instance):
        self.root, self.instance = root, instance
        self.resources = None

    def launch(self, name="main", *, ops=None, ends="SUCCESS", **config):
        return self._execute(name, ends, run_config=config, op_selection=ops)

    def again(self, run, steps=(), *, ends="SUCCESS"):
        """The UI passes the parent's tags on."""
        kept = {name: value for name, value in run.tags.items() if name.startswith("wf/")}
        return self._execute(
            run.job_name, ends, reexecution_options=dg.ReexecutionOptions(run.run_id, steps), tags=kept
        )

    def from_failure(self, run, *, ends="SUCCESS"):
        options = dg.ReexecutionOptions.from_failure(run.run_id, self.instance)
        tags = {**run.tags, "dagster/is_resume_retry": "true"}
        return self._execute(run.job_name, ends, reexecution_options=options, tags=tags)

    def assets(self, tags, *, ends="SUCCESS"):
        """All of them, in the job that the UI launches."""
        return self._execute("__ASSET_JOB", ends, run_config=IN_PROCESS, tags=tags)

    def from_asset_failure(self, run, keys):
        options = {"asset_selection": list(map(dg.AssetKey.from_user_string, keys))}
        options["tags"] = {**run.tags, "dagster/is_asset_resume_retry": "true"}
        return self._execute(run.job_name, "SUCCESS", reexecution_options=dg.ReexecutionOptions(run.run_id), **options)

    def questions(self, run):
        """Each message that has links, or the question before it, with those links."""
        events = self.events(run, "ENGINE_EVENT")
        return [
            (before.message if " asks" in before.message else event.message, plain(event.event_specific_data.metadata))
            for before, event in pairwise(events)
            if "approve" in event.event_specific_data.metadata
        ]

    def follow(self, link, *, note="", ends="SUCCESS"):
        """Launches what a link puts into a Launchpad, with the note typed at the end."""
        url = urlsplit(link)
        config = yaml.safe_load(parse_qs(url.query)["config"][0] + note)
        return self.launch(url.path.split("/")[2], ends=ends, **config)

    def definitions(self):
        return load_definitions(self.root, resources=self.resources)

    def materialize(self, selection, *, beside=None, succeeds=True, **options):
        """Does assets in this process, with the definitions `beside` wf's, and returns Dagster's result."""
        chosen = dg.Definitions(jobs=[dg.define_asset_job("chosen", selection)])
        merged = dg.Definitions.merge(
            load_definitions(self.root, resources=self.resources), chosen, beside or dg.Definitions()
        )
        result = merged.resolve_job_def("chosen").execute_in_process(
            instance=self.instance, raise_on_error=False, **options
        )
        assert result.success == succeeds, [each.event_specific_data.error for each in result.get_step_failure_events()]
        return result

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
        nonce = uuid.uuid4().hex
        RESOURCES[nonce] = self.resources
        pointer = CustomPointer(ModuleCodePointer(__name__, "load_repository", None), (str(self.root), nonce), ())
        job = ReconstructableRepository(pointer).get_reconstructable_job(name)
        with dg.execute_job(job, self.instance, **options) as result:
            run = self.instance.get_run_by_id(result.run_id)
        assert run.status.value == ends, self.details(run, "PIPELINE_FAILURE")
        return run


def plain(metadata):
    return {
        name: [record.data for record in entry.records] if isinstance(entry, dg.TableMetadataValue) else entry.value
        for name, entry in metadata.items()
    }
