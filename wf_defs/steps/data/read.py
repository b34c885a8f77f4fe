"""The `read` step."""

import asyncio
import contextlib
import dataclasses
import functools
import threading
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, cast

from wf_defs.spec.steps import ReadStep
from wf_defs.spec.templating.placeholder import TEXT, Placeholder
from wf_defs.steps.base import Attempt, Scope, StepContext, StepRunner
from wf_defs.steps.data.column_types import SourceTypes
from wf_defs.steps.data.new_files import NewFiles, taken_over
from wf_defs.steps.data.options import masked, revealed, validated
from wf_defs.steps.data.paths import locate
from wf_resources.errors import ItemError, StepError
from wf_resources.sources import SOURCES, source_name
from wf_resources.sources.base import Reading, Source, holds_template
from wf_resources.sources.documents.cache import Cache
from wf_resources.sources.files.source import PathSource
from wf_resources.sources.plain import plain
from wf_resources.values import Json, digest, encode

_FAILURES_SHOWN = 10


class ReadRunner(StepRunner[ReadStep]):
    """Reads from one of the sources."""

    runs_in_preview = True

    def __init__(self, step: ReadStep, context: StepContext) -> None:
        super().__init__(step, context)
        self._written = step.options
        name = source_name(self._written)
        if name is None:
            raise StepError(f"`read` names no source. Give it one of: {', '.join(SOURCES.names())}.")
        self._kind = SOURCES[name]
        self._secret_options = [option for option in self._kind.secret_options if option in self._written]
        self._is_built_in = self._kind.__module__.startswith("wf_resources.")
        if self._is_built_in and not holds_template(self._written[name]):
            # Data in `params` or `include` does not make the place itself suspect.
            context = dataclasses.replace(context, paths_are_trusted=True)
        self._reading = Reading(
            self.services.project,
            functools.partial(locate, context),
            context.observer.warn,
            load_asset=self.services.kept.get("load_asset"),
            declare=SourceTypes(context, step),
        )

    def prepare(self, scope: Scope) -> Json:
        options = self._kind.bind(self._written, masked(self._written, self._secret_options, scope, self.services))
        return {"options": options, "stamp": self._stamp(options)}

    def is_gone(self, task: Json) -> bool:
        return self._kind is PathSource and task["stamp"] is None

    async def run(self, task: Json, attempt: Attempt) -> Json:
        options = task["options"]
        if self.context.preview and TEXT.encode() in encode(options):
            return Placeholder()
        if self.context.preview and self.is_gone(task):
            # The checker has refused a missing file that no earlier step could make.
            self.context.observer.warn(f"{options['path']} does not exist. An earlier step must make it.")
            return Placeholder()
        if gone := self.context.own_changes.removed(self.context.key, options):
            raise ItemError(
                f"Its files must be read again, but the run has moved or removed {len(gone):,} of them, such as "
                f"{gone[0]}, whose rows would be lost. Put those back, and resume. "
                "With `only: new`, files that come later wait for the next run."
            )
        attempt.invocation = options
        secret = {name: revealed(self._written[name], attempt.scope, self.services) for name in self._secret_options}
        source, cancelled = self._source(options | secret), threading.Event()
        try:
            return await asyncio.to_thread(self._read_alone, source, options, attempt, cancelled)
        except asyncio.CancelledError:
            cancelled.set()
            source.cancel()
            raise

    def _read_alone(self, source: Source[Any], options: Json, attempt: Attempt, cancelled: threading.Event) -> Json:
        """Two runs that start together must not both take the same files for new."""
        turn = self.context.journal.locks.turn(digest(["new files", self.context.pipeline]), cancelled)
        with turn if self._takes_only_new(options) else contextlib.nullcontext():
            return self._read(source, options, attempt, cancelled)

    def _read(self, source: Source[Any], options: Json, attempt: Attempt, cancelled: threading.Event) -> Json:
        context, history = self.context, None
        if self._takes_only_new(options):
            history = NewFiles(context, attempt.position.place or "")
        failures: list[str] = []
        with Cache(self.services.project, lambda parsed: self.services.secrets.mask(parsed) is parsed) as cache:
            source.reading = dataclasses.replace(
                source.reading, cached=cache.parse, history=history, failed=failures.append
            )
            value = source.read()
            if isinstance(value, Iterator):
                with contextlib.closing(self._rows(value, cancelled)) as rows:
                    value = context.collect(rows)
            else:
                value = self._taken(value)
        if failures:
            self._judge(failures, value)
            attempt.failed_parts = len(failures)
        if history and not (context.trial or context.preview or cancelled.is_set()):
            history.save()
        return value

    def _judge(self, failures: list[str], rows: Json) -> None:
        """Raises ItemError if more files have failed than `tolerate` allows."""
        count, allowed = len({row["path"] for row in rows}), self.step.tolerate
        most = allowed if isinstance(allowed, int) else count * float(allowed.removesuffix("%")) / 100
        summary = f"{len(failures)} of {count} files cannot be read"
        lines = "".join(f"\n  {failure}" for failure in failures[:_FAILURES_SHOWN])
        lines += f"\n  and {len(failures) - _FAILURES_SHOWN} more" * (len(failures) > _FAILURES_SHOWN)
        if len(failures) > most:
            raise ItemError(f"{summary}. To go on without them, set `tolerate` or `exclude`.{lines}")
        self.context.observer.warn(f"{summary}, which `tolerate` allows:{lines}")

    def _taken(self, value: Json) -> Json:
        value = value if self._is_built_in else plain(value)
        if self.services.secrets.longest and (names := self.services.secrets.plain_words_in(value)):
            raise StepError(
                f"The data holds the value of {' and '.join(names)}, a secret that is a plain word. Masking it would "
                "change the data. Choose a less common secret, or if it is none, take it out of `secrets`."
            )
        return value

    def _rows(self, rows: Iterator[Json], cancelled: threading.Event) -> Generator[Json, None, None]:
        try:
            for row in rows:
                if cancelled.is_set():
                    raise ItemError("The read was cancelled.")
                yield self._taken(row)
        finally:
            if hasattr(rows, "close"):
                rows.close()

    def _takes_only_new(self, options: dict[str, Json]) -> bool:
        return self.step.takes_only_new and bool(options["only"])  # A template may give null.

    def _stamp(self, options: dict[str, Json]) -> Json:
        if self._kind is not PathSource:
            return None
        if self._takes_only_new(options) and not self.context.preview:
            # A resume keeps the files of the first leg. What has come or changed since is the next run's.
            return taken_over(self.context)
        own, files = self.context.own_changes, list[tuple[str, Path]]()

        def look() -> Json:
            try:
                found = cast(PathSource, self._source(options)).files()
            except ItemError:
                return []  # `run` reports it, as the failure of this item alone.
            files[:] = found or ()
            return found and digest([[name, own.content(path)] for name, path in found])

        stamp = own.as_read(self.context.key, options, look)
        own.watch_for_removal(self.context.key, options, [(name, path) for name, path in files if name])
        return stamp

    def _source(self, options: dict[str, Json]) -> Source[Any]:
        return self._kind(validated(self._kind.Options, options), self._reading)
