"""Keeps the project, a run, and each pipeline that it calls within its `budget`."""

from collections.abc import Collection, Mapping

from wf_defs.engine.plans.plan import Plan
from wf_defs.spec.config import ProjectBudget
from wf_resources.errors import BudgetSpent
from wf_resources.journal import Journal
from wf_resources.journal.records import Usage
from wf_resources.journal.spending import ProjectSpending, Spending


class ItemBudgetSpent(BudgetSpent):
    """That of a pipeline which is called for one item. The other items have their own."""


class Budget:
    """The limits that one step's calls count against."""

    def __init__(self, limits: list[tuple[str, Spending, type[BudgetSpent]]]) -> None:
        self.limits = limits

    def admit(self) -> None:
        for position, (whose, spending, error) in enumerate(self.limits):
            if reached := spending.take_call():
                Budget(self.limits[:position]).charge(calls=-1)
                raise error(_spent(whose, spending, *reached))

    def check(self, names: Collection[str] | None = None) -> None:
        """Raises BudgetSpent like `admit`, but counts nothing. `names` are the only limits that matter."""
        for whose, spending, error in self.limits:
            if reached := spending.reached(names):
                raise error(_spent(whose, spending, *reached))

    def has_room_for_reserved(self) -> bool:
        """Other runs may have spent some of it since it was reserved."""
        counted = [spending for _, spending, _ in self.limits if "calls" in spending.limits]
        return all(each.write() and each.spent("calls") <= each.limits["calls"] for each in counted)

    def reserve(self, batch: str, calls: int, tokens: int, usd: float) -> None:
        for _, spending, _ in self.limits:
            spending.reserved[batch] = {"calls": calls, "tokens": tokens, "usd": usd}

    def release(self, batch: str) -> None:
        for _, spending, _ in self.limits:
            spending.reserved.pop(batch, None)

    def charge(self, *, calls: int = 0, tokens: int = 0, usd: float = 0) -> None:
        for _, spending, _ in self.limits:
            spending.add(calls=calls, tokens=tokens, usd=usd)


class Budgets:
    """Those of a plan's pipelines. `place` is the item that the plan is run for, if any."""

    def __init__(
        self, plan: Plan, journal: Journal, run_id: str, place: str | None = None, project: ProjectBudget | None = None
    ) -> None:
        self._plan, self._journal, self._run_id, self._place = plan, journal, run_id, place
        self._opened: dict[str, Spending] = {}
        self._of_project = Budget([])
        if project:
            spending = journal.project_spending(project.per, project.model_dump(exclude_none=True, exclude={"per"}))
            self._of_project.limits.append((f"The project's budget for this {project.per}", spending, BudgetSpent))

    def __bool__(self) -> bool:
        return bool(self._plan.budgets)

    def of(self, key: str, around: Budget | None = None) -> Budget:
        error = ItemBudgetSpent if self._place else BudgetSpent
        own = [
            (f'The budget of "{name}"' if name else "The budget", self._spending(scope), error)
            for scope, (name, _) in self._plan.budgets.items()
            if key.startswith(scope)
        ]
        return Budget([*(around or self._of_project).limits, *own])

    def is_projects_spent(self) -> bool:
        return any(spending.reached() for _, spending, _ in self._of_project.limits)

    def start_from(self, used: Mapping[str, Usage]) -> None:
        """`used` is what each step has spent in earlier legs."""
        for scope in self._plan.budgets:
            self._spending(scope).start_from(_within(scope, used))

    def write(self) -> None:
        """Tells the journal, and so other machines, of all that was spent here."""
        for spending in list(self._opened.values()):
            spending.write()

    def overruns(self, used: Mapping[str, Usage]) -> list[str]:
        """For a preview: the limits that its estimates exceed."""
        warnings = []
        for scope, (_, limits) in self._plan.budgets.items():
            estimates = _figures(_within(scope, used))
            warnings += [
                f"The estimate of {estimates[name]:,.10g} {name} is over the budget of {limit:,.10g}."
                for name, limit in limits.items()
                if estimates[name] > limit
            ]
        for _, spending, _ in self._of_project.limits:
            estimates = _figures(_within("", used))
            warnings += [
                f"The estimate of {estimates[name]:,.10g} {name} is over the {left:,.10g} that the project's budget "
                "has left."
                for name, limit in spending.limits.items()
                if estimates[name] > (left := max(limit - spending.spent(name), 0))
            ]
        return warnings

    def _spending(self, scope: str) -> Spending:
        if scope not in self._opened:
            made = self._journal.spending(self._run_id, scope + (self._place or ""), self._plan.budgets[scope][1])
            self._opened.setdefault(scope, made)
        return self._opened[scope]


def _spent(whose: str, spending: Spending, name: str, spent: float) -> str:
    where = "wf.yaml, or wait for the next" if isinstance(spending, ProjectSpending) else "the pipeline"
    return (
        f"{whose} is spent: {name} stands at {spent:,.10g} of {spending.limits[name]:,.10g}. "
        f"Raise `budget` in {where}, then resume; every answer is kept."
    )


def _figures(usage: Usage) -> dict[str, float]:
    return {"calls": usage.calls, "tokens": usage.tokens, "usd": usage.cost_usd or 0}


def _within(scope: str, used: Mapping[str, Usage]) -> Usage:
    total = Usage()
    for key, usage in used.items():
        if key.startswith(scope):
            total.add(usage)
    return total
