"""Leads one leg of a run. The executor asks it what to run, and tells it how that went."""

import contextlib
import time
from collections.abc import Callable, Iterator

from wf_defs.engine.corrections.earlier_runs import lost_corrections, renew_corrected_files
from wf_defs.engine.plans.plan import Node
from wf_defs.engine.plans.schedule import Schedule
from wf_defs.engine.runs.flow import Flow
from wf_defs.engine.runs.hooks import Hooks, user_hooks
from wf_defs.engine.runs.new_files import confirm_new_files
from wf_defs.engine.runs.notify import webhooks
from wf_defs.engine.runs.result import Result
from wf_defs.engine.runs.run import Run
from wf_defs.engine.runs.table_rows import outdated_rows
from wf_defs.engine.steps.control import section_output
from wf_defs.engine.steps.gates import Action, screen
from wf_defs.engine.steps.scope import Names
from wf_resources.errors import StorageError, WfError
from wf_resources.journal.records import ArtifactRef, RunStatus, StepRecord
from wf_resources.journal.times import timestamp
from wf_resources.storage.state import keep_reserve
from wf_resources.values import Json

Listener = Callable[[Run, Json], None]

_HOOK_PATIENCE_S = 30


class Leg:
    def __init__(self, run: Run, listener: Listener | None = None) -> None:
        self.run, self._records, self._listener = run, run.steps, listener
        self.flow = Flow(run)
        self._schedule = Schedule(run.plan, self.flow.goes_on_after)
        project, config = run.services.project, run.services.config
        # A webhook has a thread of its own, so that nothing slow keeps word of a failure from it.
        groups = [user_hooks(project, config.hooks)]
        groups += [{name: webhook} for name, webhook in webhooks(config, run.services.secrets).items()]
        self._hooks = [Hooks(project, group) for group in groups if group and not run.options.preview]
        self._halted_by_time = self._timed_out = self._canceled = False
        keep_reserve(run.services.project)
        if run.budgets:
            run.budgets.start_from(
                {key: used for key, (_, used) in run.storage.journal.attempts.totals(run.id).items()}
            )
        self._announce("start", resumed=run.record.leg > 1)
        if run.settled:
            self._carry_over()
        try:
            renew_corrected_files(run)
        except WfError as error:
            self.abort(str(error))

    def cancel(self) -> None:
        self._canceled = True
        self.run.canceled.set()
        self._schedule.cancel()

    def abort(self, error: str) -> None:
        """Fails the run for a reason that belongs to no step."""
        self.run.record.error = self.run.record.error or self.run.services.secrets.mask_text(error)
        self._schedule.halt()

    def due(self) -> Iterator[tuple[Node, Action]]:
        """The nodes whose turn has come. Each that is to run must be started, then settled."""
        for node, verdict in self._schedule.due():
            if verdict == "run":
                yield node, "run"
            elif verdict == "not_run":
                self._timed_out |= self._halted_by_time
                self._record(self._records.reach(node, "not_run"))
            else:
                if verdict == "skipped":
                    self._skip(node)
                yield node, "skip"

    def screen(self, node: Node) -> Action:
        return screen(self.flow, node)

    def start(self, node: Node) -> None:
        """Call it on any thread."""
        records = self.flow.start(node)
        if node.role == "until":
            self._record(*records)
        elif records:
            self._announce("step:start", node.block.end if node.block else node, *records)

    def leave_out(self, node: Node) -> None:
        """Settles a node that a selection does not need."""
        self._record(self._records.reach(node, "not_run"))
        self._tell_schedule(node)

    def settle(self, node: Node, action: Action, crash: str | None = None) -> None:
        """`crash` is what went wrong around the step's work, if its record cannot say."""
        if action == "skip":
            self._skip(node)
        elif action == "wait":
            record = self._records.reach(node, "waiting")
            self._announce("step:wait", node, record, question=record.question)
        else:
            self._close(node, crash)
        if self.run.out_of_time and not self._schedule.failed:
            self._halted_by_time = True
            self._schedule.halt()
        self._timed_out |= self._halted_by_time and self._records.status(node) == "failed"
        self._tell_schedule(node)

    def _carry_over(self) -> None:
        for node in self.run.settled:
            record = self._records.record(node)
            record.leg = self.run.record.leg
            if node.role == "start":
                record.started = time.time()  # A block's timeout does not count the wait.
            self._tell_schedule(node)
        self._record(*map(self._records.record, self.run.settled))
        if self.run.out_of_time:
            self._timed_out = True
            self._schedule.halt()

    def _tell_schedule(self, node: Node) -> None:
        self._schedule.settle(node, self._records.status(node), another_round=self.flow.goes_another_round(node))

    def finish(self) -> RunStatus:
        run, record = self.run, self.run.record
        self._close_leftovers()
        if self._status() == "succeeded" and (outdated := outdated_rows(run)):
            self.abort(outdated)
        if self._status() == "succeeded":
            self._keep_output()
        record.status = status = self._status()
        self._keep_variables()
        if status == "succeeded":
            self._drop_unsaved_outputs()
            record.warnings += confirm_new_files(run)
            self._tell_of_unused_batches()
            record.warnings += run.services.guard.clean_up(run.id, run.services.secrets)
        self._tell_of_late_corrections()
        with contextlib.suppress(WfError):  # The next run says what is wrong with their file.
            record.warnings += run.services.secrets.mask(list(lost_corrections(run)))
        if run.options.preview:
            record.warnings += run.budgets.overruns({key: step.usage for key, step in run.progress.items()})
        elapsed = time.time() - record.leg_started
        record.duration_s += elapsed
        record.timeout_used_s += elapsed
        self._announce(
            "complete", status=status, success=status == "succeeded", duration_s=round(elapsed, 3), **self._ending()
        )
        for hooks in self._hooks:
            record.warnings += run.services.secrets.mask(hooks.finish(0.3 if self._canceled else _HOOK_PATIENCE_S))
        run.storage.journal.end_leg(record)
        return status

    def _ending(self) -> dict[str, Json]:
        """What whoever hears of the end wants to know."""
        run = self.run
        ending: dict[str, Json] = {"partition": run.record.partition, "error": run.record.error}
        with contextlib.suppress(StorageError):
            result = Result(run.storage, run.record)
            if run.record.status in ("failed", "timed_out"):
                said = (f"{e['step']}: {e['message']}" if e["step"] else e["message"] for e in result.errors)
                ending["error"] = "\n".join(said) or result.message
            ending["question"] = next((gate.question for gate in result.gates()), None)
            ending["failed_items"] = max((each.counts.get("failed", 0) for each in result.steps.values()), default=0)
        return ending

    def _tell_of_late_corrections(self) -> None:
        run = self.run
        records = filter(None, map(run.steps.current, run.plan.nodes.values())) if run.options.corrections else ()
        for name, read_at in (each for record in records for each in record.corrections_read.items()):
            with contextlib.suppress(WfError):  # The next run says what is wrong with their file.
                kept = run.storage.journal.corrections.of(run.record.pipeline, name, run.plan.steps[name].corrections)
                if late := sum(read_at < each.time <= time.time() for each in kept):
                    run.record.warnings.append(
                        f'Step "{name}" got corrections while the run went on ({late:,}), too late for this run. '
                        f"`wf run {run.record.pipeline}` carries them into its results."
                    )

    def _status(self) -> RunStatus:
        if self._canceled:
            return "canceled"
        # After a failure or a timeout, only a gate with `always` still waits.
        if self._schedule.waiting and not self.run.record.error:
            return "waiting"
        if self._timed_out:
            return "timed_out"
        if self.run.record.error or self.flow.failures():
            return "failed"
        return "succeeded"

    def _skip(self, node: Node) -> None:
        record = self._records.reach(node, "skipped")
        if node.name:
            self._announce("step:skip", node, record)
        else:
            self._record(record)

    def _close(self, node: Node, crash: str | None) -> None:
        record = self._records.record(node)
        if record.status == "running":
            record.status, record.duration_s = "failed", time.time() - (record.started or 0)
            record.error = self.run.services.secrets.mask_text(crash or "It ended without a result.")
        duration = round(record.duration_s, 3)
        if not node.name:
            self._record(record)
        elif record.status == "waiting":
            self._announce("step:wait", node, record, question=record.waits_for)
        elif record.error:
            self._announce("step:error", node, record, error=record.error, success=False, duration_s=duration)
        else:
            self._announce("step:complete", node, record, success=True, duration_s=duration)

    def _close_leftovers(self) -> None:
        for node in self.run.plan.nodes.values():
            for inner in node.inner.every_node() if node.inner else ():
                if self._records.status(inner) == "running" or self._records.status(node) == "skipped":
                    self._record(
                        self._records.reach(inner, "skipped" if self._records.status(node) == "skipped" else "not_run")
                    )
            if self._records.status(node) != "running":
                continue
            if self._status() == "waiting":
                # It is a block with a gate inside.
                self._record(self._records.reach(node, "waiting"))
            else:
                self._close(node, "Canceled." if self.run.canceled.is_set() else None)

    def _keep_output(self) -> None:
        root, steps = self.run.plan.root, self._records
        chosen = [node for node in self.run.plan.nodes.values() if node.name in (self.run.options.only or ())]
        if chosen or "output" not in root.pipeline.model_fields_set:
            done = [node for node in chosen if steps.status(node) == "succeeded"]
            self.run.record.output = self._artifact_of((done or list(root.nodes.values()))[-1])
            return
        names = Names(self.flow, root)
        try:
            output = self.run.services.secrets.mask(section_output(root, names))
            self.run.record.output = steps.store(steps.artifact(":output", output))
        except WfError as error:
            message = f"The pipeline's `output` cannot be rendered: {error}"
            if names.simulated or any(steps.status(node) == "not_run" for node in root.nodes.values()):
                self.run.record.warnings.append(message)
            else:
                self.abort(message)

    def _tell_of_unused_batches(self) -> None:
        record = self.run.record
        for batch, count in self.run.storage.journal.batches.untaken(record.id):
            advice = "" if batch.state == "ended" else f" `wf batches {record.id} --cancel` stops what is not yet done."
            record.warnings.append(
                f"After an edit, {count:,} of the calls in batch {batch.vendor_id or batch.id} are no longer needed. "
                f"The vendor bills them, and this run's usage leaves them out.{advice}"
            )

    def _keep_variables(self) -> None:
        sources = Names(self.flow, self.run.plan.root).variable_sources()
        self.run.record.variables = {name: ref for name, node in sources.items() if (ref := self._artifact_of(node))}

    def _artifact_of(self, node: Node | None) -> ArtifactRef | None:
        return self._records.record(node).artifact if node and self._records.status(node) == "succeeded" else None

    def _drop_unsaved_outputs(self) -> None:
        needed = [self.run.record.output, *self.run.record.variables.values()]
        for node in self.run.plan.nodes.values():
            if not node.step.save_output and (ref := self._artifact_of(node)):
                record = self._records.record(node)
                if record.items:
                    self.run.storage.artifacts.drop(record.items)
                record.artifact = record.fingerprint = record.items = None
                self._record(record)
                if ref not in needed:
                    self.run.storage.artifacts.drop(ref)

    def _announce(self, what: str, node: Node | None = None, *records: StepRecord, **details: Json) -> None:
        run = self.run
        event: dict[str, Json] = {"event": f"pipeline:{what}", "run_id": run.id, "pipeline": run.record.pipeline}
        if node:
            name = node.step_name
            event.update(step=name, name=node.step.name or name, index=run.plan.index[name])
            if node.section.round:
                details["round"] = node.section.round
        now = timestamp(time.time())
        masked = run.services.secrets.mask({**event, "total_steps": len(run.plan.steps), "time": now, **details})
        self._record(*records, event=masked)
        for hooks in self._hooks:
            hooks.send(masked)
        if self._listener:
            self._listener(run, {**masked, "key": node and node.key})

    def _record(self, *records: StepRecord, event: Json = None) -> None:
        try:
            self._records.save(*records, event=event)
        except StorageError as error:
            self.abort(str(error))
