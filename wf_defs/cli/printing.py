"""What the commands print with: lines, JSON and tables."""

import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

import click

from wf_resources.values import Json, encode_in_pieces

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_NARROWEST, _WIDEST, _GAP = 8, 100, "  "


def printable(text: str) -> str:
    """A model's text must not be able to steer the terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str = "", file: TextIO | None = None) -> None:
    click.echo(printable(text), file)


def warn(message: str) -> None:
    say(f"Warning: {message}", sys.stderr)


def print_json(value: Json) -> None:
    print_pieces(encode_in_pieces(value))


def print_pieces(pieces: Iterable[bytes]) -> None:
    """Prints JSON that is too long to hold at once."""
    sys.stdout.buffer.writelines(pieces)
    sys.stdout.buffer.write(b"\n")
    sys.stdout.buffer.flush()


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], *, fits_terminal: bool = True) -> None:
    """Prints a line for each row. The widest columns are cut to fit a terminal."""
    from rich.cells import cell_len, set_cell_size

    def fitted(text: str, width: int) -> str:
        return set_cell_size(text, width) if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"

    lines = [[" ".join(printable(cell[: 4 * _WIDEST]).split()) for cell in line] for line in (header, *rows)]
    widths = [min(_WIDEST, max(map(cell_len, column))) for column in zip(*lines, strict=True)]
    if fits_terminal and sys.stdout.isatty():
        room = shutil.get_terminal_size().columns - len(_GAP) * (len(widths) - 1)
        while sum(widths) > room and max(widths) > _NARROWEST:
            widths[widths.index(max(widths))] -= 1
    for line in lines:
        click.echo(_GAP.join(map(fitted, line, widths)).rstrip())


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float | None) -> str:
    """Rounding never makes a flawed run look perfect."""
    return "" if share is None else f"{share if share == 1 else min(share, 0.999):.1%}"


def price(cost_usd: float | None, unpriced_calls: int) -> str:
    """A sum that leaves calls out must not pass for the whole."""
    from wf_defs.engine.steps.progress import dollars

    return "" if cost_usd is None else "≥" * bool(unpriced_calls) + dollars(cost_usd)
