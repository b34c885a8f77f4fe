"""Deals with what a step that acts on the world did in earlier legs, at places where it has no item now."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from wf_defs.engine.items.items import Items
from wf_defs.engine.plans.plan import Node, Plan
from wf_defs.engine.steps.endings import StepFailed
from wf_defs.spec.steps import WriteStep
from wf_resources.journal.outcomes import LEVEL_BYTES, Remembered, State, packed, short, unpacked
from wf_resources.values import Json

Take = Callable[[int, Json, Remembered], bool]
"""Makes the work that of the item at this index, if it stands."""


class LeftoverWork:
    def __init__(self, items: Items) -> None:
        self._items, self._run, self._node = items, items.run, items.setup.node
        self._log, self._around = items.run.storage.journal.outcomes, packed(items.flow.position.place)

    def sort_out(self, take: Take) -> None:
        """Raises StepFailed if a table would keep rows of items that are gone."""
        if self._node.inner:
            return self._drop_gone_items(self._node.inner)
        items, key = self._items, self._node.key
        wanted = {short(items.tasks.question(index)) for index in items.outcomes.having(State.OPEN)}
        unused = self._hand_on(wanted, take) if wanted else set()
        if items.values is None:
            return None
        self._run.recorder.flush()
        left = [each.outcome for each in self._of(key)]
        gone = [each.place for each in left if each.digest not in wanted or each.place in unused]
        _refuse_rows_left_behind(self._node, list(filter(self._is_gone, gone)))
        if items.outcomes.counts[State.OPEN] or len(gone) < len(left):
            # What is done now may undo that work, so it must not count if its rows come back.
            self._log.void_each(self._run.id, key, [each.place for each in left])
        return None

    def _hand_on(self, wanted: set[int], take: Take) -> set[bytes]:
        """Gives open items what was done for them at another place, or under the step's former name.

        Returns the places of such work that no item has taken.
        """
        items, run, key = self._items, self._run, self._node.key
        run.recorder.flush()
        spare: defaultdict[int | None, list[tuple[str, Remembered]]] = defaultdict(list)
        for step in (key, *run.former_steps):
            for found in self._of(step):
                if found.outcome.digest in wanted:
                    spare[found.outcome.digest].append((step, found))
        taken: defaultdict[str, list[bytes]] = defaultdict(list)
        for index, item in items.with_items(items.outcomes.having(State.OPEN) if spare else ()):
            if offers := spare.get(short(items.tasks.question(index))):
                step, found = offers.pop(0)
                if step != key:
                    found = found._replace(outcome=found.outcome._replace(is_reused=1))
                if take(index, item, found) and step != key:
                    taken[step].append(found.outcome.place)
        run.recorder.flush()
        for step, places in taken.items():
            self._log.void_each(run.id, step, places)
        return {found.outcome.place for offers in spare.values() for _, found in offers}

    def _drop_gone_items(self, plan: Plan) -> None:
        size, gone, seen = len(self._around) + LEVEL_BYTES, defaultdict(list), set()
        for node in plan.every_node():
            for outcome, _ in self._of(node.key):
                if self._is_gone(outcome.place[:size]):
                    gone[node].append(outcome.place)
                else:
                    seen.add(outcome.place[:size])
        for node, places in gone.items():
            _refuse_rows_left_behind(node, places)
            if len(seen) < self._items.outcomes.counts[State.OPEN]:
                self._log.void_each(self._run.id, node.key, places)

    def _of(self, step: str) -> Iterator[Remembered]:
        return self._log.left_over(self._run.id, step, self._around, self._run.record.leg)

    def _is_gone(self, place: bytes) -> bool:
        index = self._items.tasks.index_of(unpacked(place[-LEVEL_BYTES:]))
        return index is None or self._items.outcomes.states[index] == State.SKIPPED


def _refuse_rows_left_behind(node: Node, places: Sequence[bytes]) -> None:
    step = node.step
    if places and isinstance(step, WriteStep) and isinstance(step.write, dict) and not step.write.get("key"):
        raise StepFailed(
            f'Step "{node.step_name}" has added rows to its table for {len(places):,} items that the run no longer '
            "has. Remove this run's rows from the table, and start a new run. With a `key`, a changed row is replaced."
        )
