"""The `write` step."""

import asyncio
import dataclasses
import functools
import os
from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING

from wf_defs.spec.checks.write_rules import ONLY_NEW_ADVICE, reads_back
from wf_defs.spec.steps import ReadStep, WriteStep
from wf_defs.spec.templates import render_text
from wf_defs.spec.templating.placeholder import Placeholder
from wf_defs.steps.base import Attempt, Scope, StepContext, StepRunner
from wf_defs.steps.data.options import masked, revealed, validated
from wf_defs.steps.data.paths import locate
from wf_defs.steps.touched import Touched
from wf_resources.errors import ItemError
from wf_resources.sinks import problems, write_file
from wf_resources.sinks.columns import Declared, cell_text, elements_of, is_list
from wf_resources.sinks.databases.keys import ADVICE
from wf_resources.sinks.options import TableOptions
from wf_resources.sinks.written import Write, written_folder
from wf_resources.sources.base import holds_template
from wf_resources.values import Json, digest, digest_large

if TYPE_CHECKING:
    from wf_resources.sinks.databases.receipts import Leftovers, RowReceipt


class WriteRunner(StepRunner[WriteStep]):
    """Writes its input to a file and gives the path, or to a table and gives the number of rows."""

    streams = True

    def __init__(self, step: WriteStep, context: StepContext) -> None:
        super().__init__(step, context)
        self._folder = written_folder(self.services.project, context.run_id)
        self._is_after_only_new = any(isinstance(each, ReadStep) and each.takes_only_new for each in context.earlier)
        self._claims: dict[int, int] = {}
        """For each path or key that an item writes, what it writes there. Both as hashes."""

    def prepare(self, scope: Scope) -> Json:
        value, is_item = self.input(scope), "item" in scope and not self.context.preview
        if isinstance(self.step.write, dict):
            options = masked(self.step.write, ["sql"], scope, self.services)
            if is_item:
                self._claim_rows(validated(TableOptions, options), value)
            return {"options": options, "value": value}
        name = render_text(self.step.write, scope)
        if found := problems(name):
            raise ItemError(found[0])
        if is_item and not self._claim(os.path.normpath(name), digest_large(value)):
            raise ItemError(
                f"Items that differ would both be written to {name}, and only one would be kept. "
                "Remove the repeats first, or give each its own path, as with {{ index }}."
            )
        if self.context.trial:
            suffix = PurePath(name).suffix
            name = f"{name.removesuffix(suffix)}.trial{suffix}"
        return {"path": name, "value": value}

    def _claim(self, place: object, content: object) -> bool:
        return self._claims.setdefault(hash(repr(place)), mark := hash(repr(content))) == mark

    def _claim_rows(self, options: TableOptions, value: Json) -> None:
        """Each item has a transaction of its own, so only the runner sees what they do to each other's rows."""
        rows = [row for row in elements_of(value) if isinstance(row, dict) and not row.get("_error")]
        table, prune = (options.sql, options.table), options.prune
        for row in rows if options.key else ():
            key = [cell_text(row[field]) for field in options.key if row.get(field) is not None]
            if len(key) == len(options.key) and not self._claim((table, "key", key), sorted(row.items())):
                raise ItemError(f"Rows that differ have the same key, {', '.join(key)}. {ADVICE}")
        among = {repr([row.get(field) for field in prune]) for row in rows} if isinstance(prune, list) else [prune]
        content = digest_large(value) if prune else None
        if prune and not all(self._claim((table, "prune", each), content) for each in among):
            raise ItemError("With this `prune`, items would remove each other's rows. Write all rows in one step.")

    async def run(self, task: Json, attempt: Attempt) -> Json:
        if isinstance(self.step.write, dict):
            return await self._write_table(self.step.write["sql"], task, attempt)
        attempt.touched = Touched(self.services.project)
        attempt.touched.add(task["path"], "replaces")
        await asyncio.to_thread(self._write_file, task["path"], task["value"], "item" in attempt.scope)
        return task["path"]

    def _write_file(self, name: str, value: Json, is_item: bool) -> None:
        context = self.context
        path = locate(context, name, writing=True)
        if self._is_after_only_new and not (is_item or context.trial or reads_back(self.step, context.earlier)):
            own = self._folder / f"file-{digest(name)}"
            if path.exists() and not own.exists():
                if is_list(value) and not value:
                    return
                raise ItemError(f"{name} is there already, and {ONLY_NEW_ADVICE}")
            self._folder.mkdir(parents=True, exist_ok=True)
            own.touch()
        declared = self._declared if path.suffix.lower() in (".xlsx", ".parquet") else None
        write_file(path, value, context.observer.warn, name=name, declared=declared)

    @functools.cached_property
    def _declared(self) -> Declared:
        from wf_defs.steps.data.column_types import declared_before

        return declared_before(self.context)

    def simulate(self, task: Json, attempt: Attempt) -> Json:
        if "path" in task:
            return task["path"]
        return Placeholder() if isinstance(task["value"], Placeholder) else len(elements_of(task["value"]))

    async def _write_table(self, url: Json, task: Json, attempt: Attempt) -> int:
        from wf_resources.sinks.databases.sql import TableWrite

        context, attempt.invocation = self.context, task["options"]
        options = validated(TableOptions, task["options"] | {"sql": revealed(url, attempt.scope, self.services)})
        declared = await asyncio.to_thread(lambda: self._declared)
        write = TableWrite(options, task["value"], context.observer.warn, declared, self._failed_before(attempt.scope))
        if context.trial:
            context.observer.warn(f'A trial writes nothing to the table "{options.table}".')
            return await asyncio.to_thread(write.rehearse)
        if not holds_template(url):  # Data in `table` does not make the place itself suspect.
            context = dataclasses.replace(context, paths_are_trusted=True)
        place = functools.partial(locate, context, writing=True)
        noted = Write(attempt.question, self.step.id, task["options"]["sql"], options.table, options.key, options.prune)
        note = functools.partial(noted.note, self._folder)
        try:
            return await asyncio.to_thread(write.write, place, self._receipt(options, attempt), note)
        except asyncio.CancelledError:
            write.cancel()
            raise

    def _failed_before(self, scope: Scope) -> Iterator[Json]:
        """`explode` and other filters leave out the rows that failed, and `prune` must not take them for gone."""
        for step in self.context.earlier:
            if step.tolerate and "item" not in scope and step.id in scope["steps"]:
                rows = elements_of(scope["steps"][step.id]["output"])
                yield from (row for row in rows if row is None or (isinstance(row, dict) and row.get("_error")))

    def _receipt(self, options: TableOptions, attempt: Attempt) -> "RowReceipt":
        from wf_resources.sinks.databases.receipts import RowReceipt

        step = digest([self.context.run_id, self.context.key, attempt.position.place, options.table])
        return RowReceipt(options.table, step, digest([step, attempt.key]), self._folder, self._leftovers)

    @functools.cached_property
    def _leftovers(self) -> "Leftovers":
        from wf_defs.steps.data.new_files import earlier_readers
        from wf_resources.sinks.databases.receipts import Leftovers

        runs = earlier_readers(self.context) if self._is_after_only_new else {}
        folders = {run: written_folder(self.services.project, run) for run in runs}
        return Leftovers(folders, [run for run, is_unfinished in runs.items() if is_unfinished])
