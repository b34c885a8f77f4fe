"""The `group` step."""

import asyncio
import contextlib
from array import array
from collections.abc import Iterable, Iterator, Sequence

from wf_defs.spec.steps import GroupStep
from wf_defs.spec.templating.data import as_text, choices, kind_of
from wf_defs.spec.templating.placeholder import Placeholder
from wf_defs.steps.base import Attempt, Scope, StepRunner
from wf_defs.steps.data.embedding import RowVectors
from wf_resources.errors import ItemError
from wf_resources.learning.grouping import near_repeats, themes
from wf_resources.scoring import fields_of, has_field
from wf_resources.values import Json, LongList


class GroupRunner(StepRunner[GroupStep]):
    """Numbers its input's rows by the meaning of their texts."""

    streams = True

    def prepare(self, scope: Scope) -> Json:
        return {**self.step.group.model_dump(), "rows": self.input(scope)}

    async def run(self, task: Json, attempt: Attempt) -> Json:
        rows, how = task["rows"], self.step.group
        if not isinstance(rows, list | LongList):
            raise ItemError(f"`group` needs a list of rows, but gets {kind_of(rows)}.")
        places = await asyncio.to_thread(self._places, rows)
        if not places:
            return await asyncio.to_thread(self.context.collect, rows)
        with contextlib.closing(RowVectors(self.services, how.embedding, len(places))) as vectors:
            parts = (fields_of(row, how.by) for row in rows if row is not None)
            texts = ("\n".join(as_text(part) for part in each if part is not None) for each in parts)
            await vectors.embed(enumerate(texts), lambda: contextlib.nullcontext(self.context.observer), "`group`")
            if how.count:
                groups = await asyncio.to_thread(themes, vectors, len(places), how.count)
            else:
                groups = await asyncio.to_thread(near_repeats, vectors, len(places), how.similar or 1)
        return await asyncio.to_thread(self.context.collect, _numbered(rows, (places[first] for first in groups)))

    def simulate(self, task: Json, attempt: Attempt) -> Json:
        rows = task["rows"]
        if not isinstance(rows, list | LongList):
            return Placeholder()
        if self.step.group.similar:
            self.context.observer.warn("A preview finds no repeats, so the estimate for later steps may be too high.")
        count = self.step.group.count or len(rows)
        return self.context.collect(_numbered(rows, (index % count for index in range(len(rows)))))

    def _places(self, rows: Sequence[Json]) -> Sequence[int]:
        """Checks the rows, and gives the indices of all but the nulls that stand for failed items."""
        unseen, example, is_replaced, places = self.step.group.by, None, False, array("I")
        for index, row in enumerate(rows):
            if isinstance(row, dict):
                unseen, example = [name for name in unseen if not has_field(row, name)], row
                places.append(index)
                is_replaced |= row.get("group") not in (None, "")
            elif row is not None:
                raise ItemError(f"`group` needs rows with fields, but row {index} is {kind_of(row)}.")
        if unseen and example is not None:
            raise ItemError(f'No row has a field "{unseen[0]}".{choices(unseen[0], example, "The fields are")}')
        if is_replaced:
            raise ItemError('The rows have a field "group" already, which would be lost. Rename it first.')
        return places


def _numbered(rows: Iterable[Json], groups: Iterator[int]) -> Iterator[Json]:
    return ({**row, "group": next(groups)} if isinstance(row, dict) else row for row in rows)
