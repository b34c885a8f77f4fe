"""A pipeline's assets as one op that can do any of them, beside its job and under the same keys.

The op leads its leg as the job's executor does, so it works under any executor, and among a team's own assets.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from graphlib import TopologicalSorter
from typing import Any

import click
import dagster as dg

from wf_defs.compiler.assets import asset_key, asset_specs
from wf_defs.compiler.checks import as_result, check_specs, last_result
from wf_defs.compiler.resources import ProjectResources
from wf_defs.compiler.run_config import asset_config_schema, with_integers
from wf_defs.compiler.steps import do_without_op
from wf_defs.compiler.versions import DATA_VERSION
from wf_defs.engine.plans.plan import Node, Plan
from wf_defs.engine.runs.options import Options
from wf_defs.engine.runs.resuming import kept_inputs
from wf_defs.execution import tags
from wf_defs.execution.executor import Leader, PlainFailure
from wf_defs.execution.leading import causes
from wf_defs.execution.outputs import last_made, whole
from wf_defs.execution.selection import named_nodes, overrides_of
from wf_defs.execution.session import AssetEvent, Session
from wf_defs.spec.graphs import reachable
from wf_defs.spec.pipeline import partition_of
from wf_resources.secrets import Secrets
from wf_resources.values import digest


def pipeline_assets(resources: ProjectResources, plan: Plan, job: str, secrets: Secrets) -> list[dg.AssetsDefinition]:
    specs = asset_specs(resources.project, plan, job, secrets)
    if not specs:
        return []
    order = TopologicalSorter({spec.key: [dep.asset_key for dep in spec.deps] for spec in specs})
    keys = [key for key in order.static_order() if key.path[0] == plan.pipeline.name]

    @dg.multi_asset(
        name=tags.assets_op(plan.pipeline.name),
        description=plan.pipeline.description,
        specs=[spec.with_io_manager_key(resources.io_manager_key) for spec in specs],
        check_specs=list(check_specs(plan, secrets)),
        can_subset=True,
        pool=plan.pipeline.pool,
        backfill_policy=_backfill_policy(),
        config_schema=asset_config_schema(plan.pipeline, secrets),
        # A function may ask any provider, so the run needs them all.
        required_resource_keys={resources.shared_key(key) for key in resources.definitions},
    )
    def materialize(context: dg.AssetExecutionContext) -> Iterator[Any]:
        selected = [key for key in keys if key in context.selected_asset_keys]
        for check in context.selected_asset_check_keys:
            if check.asset_key not in selected:
                yield from last_result(context, check)
        if not selected:
            return
        config = context.op_execution_context.op_config
        only = [] if len(selected) == len(specs) else [".".join(key.path[1:]) for key in selected]
        legs, all_inputs = [], _inputs(context, plan, with_integers(config["inputs"]))
        for inputs in all_inputs:
            session = resources.session(
                plan,
                context.instance,
                lambda key: getattr(context.resources, resources.shared_key(key)),
                Options(inputs, fresh=config["fresh"], only=only),
            )
            session.in_one_op = True
            if len(all_inputs) > 1 and session.io_manager:
                raise PlainFailure("An IO manager takes one partition at a time. Launch a backfill instead of a range.")
            legs.append(_Materializing(context, session, selected))
            if legs[-1].lead() == "canceled":
                break
        yield from _results(context, legs, selected, is_complete=len(legs) == len(all_inputs))
        _end(context, legs)

    return [materialize]


def _backfill_policy() -> dg.BackfillPolicy | None:
    """Dagster's commands take `--partition-range` only under a policy that would make one run of a backfill too."""
    command = click.get_current_context(silent=True)
    return dg.BackfillPolicy.single_run() if command and command.params.get("partition_range") else None


def _inputs(context: dg.AssetExecutionContext, plan: Plan, given: dict[str, Any]) -> list[dict[str, Any]]:
    """Gives the inputs for each partition that the Dagster run is for."""
    if not (partitions := plan.pipeline.partitions):
        return [given]
    if not (context.has_partition_key or context.has_partition_key_range):
        raise PlainFailure(f'"{plan.pipeline.name}" has partitions. Choose one, or launch a backfill.')
    return [{**given, partitions.input: key} for key in context.partition_keys]


class _Materializing(Leader):
    """Dagster's side of a leg, for the driver. No step has an op of its own."""

    def __init__(self, context: dg.AssetExecutionContext, session: Session, selected: list[dg.AssetKey]) -> None:
        super().__init__(session, context.run)
        self._context, self._selected = context, selected
        self.told: dict[dg.AssetKey, tuple[Node, list[AssetEvent]]] = {}

    def lead(self) -> str:
        self._take_over_inputs()
        list(self.events())
        run = self.session.run
        self._context.log.info(f"`wf show {run.id[:8]}` has every step, prompt and reply of this run.")
        return run.record.status

    def prepare(self, node: Node) -> Callable[[], Iterable[dg.DagsterEvent]]:
        return partial(self._do, node)

    def _do(self, node: Node) -> tuple[()]:
        key = asset_key(self.session.plan, node.step_name)
        events: list[Any]
        if coordinator := self.session.coordinator_for(node):
            self._context.log.info(f'Step "{node.step_name}" goes to a worker.')
            events = list(map(dg.deserialize_value, coordinator.execute(node, None, again=key in self._selected)))
        else:
            events = do_without_op(self.session, node, self._context.log, again=key in self._selected)
        if events:
            self.told[key] = node, events
        return ()

    def _take_over_inputs(self) -> None:
        """Assets are made from the latest of those before them, so they need the inputs that those were made with."""
        session, plan, options = self.session, self.session.plan, self.session.options
        chosen = named_nodes(plan, options.only)
        if not (before := [node for node in plan.upstream(chosen) if node.name and node not in chosen]):
            return
        partition, steps = partition_of(plan.pipeline, options.inputs), {node.step_name for node in before}
        made = last_made(
            session.project, session.storage, plan.pipeline.name, steps, [partition], session.replaced_providers
        )
        if partition in made:
            run, _ = made[partition]
            inputs = {**kept_inputs(plan, run), **options.inputs}
            overrides = overrides_of(Options(**run.options), before)
            session.options = replace(options, inputs=inputs, overrides=overrides)
            if taken := [*(name for name in inputs if name not in options.inputs), *overrides]:
                self._context.log.info(f"Takes {', '.join(taken)} from run {run.id[:8]}, which made the assets before.")

    def find_asset(self, key: dg.AssetKey) -> dg.AssetsDefinition | None:
        job = self._context.job_def
        if not job.asset_layer.has(key):
            return None
        definition = job.asset_layer.get(key).assets_def
        wanted = definition.get_io_manager_key_for_asset_key(key)
        unbound = {name: each for name, each in job.resource_defs.items() if name not in definition.resource_defs}
        return definition.with_resources(unbound) if wanted in unbound else definition


def _results(
    context: dg.AssetExecutionContext, legs: Sequence[_Materializing], selected: list[dg.AssetKey], *, is_complete: bool
) -> Iterator[Any]:
    """An output stands for all the run's partitions, so an asset that one of them lacks is reported by events."""
    others = (key for leg in legs for key in leg.told if key not in selected)
    for key in dict.fromkeys([*others, *selected]):
        events = [event for leg in legs if key in leg.told for event in leg.told[key][1]]
        made = [event for event in events if isinstance(event, dg.AssetMaterialization)]
        if is_output := key in selected and is_complete and len(made) == len(legs):
            yield _output(context, legs, made)
        # Of a range, the partition that did worst gives a check its result.
        checks = sorted(
            (each for each in events if isinstance(each, dg.AssetCheckEvaluation)), key=lambda e: not e.passed
        )
        for check in {each.check_name: each for each in checks}.values():
            if check.asset_check_key in context.selected_asset_check_keys and key in selected:
                yield as_result(check)
            else:
                yield check
        for event in events:
            if isinstance(event, dg.AssetObservation) or (isinstance(event, dg.AssetMaterialization) and not is_output):
                context.log_event(event)


def _output(
    context: dg.AssetExecutionContext, legs: Sequence[_Materializing], made: list[dg.AssetMaterialization]
) -> dg.MaterializeResult[Any]:
    key, session, versions = made[0].asset_key, legs[0].session, [(each.tags or {})[DATA_VERSION] for each in made]
    if len(made) > 1:
        for each in made:
            context.add_asset_metadata(each.metadata, key, each.partition)
        return dg.MaterializeResult(asset_key=key, data_version=dg.DataVersion(digest(versions)), value=None)
    value = session.run.steps.output(legs[0].told[key][0])
    return dg.MaterializeResult(
        asset_key=key,
        metadata=made[0].metadata,
        value=whole(value) if session.io_manager else value,
        data_version=dg.DataVersion(versions[0]),
    )


def _end(context: dg.AssetExecutionContext, legs: Sequence[_Materializing]) -> None:
    """The op succeeds only if all its runs have. Otherwise Dagster would show as done what still waits."""
    if legs[-1].session.run.record.status == "canceled":
        legs[-1].stop()
    runs = [leg.session.run for leg in legs]
    if failed := [run for run in runs if run.record.status not in ("succeeded", "waiting")]:
        advice = "Re-execute from failure, or `wf resume {}`, goes on."
        raise PlainFailure("\n".join(f"{causes(run)}\n{advice.format(run.id[:8])}" for run in failed))
    if waiting := [leg for leg in legs if leg.session.run.record.status == "waiting"]:
        if _decides_the_run(context):
            waiting[0].stop()
        raise PlainFailure("\n".join(leg.ending() for leg in waiting))


def _decides_the_run(context: dg.AssetExecutionContext) -> bool:
    """Whether every other op has succeeded or comes after this one. Else canceling might hide a failure."""
    instance, run, own = context.instance, context.run, context.get_step_execution_context().step.key
    plan = instance.get_execution_plan_snapshot(run.execution_plan_snapshot_id or "")
    done = {own, *(entry.step_key for entry in instance.all_logs(run.run_id, dg.DagsterEventType.STEP_SUCCESS))}
    return all(key in done or own in reachable(key, plan.step_deps) for key in plan.step_keys_to_execute)
