"""A folder of PDFs and a large workbook, beside the release that took a PDF's text in drawing order."""

import datetime as dt
import json
import shutil
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench, Figures, Findings, within
from benchmarks.earlier import EARLIER, unpack_earlier
from benchmarks.folder import Folder
from benchmarks.tickets import require


def measure(bench: Bench) -> Findings:
    files, rows = bench.size(1000, quick=100), bench.size(100_000, quick=5000)
    folder = bench.folder()
    unpack_earlier(folder.root / "earlier")
    _write_invoices(folder.root / "invoices", files)
    _write_workbook(folder.root / "orders.xlsx", rows)
    pdfs, workbook = f"{files:,} PDF invoices of two pages", f"A workbook of {rows:,} rows"
    last_rows: dict[str, object] = {}

    def trial(reader: str, name: str, count: int, *, again: bool = False) -> Figures:
        if not again:
            shutil.rmtree(folder.root / ".wf", ignore_errors=True)
        seconds, found, last = _read(folder, reader, name)
        require(found == count, f"{reader} read {found} rows of {name}, not {count}.")
        require(last_rows.setdefault(name, last) == last, f"The readers disagree on the last row of {name}.")
        return (seconds,)

    figures = bench.medians(
        {
            (pdfs, EARLIER): partial(trial, "earlier", "invoices", files),
            (pdfs, "wf"): partial(trial, "wf", "invoices", files),
            (pdfs, "wf, the next run"): partial(trial, "wf", "invoices", files, again=True),
            (workbook, EARLIER): partial(trial, "earlier", "orders.xlsx", rows),
            (workbook, "wf"): partial(trial, "wf", "orders.xlsx", rows),
        }
    )
    return Findings(
        "Reading documents",
        ("Work", "Reader", "Time"),
        [(*key, f"{seconds:.2f} s") for key, (seconds,) in figures.items()],
        [
            within(work, 1.5, f"commit {EARLIER}", figures[work, "wf"][0], figures[work, EARLIER][0])
            for work in (pdfs, workbook)
        ],
    )


def _read(folder: Folder, reader: str, name: str) -> tuple[float, int, object]:
    seconds, count, last = json.loads(folder.run(f"python documents.py {reader} {name}").output)
    # The two releases put different spaces between the cells of a line.
    return seconds, count, {name: str(cell).split() for name, cell in last.items()}


def _write_invoices(folder: Path, count: int) -> None:
    from reportlab.pdfgen.canvas import Canvas

    folder.mkdir()
    for number in range(count):
        canvas = Canvas(str(folder / f"{number:04}.pdf"))
        for page in range(2):
            for line in range(40):
                height = 800 - 18 * line
                cells = (f"{number}-{40 * page + line}", "Boxes of bolts, zinc plated", line + 1, f"{number % 90}.50")
                for left, cell in zip((50, 130, 400, 480), cells, strict=True):
                    canvas.drawString(left, height, str(cell))
                canvas.line(50, height - 4, 545, height - 4)
            canvas.showPage()
        canvas.save()


def _write_workbook(path: Path, count: int) -> None:
    from openpyxl import Workbook

    book = Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(["id", "customer", "total", "state", "note", "boxes", "paid", "day"])
    for n in range(count):
        day = dt.date(2026, 1, 1 + n % 28)
        sheet.append([n, f"Customer {n % 5000}", n + 0.25, "open", f"The note on order {n}", n % 7, n % 2 == 0, day])
    book.save(path)
