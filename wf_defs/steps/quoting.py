"""Holds an output's quotes to their source, and gives each its place and its page."""

import functools
from collections.abc import Mapping
from pathlib import Path

from wf_defs.spec.shapes.quotes import map_quotes, offset_of
from wf_defs.spec.templating.data import choices, kind_of
from wf_resources.errors import BadReply, ItemError
from wf_resources.passages import find_passage
from wf_resources.secrets import Secrets
from wf_resources.sources.documents.cache import Cache
from wf_resources.sources.documents.paging import Paging
from wf_resources.values import Json, shortened
from wf_resources.workspace.paths import from_project

_MISSES_SHOWN = 5


def source_of(row: Json, field: str) -> str:
    """The text that is quoted. Raises ItemError."""
    if isinstance(row, str):
        return row
    fields = row if isinstance(row, Mapping) else {}
    if isinstance(text := fields.get(field), str):
        return text
    if field in fields:
        raise ItemError(f'There is nothing to quote: "{field}" is {kind_of(text)}, not text.')
    raise ItemError(
        f'A quote is looked for in the field "{field}", and the item has none.'
        f"{choices(field, fields, 'Its fields are')} Name the field with `quoting`."
    )


class Quoting:
    """Serves one run."""

    def __init__(self, project: Path, secrets: Secrets) -> None:
        self._project, self._secrets = project, secrets
        self._paging = functools.lru_cache(16)(self._read_paging)

    def placed(self, output: Json, schema: Json, row: Json, field: str) -> Json:
        """Raises BadReply, which names the quotes that are not in the row's field."""
        misses: list[str] = []
        fields = row if isinstance(row, Mapping) else {}

        def place(quote: Json, name: str, cut_fields: list[str]) -> Json:
            source, said = source_of(row, field), quote if isinstance(quote, str) else quote["text"]
            offset = offset_of(row, field, cut_fields)
            if not (span := _stated(quote, source, offset) or find_passage(said, source)):
                misses.append(f"{name}: {shortened(self._secrets.mask(said), 200, quoted=True)}")
                return quote
            start, end = span
            page = self._page(fields, source, offset, span)
            return {"text": source[start:end], "start": offset + start, "end": offset + end, "page": page}

        output = map_quotes(output, schema, place)
        if misses:
            more = f"; and {len(misses) - _MISSES_SHOWN} more" if misses[_MISSES_SHOWN:] else ""
            raise BadReply(
                f"A quote is not in the text. {'; '.join(misses[:_MISSES_SHOWN])}{more}. "
                "Copy one unbroken passage word for word, in whole words, with nothing left out or added."
            )
        return output

    def _page(self, row: Mapping[str, Json], source: str, offset: int, span: tuple[int, int]) -> int | None:
        page, path = row.get("page"), row.get("path")
        if type(page) is int or (isinstance(page, str) and page.isdecimal() and len(page) < 10):
            return int(page)
        paging = self._paging(path) if isinstance(path, str) and "\0" not in path else None
        return paging.page_of(source, offset, span) if paging else None

    def _read_paging(self, name: str) -> Paging | None:
        with Cache(self._project, lambda parsed: self._secrets.mask(parsed) is parsed) as cache:
            return Paging.of(from_project(self._project, name), cache.parse, self._secrets.mask)


def _stated(quote: Json, source: str, offset: int) -> tuple[int, int] | None:
    """The place that a quote already has, if it is still there."""
    if not isinstance(quote, dict) or type(quote.get("start")) is not int or not quote["text"].strip():
        return None
    start = quote["start"] - offset
    return (start, start + len(quote["text"])) if start >= 0 and source.startswith(quote["text"], start) else None
