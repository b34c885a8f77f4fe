"""A table's cell of several lines is drawn whole before the next cell. Read line by line, its sentence would break."""

import bisect
import itertools
from collections.abc import Iterator

from wf_resources.sources.documents.pdf.pieces import BASE, ORDER, Piece

_Stack = list[Piece]


def unwrapped(pieces: list[Piece]) -> list[Piece]:
    """From the top down, with each such cell as one piece on its row's first line."""
    drawn = sorted(pieces, key=ORDER)
    rising = pieces[::-1]
    bases = list(map(BASE, rising))
    changed: dict[int, Piece | None] = {}
    for row in _rows(drawn):
        # What stands above the row's first cell may be the paragraph before the table.
        top = max(stack[0].base for stack in row[1:])
        row[0] = [piece for piece in row[0] if piece.base < top + piece.height / 2] or row[0][-1:]
        own = [piece for stack in row for piece in stack]
        tall = [stack for stack in row if len(stack) > 1]
        if not tall or not (all(map(_is_wrapped, tall)) or (len(tall) == 1 and tall[0] is not row[0])):
            continue
        top, left, right = max(map(BASE, own)), min(each.left for each in own), max(each.right for each in own)
        level = rising[bisect.bisect_left(bases, min(map(BASE, own))) : bisect.bisect_right(bases, top)]
        if sum(each.left < right and left < each.right for each in level) > len(own):
            continue  # Something else is on these lines, so they are rows of their own.
        changed |= dict.fromkeys(map(id, own))
        changed |= {id(stack[0]): _one(stack, top) for stack in row}
    if not changed:
        return pieces
    return sorted(filter(None, (changed.get(id(piece), piece) for piece in pieces)), key=BASE, reverse=True)


def _rows(drawn: list[Piece]) -> Iterator[list[_Stack]]:
    """Stacks of lines that were drawn side by side, from the left."""
    row: list[_Stack] = [drawn[:1]]
    is_tall = False
    for before, piece in itertools.pairwise(drawn):
        drop = before.base - piece.base
        if piece.left >= before.right and drop < (0.3 if len(row[-1]) == 1 and len(row) == 1 else 1.5) * piece.height:
            row.append([piece])
        elif 0.6 * piece.height < drop < 1.5 * piece.height and _is_under(piece, row):
            row[-1].append(piece)
            is_tall = True
        else:
            if is_tall and len(row) > 1:
                yield row
            row, is_tall = [[piece]], False
    if is_tall and len(row) > 1:
        yield row


def _is_under(piece: Piece, row: list[_Stack]) -> bool:
    above = row[-1][-1]
    return piece.left < above.right and above.left < piece.right and (len(row) == 1 or piece.left > row[-2][-1].right)


def _is_wrapped(stack: _Stack) -> bool:
    """Whether a sentence goes on from one line to the next, as it does not in a column of labels or amounts."""
    pairs = itertools.pairwise(piece.text for piece in stack)
    return any(below[0].islower() and (" " in above or not above[-1].isalnum()) for above, below in pairs)


def _one(stack: _Stack, base: float) -> Piece:
    left, right = min(piece.left for piece in stack), max(piece.right for piece in stack)
    return Piece(left, right, base, stack[0].height, " ".join(piece.text for piece in stack), stack[0].order)
