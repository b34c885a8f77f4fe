"""The page with one run's data inside it. Each part is an element of its own, which is parsed only when needed."""

from collections import Counter
from collections.abc import Iterator
from html import escape
from itertools import groupby

from wf_defs.page import document
from wf_defs.page.conversation import conversation, entries, files_of
from wf_defs.page.pictures import data_url
from wf_defs.page.run import RunView
from wf_defs.review.sheet import has_rows
from wf_resources.errors import StorageError
from wf_resources.values import Json, encode

MOST_BYTES = 100 * 2**20
"""Of each of these: a step's rows, conversations that went well, those that did not, and attached files."""
ALWAYS_LISTED = 20
_MOST_CHANGES = 5000


def report(view: RunView, comparisons: list[dict[str, Json]], against: RunView | None) -> Iterator[str]:
    result, run = view.result, view.result.run
    yield document.beginning(f"{run.pipeline}, run {run.id[:8]}", served=False)
    said = [f"{run.pipeline}, run {run.id}: {result.message}.", *(error["message"] for error in result.errors)]
    yield f"<noscript><pre>{escape(chr(10).join(said))}</pre></noscript>\n"
    yield _part("runs", {"runs": [each.line for each in (view, against) if each], "comparisons": comparisons})
    yield _part("run", view.summary)
    yield _part("overview", view.overview)
    parts = _Parts(view)
    for number, step in enumerate(view.summary["steps"]):
        name = step["name"]
        if not step["has_rows"]:
            yield _part(f"step-{number}", told := view.step(name))
            yield from parts.files(told["talk"])
            continue
        try:
            yield from parts.rows(number, name)
        except StorageError as error:
            yield _part(f"lost-{number}", str(error))
            continue
        if against and name in against.result.steps and has_rows(against.result, name):
            yield _part(f"changes-{number}", view.changes(name, against, 0, _MOST_CHANGES))
    yield document.END


class _Parts:
    def __init__(self, view: RunView) -> None:
        self._view, self._result = view, view.result
        self._spent: Counter[str] = Counter()
        self._files: set[str] = set()

    def rows(self, number: int, step: str) -> Iterator[str]:
        table, size = self._view.table(step), 0
        rows: list[Json] = []
        for row in table.rows(range(len(table.sheet.items))):
            if (size := size + len(encode(row))) > MOST_BYTES and len(rows) >= ALWAYS_LISTED:
                break
            rows.append(row)
        yield _part(f"rows-{number}", {"columns": table.columns(), "rows": rows})
        yield _part(f"tally-{number}", {**table.tally({}), "left_out": len(table.sheet.items) - len(rows)})
        talks: dict[int, Json] = {}
        for index, talk in self._talks(step, len(rows)):
            kind = "badly" if any(entry["error"] for entry in talk) else "well"
            if self._spent[kind] <= MOST_BYTES or index < ALWAYS_LISTED:
                self._spent[kind] += len(encode(talk))
                talks[index] = talk
                yield from self.files(talk)
            else:
                talks[index] = None
        # `embedded.js` finds a row's by the same division.
        for thousand, own in groupby(sorted(talks), lambda index: index // 1000):
            yield _part(f"talks-{number}-{thousand}", {str(index): talks[index] for index in own})

    def files(self, talk: list[dict[str, Json]]) -> Iterator[str]:
        for name in files_of(talk):
            if name not in self._files and self._spent["files"] <= MOST_BYTES:
                self._files.add(name)
                url = data_url(self._result.storage.artifacts, name)
                self._spent["files"] += len(url or "")
                yield _part(f"file-{name}", url)

    def _talks(self, step: str, count: int) -> Iterator[tuple[int, list[dict[str, Json]]]]:
        """One pass will do where the attempts lie in one record, and no row has moved."""
        result = self._result
        if len(result.rounds(step)) > 1 or result.run.leg > 1:
            return ((index, conversation(result, step, index)) for index in range(count))
        by_item = groupby(result.attempts(step), lambda attempt: attempt["item"])
        return ((index, entries(result, own)) for index, own in by_item if index is not None and index < count)


def _part(name: str, value: Json) -> str:
    # With no "<", no text can end the element or open a comment in it.
    data = encode(value).replace(b"<", rb"\u003c").decode()
    return f'<script type="application/json" id="data-{name}">{data}</script>\n'
