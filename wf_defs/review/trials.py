"""A comparison: one trial of a pipeline for each set of overrides, all scored on the same rows."""

from collections.abc import Iterable, Sequence
from itertools import product

from wf_defs.engine.plans.plan import Plan
from wf_defs.engine.runs.options import Options
from wf_defs.engine.runs.result import Result
from wf_defs.engine.runs.storage import open_storage
from wf_defs.execution.admission import admit, planned
from wf_defs.review.correcting import Corrector
from wf_defs.review.scores import scores
from wf_defs.review.sheet import Sheet, has_rows
from wf_defs.spec.loading.config import provider_of
from wf_defs.spec.overrides import parse_overrides
from wf_defs.spec.project import Project
from wf_defs.spec.steps import PromptStep, ScoreStep, Step
from wf_resources.errors import UsageError
from wf_resources.scoring import Rules, Tally, sign_test
from wf_resources.values import Json

EVERY_ROW = 2**31 - 1
"""A sample that leaves nothing out still makes a run a trial, which keeps off the real files and databases."""
_MOST_TRIALS = 64


def variants(pairs: Iterable[str]) -> list[dict[str, Json]]:
    """Each combination of the values that are given for each STEP.KEY."""
    values: dict[str, list[Json]] = {}
    for pair in pairs:
        for target, value in parse_overrides([pair]).items():
            if value not in values.setdefault(target, []):
                values[target].append(value)
    combinations = []
    for chosen in product(*values.values()):
        combinations.append(dict(zip(values, chosen, strict=True)))
        if len(combinations) > _MOST_TRIALS:
            raise UsageError(f"That makes more than {_MOST_TRIALS} trials. Vary fewer keys at a time.")
    return combinations


def _acts(project: Project, step: Step) -> bool:
    if isinstance(step, PromptStep):
        provider = provider_of(project.config, step)
        return bool(step.tools or (provider and provider.is_agent))
    return step.kind in ("python", "run", "checkout", "push")


class Comparison:
    """Making one checks every trial, so that none is paid for if another cannot run."""

    def __init__(
        self, project: Project, name: str, sets: Sequence[dict[str, Json]], inputs: dict[str, Json], sample: int | None
    ) -> None:
        self._project, self._inputs, self._sample = project, inputs, sample or EVERY_ROW
        plans = [planned(project, name, Options(overrides=each)) for each in sets]
        self.pipeline = plans[0][1].pipeline.name
        self._varied = [target.partition(".")[0] for target in sets[0]]
        self.step, self.by_corrections = self._judge(plans[0][1])
        self.options = [self._options(plan, each) for (_, plan), each in zip(plans, sets, strict=True)]
        for (changed, plan), options in zip(plans, self.options, strict=True):
            admit(changed, plan, options, project.secrets())
        acting = (node for _, plan in plans for node in plan.every_node() if _acts(project, node.step))
        self.acting = list(
            {node.step_name: None for node in acting if node.with_blocks()[-1].step_name in self.options[0].only}
        )
        """The steps that a trial needs and cannot rehearse."""
        self._first: dict[str, Json] | None = None

    def trial(self, run_id: str) -> dict[str, Json]:
        """The first that has a score is the one that the others are counted against."""
        with open_storage(self._project.root) as storage:
            result = Result(storage, storage.journal.run(run_id))
            figures, usage = self._figures(result), result.usage()
        has_score = bool(figures.get("count"))
        self._first = first = self._first or (figures if has_score else None)
        better = worse = p_value = None
        if first and first["count"] == figures.get("count"):
            ours, theirs = set(figures["wrong"]), set(first["wrong"])
            better, worse = len(theirs - ours), len(ours - theirs)
            p_value = sign_test(better, worse)
        prices = [each for each in (usage.cost_usd, usage.saved_usd) if each is not None]
        lack = "a corrected row among those tried" if self.by_corrections else "a row with a wanted value"
        stopped = "" if result.run.status == "succeeded" else f"The run: {result.message}."
        error = next((each["message"] for each in result.errors), stopped or f"There is not {lack}.")
        return {
            "set": result.run.options["overrides"],
            "run_id": run_id,
            **{name: figures.get(name) for name in ("count", "accuracy", "low", "high")},
            "cost_usd": round(sum(prices), 10) if prices else None,
            "unpriced_calls": usage.unpriced_calls,
            "better": better,
            "worse": worse,
            "p_value": p_value,
            "error": None if has_score else error,
        }

    def _judge(self, plan: Plan) -> tuple[str, bool]:
        """The step that trials are scored by, and whether that is by its corrections."""
        varied = [node for node in plan.nodes.values() if node.step_name in self._varied]
        after = plan.downstream(varied)
        scoring = [n for n in plan.nodes.values() if isinstance(n.step, ScoreStep) and n.step.for_each is None]
        if scoring:
            return next((node for node in scoring if node in after), scoring[0]).step_name, False
        with open_storage(self._project.root) as storage:
            for name in sorted(plan.steps, key=lambda name: name not in self._varied):
                if storage.journal.corrections.of(self.pipeline, name, plan.steps[name].corrections):
                    return name, True
        raise UsageError(
            f'Nothing says which answers of "{self.pipeline}" are right. Add a step such as '
            "`{id: quality, score: {got: FIELD, want: FIELD}}`, or correct some rows in `wf view`."
        )

    def _options(self, plan: Plan, overrides: dict[str, Json]) -> Options:
        """Steps that neither are varied nor lead to the score are left out: they may send or publish."""
        named = [node for node in plan.every_node() if node.step_name in (self.step, *self._varied)]
        outermost = {node.with_blocks()[-1].step_name for node in named}
        needed = plan.upstream(plan.root.nodes[name] for name in outermost)
        only = [name for name, node in plan.root.nodes.items() if node in needed]
        return Options(self._inputs, sample=self._sample, only=only, overrides=overrides, corrections=False)

    def _figures(self, result: Result) -> dict[str, Json]:
        if not self.by_corrections:
            return next((score.figures for score in scores(result) if score.step == self.step), {})
        if not has_rows(result, self.step):
            return {}
        sheet, tally = Sheet(self._project.root, result, self.step), Tally()
        if any(outcome.status == "not_run" for outcome in sheet.outcomes):
            return {}
        corrector = Corrector(sheet)
        for index, correction in sheet.corrections().items():
            want, got = sheet.answer_fields(correction), sheet.answer_fields(sheet.outcomes[index].answer)
            # No two models word a reason alike, so free text counts only where there is nothing else.
            allowed = corrector.allowed(index)
            names = [name for name, value in want.items() if allowed.get(name) or not isinstance(value, str)] or [*want]
            rules, has_answer = Rules(names, names, blank="none"), sheet.outcomes[index].status == "succeeded"
            answers = [got.get(name) for name in names] if has_answer else None
            tally.add(index, rules.mark(answers, [want[name] for name in names]))
        return tally.result()
