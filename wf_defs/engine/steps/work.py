"""Does one node of the run's own plan, from its `if` to its artifact. This is the body of every op."""

import contextlib
import logging
import shutil
import time
from concurrent.futures import wait

from wf_defs.engine.corrections.given import Reads, input_digests, why_not_correctable
from wf_defs.engine.items.items import Items
from wf_defs.engine.items.window import Crew, Window
from wf_defs.engine.plans.plan import Node
from wf_defs.engine.runs.flow import Flow
from wf_defs.engine.runs.run import Run
from wf_defs.engine.steps.body import StepBody
from wf_defs.engine.steps.endings import Waiting
from wf_defs.engine.steps.inner_records import InnerRecords
from wf_defs.engine.steps.progress import Progress
from wf_defs.engine.steps.setup import StepSetup
from wf_defs.spec.steps import ReadStep
from wf_defs.spec.steps.prompt import NearestExamples
from wf_defs.steps.prompting.prompt import PromptRunner
from wf_resources.errors import StepError, StorageError, WfError
from wf_resources.journal.outcomes import State
from wf_resources.journal.records import ArtifactRef
from wf_resources.storage.artifacts import Artifact
from wf_resources.storage.rows import Rows
from wf_resources.values import Json, LongList, digest_large

_LOG_EVERY_S = 10


class StepWork(StepBody):
    """Adds to a step's body what only the run's own steps have: a record in the journal, and an artifact."""

    def __init__(self, run: Run, node: Node, log: logging.Logger, crew: Crew | None = None) -> None:
        self._run, self._node, self._log = run, node, log
        self.progress = run.progress[node.key] = Progress(run.services.secrets.mask_text)
        super().__init__(Flow(run), StepSetup(run, node, self.progress), crew)
        self._inner = InnerRecords(run, node)
        self._fingerprint = ""
        self._failed_checks: list[tuple[str, str]] = []

    def perform(self) -> Artifact | None:
        """The output, yet to be stored unless an earlier leg made it. None: it failed or waits, as its record says."""
        self.record.stops_run = False
        try:
            output, ref = self._awaited_output(), self.record.artifact
            if self.progress.replayed and ref:
                return Artifact(ref["id"], self._run.id, self._node.key, ref["schema"], None, ref["size"])
            return self._artifact(output)
        except Waiting as waiting:
            self._close(None, waiting)
            return None
        except WfError as error:
            if self._is_unknowable(error):
                self.names.simulated = True
                return self._artifact(self.setup.unknowable(error))
            message = self._run.services.secrets.mask_text(str(error))
            self.record.stops_run = isinstance(error, StepError) and self._run.budgets.is_projects_spent()
            if self.items and self.items.tasks.is_closed and self._may_stand(self.items, error):
                self.record.failure = self.items.tasks.digest, message
            self._close(message)
            return None
        finally:
            if self.items:
                self._failed_checks = [(check, self.items.outcomes[i]) for i, check in self.items.failed_checks.items()]
                self.items.outcomes.close()
            self._log_warnings()

    def commit(self, artifact: Artifact) -> None:
        """Marks the step as done. Its artifact must be stored by now."""
        record = self.record
        record.failure = None
        if not self.progress.replayed:
            self._run.steps.remember(artifact)
            record.artifact, record.fingerprint = artifact.ref, self._fingerprint
            record.made_during = record.started or 0, time.time()
            if isinstance(artifact.content, Rows):
                # Its files are about to go.
                artifact.content = self._run.steps.content(artifact.ref)
        self._close(None)
        if record.made_during and self._node.name:
            record.started, ended = record.made_during
            record.duration_s = ended - record.started

    def faults(self) -> dict[str, list[str]]:
        """The items' errors, by the check that they failed: `input_shape`, `shape`, `expect_1` and so on."""
        found: dict[str, list[str]] = {}
        for check, error in self._failed_checks:
            found.setdefault(check, []).append(error)
        if self.items and self.items.input_error:
            found.setdefault("input_shape", [self.items.input_error])
        return found

    def _awaited_output(self) -> Json:
        """Hands the work to the run's loop, and keeps the log up to date until it is done."""
        future = self._run.loop.submit(self.output())
        logged_at, hold_up = time.monotonic(), None
        while wait([future], timeout=0.5).not_done:
            self._log_warnings()
            newly_held = self.progress.hold_up and not hold_up
            hold_up = self.progress.hold_up
            if newly_held or time.monotonic() - logged_at >= _LOG_EVERY_S:
                logged_at = time.monotonic()
                self._log.info("%s", "; ".join(filter(None, [self.progress.describe(), hold_up])) or "Still working.")
        self._run.recorder.flush()
        self._run.own_changes.catch_up()
        return future.result()

    def _prepare(self) -> Window:
        run, record, window = self._run, self.record, super()._prepare()
        items, merging = window.items, self.setup.merging
        record.context = run.services.secrets.mask(self.names.as_read())
        if record.failure and record.failure[0] == items.tasks.digest:
            self.items = None
            raise StepError(record.failure[1])
        record.outcomes_leg, record.counts = run.record.leg, {}
        if items.values is not None:
            # So that the rows can be read beside their answers, however the step ends.
            values = run.services.secrets.mask(self._storable(items.values))
            record.items = run.steps.store(run.steps.artifact(f"{self._node.key}:items", values), remember=False)
            record.item_count = items.count
            self._note_given(items)
            record.row_key, record.merge, record.clears_error = self.setup.step.key, merging.merge, merging.clears_error
        if items.values is not None or not items.runner.runs_in_preview:
            # If the process dies in a long step, its attempts can still be read with their context.
            run.steps.save(record, *self._inner.started())
        return window

    def _note_given(self, items: Items) -> None:
        """A correction that is made for a row of this run is tied to it."""
        run, node, record = self._run, self._node, self.record
        record.inputs, record.given = input_digests(self.names.scope["inputs"]), {}
        for each in (node, *(node.inner.nodes.values() if node.inner else ())):
            if each.step_name in record.given or why_not_correctable(each):
                continue
            reads, files = Reads(each), None
            if reads.has_files and not run.options.preview:
                digests = [
                    self.setup.files_of(items.scope(*row), reads) for row in items.with_items(range(items.count))
                ]
                files = run.steps.store(run.steps.artifact(f"{each.key}:files", digests), remember=False)
            record.given[each.step_name] = {"read": reads.fields, "inputs": reads.inputs(record.inputs), "files": files}
        record.corrections_read = dict.fromkeys(record.given, time.time())

    def _finish(self, items: Items) -> tuple[Json, bool]:
        run, record, output = self._run, self.record, self._storable(items.output())
        record.files, self._fingerprint = items.files(), items.tasks.digest + digest_large(output)
        record.nearest = None
        if isinstance(getattr(self.setup.step, "examples", None), NearestExamples) and self.setup.is_measured:
            record.nearest = self._nearest_answers(items)
        if record.artifact and run.storage.artifacts.exists(record.artifact):
            is_same_work = (record.fingerprint or "").startswith(items.tasks.digest)
            self.progress.replayed = record.fingerprint == self._fingerprint or (
                is_same_work and self._fingerprint.endswith(digest_large(run.steps.content(record.artifact)))
            )
        if self.progress.replayed:
            self.progress.warnings = list(dict.fromkeys([*record.warnings, *self.progress.warnings]))
        return output, not self.progress.replayed

    def _nearest_answers(self, items: Items) -> ArtifactRef:
        def answer(index: int, item: Json) -> Json:
            if not items.tasks.has_question(index):
                return None
            runner = items.runner_at(scope := items.scope(index, item))
            assert isinstance(runner, PromptRunner)
            return runner.neighbours.nearest_answer(scope)

        answers = self.setup.collect(answer(*each) for each in items.with_items(range(items.count)))
        return self._run.steps.store(self._run.steps.artifact(f"{self._node.key}:nearest", answers), remember=False)

    def _storable(self, value: Json) -> Json:
        return self.setup.collect(value) if isinstance(value, LongList) and not isinstance(value, Rows) else value

    def _may_stand(self, items: Items, error: WfError) -> bool:
        """Whether the run goes on from a step that was stopped, so that a later leg may have to find it unchanged."""
        run, node = self._run, self._node
        was_ended = run.canceled.is_set() or run.out_of_time or isinstance(error, StorageError)
        return bool(items.outcomes.counts[State.OPEN]) and self.flow.forgives(node) and not (node.steers or was_ended)

    def _is_unknowable(self, error: WfError) -> bool:
        """Whether a preview fails only because something was simulated, such as the step that makes a file."""
        run = self._run
        if not run.options.preview or isinstance(error, StorageError) or run.canceled.is_set():
            return False
        earlier = [node for node in run.plan.nodes.values() if (other := run.steps.current(node)) and other.simulated]
        may_be_made = isinstance(self._node.step, ReadStep) and any(node.step.kind != "prompt" for node in earlier)
        return self.names.simulated or may_be_made

    def _artifact(self, content: Json) -> Artifact:
        shape = self.setup.shape
        name = (shape and shape.name) or f"{self._node.section.pipeline.name}.{self._node.step.id}"
        version = (shape and shape.version) or "1"
        return self._run.steps.artifact(self._node.key, content, {"name": str(name), "version": str(version)})

    def _close(self, error: str | None, waiting: Waiting | None = None) -> None:
        record, progress, items = self.record, self.progress, self.items
        record.status, record.error = "failed" if error else "waiting" if waiting else "succeeded", error
        record.waits_for, record.batches = (str(waiting), list(waiting.batches)) if waiting else (None, [])
        if items and items.outcomes.failed_parts and not items.picked:
            record.counts = {"failed": items.outcomes.failed_parts}
        if items and items.picked:
            record.counts = {state.status: n for state, n in zip(State, items.outcomes.counts, strict=True) if n}
            record.scale = progress.scale = items.picked.scale
            progress.usage = progress.usage.times(record.scale)
        with contextlib.suppress(StorageError):
            self._run.budgets.write()
            self._inner.ended(items.outcomes if items else None, record, progress)
        record.warnings, record.simulated = progress.warnings, self.names.simulated
        record.duration_s = time.time() - (record.started or 0)
        for path in self.setup.spare_files:
            shutil.rmtree(path, ignore_errors=True)

    def _log_warnings(self) -> None:
        while self.progress.unlogged:
            self._log.warning("%s", self.progress.unlogged.popleft())
