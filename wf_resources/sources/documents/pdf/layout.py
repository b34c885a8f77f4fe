"""Puts the pieces of text on a page in the order in which a person reads them.

Columns of running text are read one after the other. All else is read line by line, and what stands apart on a
line is a cell: tabs lie between the cells, with one more for each column that the line leaves empty.
"""

import bisect
import itertools
import math
from collections import Counter
from collections.abc import Iterator

from wf_resources.sources.documents.looks import Look, marked
from wf_resources.sources.documents.pdf.pieces import BASE, LEFT, ORDER, RIGHT, TEXT, Piece
from wf_resources.sources.documents.pdf.wrapped_cells import unwrapped

# Distances are in heights of the text.
CELL_GAP = 0.85
_WORD_GAP = 0.12
_WIDE = 8
_MOST_GUTTERS = 6


_Line = list[Piece]


def laid_out(pieces: list[Piece]) -> str:
    regions = _regions(sorted(pieces, key=BASE, reverse=True), _MOST_GUTTERS)
    return "\n\n".join(_text(_lines_of_cells(region)) for region in regions if region)


def _lines_of_cells(pieces: list[Piece]) -> list[_Line]:
    lines = [_cells(line) for line in _lines(pieces)]
    orders = [cell.order for line in lines for cell in line]
    if len(orders) == len(lines) or (orders == sorted(orders) and min(map(len, lines)) > 1):
        return lines  # It has no cells, or full rows that were drawn one after the other.
    cells = sorted((cell for line in lines for cell in line), key=BASE, reverse=True)
    joined = unwrapped(cells)
    return lines if joined is cells else [_cells(line) for line in _lines(joined)]


def _regions(pieces: list[Piece], depth: int) -> Iterator[list[Piece]]:
    """The parts that have no columns of running text. Here and below, pieces come from the top down."""
    for gutter in dict.fromkeys(_gutters(pieces, depth)):
        parts = [(band, not crosses and _are_columns(band, gutter)) for band, crosses in _bands(pieces, gutter)]
        if not any(are_columns for _, are_columns in parts):
            continue
        for are_columns, group in itertools.groupby(parts, key=lambda part: part[1]):
            bands = [band for band, _ in group]
            if are_columns:
                for side in (side for band in bands for side in _sides(band, gutter)):
                    yield from _regions(side, depth - 1)
            else:
                yield from _regions([piece for band in bands for piece in band], depth - 1)
        return
    yield pieces


def _runs_on(piece: Piece) -> bool:
    """Whether it looks like a line from the middle of a sentence."""
    return piece.right - piece.left > _WIDE * piece.height and piece.text[0].isalpha() and not piece.text[0].isupper()


def _is_sentence(piece: Piece) -> bool:
    """Or a part of one, and no label of a form."""
    return piece.text.count(" ") > 2 and not piece.text.endswith((":", "?"))


def _gutters(pieces: list[Piece], most: int) -> Iterator[float]:
    """Where a column might end: beside lines of running text, and where the drawing goes back up the page."""
    wide = [piece for piece in pieces if piece.right - piece.left > _WIDE * piece.height]
    starts = Counter(round(piece.left) for piece in wide if _runs_on(piece))
    margin = min(map(LEFT, pieces))
    for start in sorted(start for start, count in starts.most_common(most) if count > 1):
        if margin < start - 1:
            yield max((piece.right for piece in wide if piece.right < start - 1), default=start - 1.5) + 0.5
            yield start - 1
        yield max(piece.right for piece in wide if round(piece.left) == start) + 0.5
    drawn = sorted(pieces, key=ORDER)
    leaps = [
        n for n, (one, next_) in enumerate(itertools.pairwise(drawn), 1) if next_.base - one.base > 1.5 * one.height
    ]
    if leaps:
        for start, end in itertools.islice(itertools.pairwise([0, *leaps, len(drawn)]), most):
            yield min(map(LEFT, drawn[start:end])) - 0.5


def _sides(pieces: list[Piece], gutter: float) -> tuple[list[Piece], list[Piece]]:
    return [each for each in pieces if each.left < gutter], [each for each in pieces if each.left >= gutter]


def _bands(pieces: list[Piece], gutter: float) -> Iterator[tuple[list[Piece], bool]]:
    """The page from the top, cut where text crosses the gutter and between the rows of a table."""

    def crosses(line: _Line) -> bool:
        return any(piece.left < gutter < piece.right for piece in line)

    for is_crossed, lines in itertools.groupby(_lines(pieces), crosses):
        band = [piece for line in lines for piece in line]
        yield from ((part, is_crossed) for part in ([band] if is_crossed else _rows(band, gutter)))


def _rows(band: list[Piece], gutter: float) -> Iterator[list[Piece]]:
    """Cut wherever all above was drawn before all below. Lines that were drawn one by one stay together."""
    lines = _lines(band)
    latest = list(itertools.accumulate((max(map(ORDER, line)) for line in lines), max))
    earliest = list(itertools.accumulate((min(map(ORDER, line)) for line in reversed(lines)), min))[::-1]
    cuts = [0, *(n for n in range(1, len(lines)) if latest[n - 1] < earliest[n]), len(lines)]
    parts = [lines[start:end] for start, end in itertools.pairwise(cuts)]
    row, is_tall = parts[0][:], False
    for above, below in itertools.pairwise(parts):
        gap = (above[-1][0].base - below[0][0].base) / below[0][0].height
        is_tall = is_tall or len(above) > 1
        # The left column may begin higher than the right, and the right may end lower.
        is_head = len(above) == 1 and not _sides(above[0], gutter)[1]
        is_tail = len(below) == 1 and not _sides(below[0], gutter)[0]
        is_alike = gap < 1.4 or (gap < 3.5 and (len(above[0]) > 2) == (len(below[0]) > 2))
        if not ((gap < 1.4 and (is_head or is_tail)) or (is_alike and not is_tall and len(below) == 1)):
            yield [piece for line in row for piece in line]
            row, is_tall = [], False
        row += below
    yield [piece for line in row for piece in line]


def _are_columns(band: list[Piece], gutter: float) -> bool:
    left, right = _sides(band, gutter)
    if not left or not right:
        return False
    lefts, rights = _lines(left), _lines(right)
    flowing = [3 * sum(_runs_on(min(line, key=LEFT)) for line in side) >= len(side) > 1 for side in (lefts, rights)]
    if all(flowing):
        return True
    # Numbers of clauses, labels and amounts share their lines. A side bar or a panel is drawn apart, on its own.
    fewest = min(len(lefts), len(rights))
    is_apart = max(map(ORDER, left)) < min(map(ORDER, right)) or max(map(ORDER, right)) < min(map(ORDER, left))
    if is_apart and fewest > 1 and all(2 * sum(map(_is_sentence, side)) > len(side) for side in (left, right)):
        return True
    if not is_apart or fewest < (3 if any(flowing) else 8):
        return False
    other = right if flowing[0] else left
    if any(flowing) and 2 * sum(len(piece.text) > 25 for piece in other) > len(other):
        return True
    bases = sorted((line[0].base, side) for side, lines in enumerate((lefts, rights)) for line in lines)
    near = 0.3 * band[0].height
    shared = sum(one[1] != other[1] and other[0] - one[0] < near for one, other in itertools.pairwise(bases))
    is_mostly_words = all(2 * sum(piece.text[0].isalpha() for piece in side) > len(side) for side in (left, right))
    return is_mostly_words and shared < 0.75 * fewest


def _lines(pieces: list[Piece]) -> list[_Line]:
    lines: list[_Line] = []
    main = None
    for piece in pieces:
        if main and (
            (drop := main.base - piece.base) == 0
            or drop < min(0.55 * max(main.height, piece.height), 0.9 * min(main.height, piece.height))
        ):
            lines[-1].append(piece)
            if drop and piece.height > 1.05 * main.height:
                main = piece
        else:
            lines.append([main := piece])
    return lines


def _cells(line: _Line) -> _Line:
    line.sort(key=LEFT)
    right = -math.inf
    for piece in line:
        if piece.left - right <= CELL_GAP * piece.height:
            break
        right = piece.right
    else:
        return line
    groups = [[before := line[0]]]
    for piece in line[1:]:
        if piece.left - before.right > CELL_GAP * piece.height:
            groups.append([piece])
        else:
            groups[-1].append(piece)
        before = piece
    return [_cell(group) if group[1:] else group[0] for group in groups]


def _cell(pieces: list[Piece]) -> Piece:
    tallest = max(piece.height for piece in pieces)
    main = max(pieces, key=lambda piece: (piece.height > 0.9 * tallest, len(piece.text), -piece.left))
    text, right = "", pieces[0].left
    for piece in pieces:
        is_spaced = not -main.height < piece.left - right <= _WORD_GAP * main.height
        shift, is_small = (piece.base - main.base) / main.height, piece.height < 0.9 * main.height
        is_raised = shift > (0.15 if is_small else 0.22) and (is_small or (len(piece.text) < 4 and not is_spaced))
        rise = 1 if is_raised else -(shift < -0.08 and is_small and not is_spaced)
        text += " " * is_spaced + marked(piece.text, Look(rise=rise if len(piece.text) < 20 else 0))
        right = max(right, piece.right)
    return Piece(pieces[0].left, right, main.base, main.height, text, main.order)


def _text(lines: list[_Line]) -> str:
    steps = [above[0].base - below[0].base for above, below in itertools.pairwise(lines)]
    usual = sorted(steps)[len(steps) // 4] if steps else 0
    starts_paragraph = [False] + [
        step > max(1.3 * usual, 1.3 * line[0].height) or step > 3 * line[0].height
        for step, line in zip(steps, lines[1:], strict=True)
    ]
    texts = [line[0].text for line in lines]
    for first, last in _tables(lines, starts_paragraph):
        texts[first:last] = _table(lines[first:last])
    return "\n".join(["\n" * gap + text for gap, text in zip(starts_paragraph, texts, strict=True)])


def _tables(lines: list[_Line], starts_paragraph: list[bool]) -> Iterator[tuple[int, int]]:
    """The first line of each, and the one after its last. A table goes on past a gap if its columns do."""
    fullest: _Line = []
    first = last = 0
    is_broken = False
    for index, line in enumerate(lines):
        is_broken = is_broken or starts_paragraph[index]
        if len(line) == 1:
            is_broken = is_broken or not _fits(line, fullest)
            last = last if is_broken else index + 1
            continue
        if not fullest or (is_broken and not _fits(*sorted((line, fullest), key=len))):
            if fullest:
                yield first, last
            first, fullest = index, line
        elif len(line) > len(fullest):
            fullest = line
        last, is_broken = index + 1, False
    if fullest:
        yield first, last


def _fits(line: _Line, other: _Line) -> bool:
    """Whether no cell of one lies across two of the other, and most lie under one."""
    under = [[n for n, each in enumerate(other) if each.left < cell.right and cell.left < each.right] for cell in line]
    columns = [column for each in under for column in each]
    return all(len(each) < 2 for each in under) and len(set(columns)) == len(columns) >= len(line) / 2


def _table(lines: list[_Line]) -> list[str]:
    if len(set(map(len, lines))) == 1 and all(
        max(map(LEFT, each)) < min(map(RIGHT, each)) for each in zip(*lines, strict=True)
    ):
        return ["\t".join(map(TEXT, line)) for line in lines]
    lefts: list[float] = []
    rights: list[float] = []
    for line in sorted(lines, key=len, reverse=True):
        for cell in line:
            first, last = bisect.bisect_right(rights, cell.left), bisect.bisect_left(lefts, cell.right)
            if first >= last:
                lefts.insert(first, cell.left)
                rights.insert(first, cell.right)
            elif last - first == 1 and (cell.left < lefts[first] or cell.right > rights[first]):
                lefts[first], rights[first] = min(lefts[first], cell.left), max(rights[first], cell.right)
    rows = [[""] * len(lefts) for _ in lines]
    for row, line in zip(rows, lines, strict=True):
        for cell in line:
            column = min(bisect.bisect_right(rights, cell.left), len(row) - 1)
            row[column] += " " * bool(row[column]) + cell.text
    return ["\t".join(row).rstrip("\t") for row in zip(*_under_their_headings(rows), strict=True)]


def _under_their_headings(rows: list[list[str]]) -> list[list[str]]:
    """The columns. A heading at the left of its column does not touch the amounts at the right of it."""
    columns: list[list[str]] = []
    for column in map(list, zip(*rows, strict=True)):
        if columns and columns[-1][0] and not any(columns[-1][1:]) and not column[0]:
            columns[-1][1:] = column[1:]
        else:
            columns.append(column)
    return columns
