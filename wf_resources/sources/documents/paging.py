"""On which page of a document a passage is."""

import bisect
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Self

from wf_resources.passages import loose_passages
from wf_resources.sources.base import Parse
from wf_resources.sources.documents.document import Document
from wf_resources.sources.files.options import PathOptions
from wf_resources.sources.limits import Unreadable, translating
from wf_resources.values import Json

_HAVE_PAGES = ("pdf", "docx", "pptx", "odt", "xlsx")
_FIRST_WORDS = 5


class Paging:
    def __init__(self, whole: str, pages: list[str]) -> None:
        self._whole = whole
        pages = [page and f"{page}\n\n" for page in pages]
        self._joined = "".join(pages)
        self._ends = list(itertools.accumulate(map(len, pages)))

    @classmethod
    def of(cls, path: Path, cached: Parse, mask: Callable[[Json], Json]) -> Self | None:
        """None for a file that has no pages, or is gone. `mask` changes the text as a `read` step did."""
        document = Document(path, path.name, PathOptions(path=path.name), lambda _: None, cached)
        try:
            with translating():
                if not path.is_file() or document.signature() not in _HAVE_PAGES:
                    return None
            return cls(mask(document.text()), mask(document.pages()))
        except Unreadable:
            return None

    def page_of(self, source: str, offset: int, span: tuple[int, int]) -> int | None:
        """Where the span begins. `source` is the document's text from `offset` on, unless a step has changed it."""
        passage, start = source[span[0] : span[1]], offset + span[0]
        if not self._whole.startswith(source, offset):
            return self._only_page(passage)
        if self._joined.startswith(self._whole):
            return self._page_at(start)
        # The whole differs from its pages, as by a note on a scan. So the passage's repeats are counted in both.
        for part in (passage, " ".join(passage.split(maxsplit=_FIRST_WORDS)[:-1])):
            repeats = [end for _, end in loose_passages(part, self._whole)]
            places = [place for place, _ in loose_passages(part, self._joined)]
            if len(places) == len(repeats) > (before := bisect.bisect_right(repeats, start)):
                return self._page_at(places[before])
        return None

    def _only_page(self, passage: str) -> int | None:
        pages = {self._page_at(place) for place, _ in loose_passages(passage, self._joined)}
        return pages.pop() if len(pages) == 1 else None

    def _page_at(self, place: int) -> int:
        return bisect.bisect_right(self._ends, place) + 1
