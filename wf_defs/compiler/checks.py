"""A step's shapes, each of its `expect`, and a score's accuracy as asset checks."""

from collections.abc import Iterator

import dagster as dg

from wf_defs.compiler.assets import asset_key, asset_nodes
from wf_defs.compiler.previews import code, shortened
from wf_defs.engine.plans.plan import Node, Plan
from wf_defs.engine.runs.run import Run
from wf_defs.engine.steps.work import StepWork
from wf_defs.spec.steps import ScoreStep, Step
from wf_resources.secrets import Secrets
from wf_resources.storage.artifacts import Artifact
from wf_resources.values import Json

_SHAPE, _INPUT_SHAPE, _ACCURACY = "shape", "input_shape", "accuracy"
_EXECUTIONS_SEARCHED = 50


def check_specs(plan: Plan, secrets: Secrets) -> Iterator[dg.AssetCheckSpec]:
    for name, node in asset_nodes(plan).items():
        for check, text in secrets.mask(_descriptions(node.step)).items():
            yield dg.AssetCheckSpec(check, asset=asset_key(plan, name), description=text)


def last_result(context: dg.AssetExecutionContext, check: dg.AssetCheckKey) -> Iterator[dg.AssetCheckResult]:
    """Repeats the result of a check that is executed alone. It was made while its step ran, and still stands."""
    history = context.instance.event_log_storage.get_asset_check_execution_history(check, _EXECUTIONS_SEARCHED)
    events = (record.event.dagster_event for record in history if record.event)
    results = (event.event_specific_data for event in events if event)
    if last := next((each for each in results if isinstance(each, dg.AssetCheckEvaluation)), None):
        yield as_result(last, note="As found when the step last ran. Materialize it to check anew.")
    else:
        context.log.warning(f"{check.to_user_string()} is made while its step runs. Materialize the asset.")


def as_result(check: dg.AssetCheckEvaluation, **metadata: Json) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        passed=check.passed,
        asset_key=check.asset_key,
        check_name=check.check_name,
        metadata={**check.metadata, **metadata},
        severity=check.severity,
    )


def check_evaluations(
    run: Run, node: Node, work: StepWork, key: dg.AssetKey, artifact: Artifact | None
) -> Iterator[dg.AssetCheckEvaluation]:
    """A step that failed reports only the checks that made it fail: of the others nothing is known."""
    checks, succeeded = _descriptions(node.step), artifact is not None
    found = work.faults() if checks and (run.progress[node.key].failed or not succeeded) else {}
    faults = {name: found.get(name, []) for name in checks if name != _ACCURACY}
    if figures := score_figures(run, node, artifact):
        yield dg.AssetCheckEvaluation(key, _ACCURACY, passed=succeeded, metadata=figures)
    for name, errors in faults.items():
        if errors or succeeded:
            metadata: dict[str, Json] = {"failed_items": len(errors)}
            if errors:
                metadata["first_error"] = shortened(errors[0])
            severity = dg.AssetCheckSeverity.WARN if errors and succeeded else dg.AssetCheckSeverity.ERROR
            yield dg.AssetCheckEvaluation(key, name, passed=not errors, metadata=metadata, severity=severity)


def score_figures(run: Run, node: Node, artifact: Artifact | None) -> dict[str, Json]:
    """Gives the numbers that Dagster plots. A score that has failed its `expect` has them in its attempt."""
    if not _is_score(node.step) or run.options.preview:
        return {}
    attempts = run.storage.journal.attempts.read(run.id, node.key)
    score: Json = artifact.content if artifact else [{}, *attempts][-1].get("output")
    has_figures = isinstance(score, dict) and score.get("count")
    return {name: score[name] for name in ("accuracy", "low", "high", "count", "correct")} if has_figures else {}


def _is_score(step: Step) -> bool:
    return isinstance(step, ScoreStep) and step.for_each is None


def _descriptions(step: Step) -> dict[str, str]:
    """Describes each of the step's checks, by its name."""
    found = {_INPUT_SHAPE: "The input fits the step's input_schema."} if step.input_schema else {}
    if _is_score(step):
        found[_ACCURACY] = "The share of rows that are right. It fails with the step's `expect`."
    if step.json_schema:
        found[_SHAPE] = "The output fits the step's fields or schema."
    return found | {f"expect_{number}": code(expression) for number, expression in enumerate(step.expect, 1)}
