"""A step's shape and each of its `expect` as an asset check."""

from collections.abc import Iterator

import dagster as dg

from wf_defs.compiler.assets import asset_key, asset_nodes
from wf_defs.compiler.executor import PlainFailure
from wf_defs.compiler.previews import code, shortened
from wf_defs.engine.attempts import demand
from wf_defs.engine.plan import Node, Plan
from wf_defs.engine.run import Run
from wf_defs.spec.steps import Step
from wf_resources.secrets import Secrets
from wf_resources.values import Json, digest

_SHAPE = "shape"


def check_definitions(plan: Plan, job: dg.JobDefinition, secrets: Secrets) -> list[dg.AssetChecksDefinition]:
    """Dagster lists only checks that an op declares, although it is the steps that report them."""
    specs = []
    for name, node in asset_nodes(plan).items():
        descriptions = {_SHAPE: "The output fits the step's fields or schema."} if node.step.json_schema else {}
        descriptions.update({check: code(secrets.mask_text(text)) for check, text in _expectations(node.step).items()})
        key = asset_key(plan, name)
        specs += [dg.AssetCheckSpec(check, asset=key, description=text) for check, text in descriptions.items()]

    def refuse() -> Iterator[dg.AssetCheckResult]:
        raise PlainFailure(f"These checks are made on each output while its step runs. Launch the job {job.name}.")

    names = [f"check_{spec.name}_{digest(spec.asset_key.path)[:12]}" for spec in specs]
    return [dg.multi_asset_check(name=name, specs=[spec])(refuse) for name, spec in zip(names, specs, strict=True)]


def check_evaluations(run: Run, node: Node, key: dg.AssetKey, *, succeeded: bool) -> Iterator[dg.AssetCheckEvaluation]:
    """A step that failed reports only the checks that made it fail: of the others nothing is known."""
    expectations = _expectations(node.step)
    faults: dict[str, list[str]] = {name: [] for name in [*[_SHAPE] * bool(node.step.json_schema), *expectations]}
    if faults and (run.progress[node.key].failed or not succeeded):
        since = run.ledger.record(node).started or 0
        for error in run.storage.journal.attempts.bad_replies(run.id, node.key, since):
            unmet = (name for name, expression in expectations.items() if error.startswith(demand(expression)))
            faults.get(next(unmet, _SHAPE), []).append(error)
    for name, errors in faults.items():
        if errors or succeeded:
            metadata: dict[str, Json] = {"failed_items": len(errors)}
            if errors:
                metadata["first_error"] = shortened(errors[0])
            severity = dg.AssetCheckSeverity.WARN if errors and succeeded else dg.AssetCheckSeverity.ERROR
            yield dg.AssetCheckEvaluation(key, name, passed=not errors, metadata=metadata, severity=severity)


def _expectations(step: Step) -> dict[str, str]:
    return {f"expect_{number}": expression for number, expression in enumerate(step.expect, 1)}
