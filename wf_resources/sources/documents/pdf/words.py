"""The words that a PDF's page shows, with their places, from PDFium.

A page takes thousands of calls. They go through `map`, and past ctypes' checks, which would cost more than the parse.
"""

import bisect
import collections
import ctypes
import functools
import itertools
import math
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pypdfium2 import raw  # type: ignore[import-untyped]

from wf_resources.sources.documents.looks import Look, in_font, marked, spelt
from wf_resources.sources.documents.pdf.layout import CELL_GAP, laid_out
from wf_resources.sources.documents.pdf.pieces import Piece

Box = tuple[float, float, float, float]
"""Left, bottom, right and top."""
_Word = tuple[float, float, float, float, str, bool]
"""Left, right, baseline, height, text, and whether a space comes before it."""
_Ways = dict[int, list[_Word]]
"""By the way in which they run, in degrees. Each is turned so that it runs to the right."""

# PDFium joins the lines around a hyphen, and leaves a mark in its place.
_WORD = re.compile("[^\\s\x02\ufffe]+[\x02\ufffe]?|[\x02\ufffe]")
_NO_CHARACTER = re.compile("[\x00\x01\x03-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_SYMBOL = re.compile("[\uf020-\uf0ff]")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdcf\ufe70-\ufefc]")
_BLANK = "___"
"""A form's value may be written over it, so a piece ends there."""
_THIN = 3.0
_WHITE = [255, 255, 255]


@functools.cache
def _bare(name: str, result: Any = ctypes.c_int) -> Callable[..., Any]:
    function: Callable[..., Any] = ctypes.PYFUNCTYPE(result)(
        ctypes.cast(getattr(raw, name), ctypes.c_void_p).value or 0
    )
    function.argtypes = None  # type: ignore[attr-defined]
    return function


def _handle(pointer: Any) -> Any:
    return ctypes.byref(ctypes.c_char.from_address(ctypes.addressof(pointer.contents)))


class _Room:
    """Memory for the answers of many calls, each of up to six numbers."""

    def __init__(self) -> None:
        self._numbers = (ctypes.c_float * 0)()
        self._places: list[Any] = []

    def ask(self, name: str, text: Any, indices: Sequence[int], *wanted: int) -> list[list[float]]:
        if (count := len(indices)) > len(self._places):
            self._numbers = (ctypes.c_float * (12 * count))()
            self._places = [ctypes.byref(self._numbers, 24 * index) for index in range(2 * count)]
        collections.deque(map(_bare(name), itertools.repeat(text), indices, self._places), 0)
        numbers: Any = memoryview(self._numbers).cast("B").cast("f")
        return [numbers[each : 6 * count : 6].tolist() for each in wanted]


_room = _Room()


def page_text(page: Any, additions: list[tuple[Box, str]], strokes: list[Box]) -> tuple[str, bool]:
    """The text with each addition in its place, and whether the page is mostly a picture."""
    rules, is_picture = _survey(page)
    letters = page.get_textpage()
    handle = _handle(letters.raw)
    text = _characters(letters)
    if 2 * len(_NO_CHARACTER.findall(text)) > len(text) - text.count(" "):
        return "", is_picture  # Its fonts do not say which letters they draw, so it is as good as a scan.
    is_mirrored = not text.isascii() and 3 * len(_RIGHT_TO_LEFT.findall(text)) > len(text)
    spans, crop = list(map(re.Match.span, _WORD.finditer(text))), page.get_bbox()
    ways: _Ways = {0: []}
    (_add_words if is_mirrored else _add_runs)(ways, handle, text, spans, crop)
    if struck := _struck(ways[0], rules, strokes):
        ways = {0: []}
        _add_words(ways, handle, text, [(n, n + 1) for start, end in spans for n in range(start, end)], crop)
        ways[0] = [_with_stroke(word, struck) for word in ways[0]]
    pieces = {way: _pieces(words, is_mirrored) for way, words in ways.items() if words}
    main = max(ways, key=lambda way: sum(len(word[4]) for word in ways[way])) if len(ways) > 1 else 0
    for box, addition in additions:
        pieces.setdefault(main, []).append(_added(_turned(box, main), addition, pieces.get(main, []), is_mirrored))
    parts = (laid_out(pieces[way]) for way in sorted(pieces, key=lambda way: way != main))
    text = spelt("\n\n".join(parts)).replace("\ufffe", "-").replace("\x02", "-").replace("\0", "")
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"), is_picture


def _survey(page: Any) -> tuple[list[Box], bool]:
    """Puts out text that cannot be seen. Gives the thin lines, and whether the page is mostly a picture."""
    handle, box = _handle(page.raw), (ctypes.c_float * 4)()
    sides = [ctypes.byref(box, 4 * side) for side in range(4)]
    places = range(raw.FPDFPage_CountObjects(page))
    objects = list(map(_bare("FPDFPage_GetObject", _Object), itertools.repeat(handle), places))
    is_text = list(map(raw.FPDF_PAGEOBJ_TEXT.__eq__, kinds := list(map(_bare("FPDFPageObj_GetType"), objects))))
    rules, grounds, pictured, bounds = [], [], 0.0, _bare("FPDFPageObj_GetBounds")
    for each, kind in itertools.compress(zip(objects, kinds, strict=True), map(operator.not_, is_text)):
        if bounds(each, *sides):
            left, bottom, right, top = box[:]
            if kind == raw.FPDF_PAGEOBJ_PATH and top - bottom < _THIN:
                rules.append((left, bottom, right, top))
            elif kind != raw.FPDF_PAGEOBJ_PATH or not _white([each]):
                grounds.append((left, bottom, right, top))
            if kind == raw.FPDF_PAGEOBJ_IMAGE or (kind == raw.FPDF_PAGEOBJ_FORM and _holds_picture(each)):
                pictured += (right - left) * (top - bottom)
    # Invisible text over a picture is a scan's own text, and white text may lie on a dark ground.
    texts, mode = list(itertools.compress(objects, is_text)), _bare("FPDFTextObj_GetTextRenderMode")
    invisible = itertools.compress(texts, map(raw.FPDF_TEXTRENDERMODE_INVISIBLE.__eq__, map(mode, texts)))
    for each in (*invisible, *itertools.filterfalse(mode, _white(texts))):
        bounds(each, *sides)
        left, bottom, right, top = box[:]
        if not any(under[0] < right and left < under[2] and under[1] < top and bottom < under[3] for under in grounds):
            _bare("FPDFPageObj_SetIsActive")(each, 0)
    return rules, pictured > math.prod(page.get_size()) / 3


class _Object(ctypes.c_void_p):
    """As a result, a subclass stays a pointer and does not become a number."""


_levels = (ctypes.c_uint * 4)()
_LEVELS = [ctypes.byref(_levels, 4 * level) for level in range(4)]


def _white(things: list[_Object]) -> list[_Object]:
    colour, (red, green, blue, alpha) = _bare("FPDFPageObj_GetFillColor"), _LEVELS
    return [
        each for each in things if colour(each, red, green, blue, alpha) and _levels[0] == 255 and _levels[:3] == _WHITE
    ]


def _holds_picture(form: _Object) -> bool:
    inside = (_bare("FPDFFormObj_GetObject", _Object)(form, n) for n in range(_bare("FPDFFormObj_CountObjects")(form)))
    return {_bare("FPDFPageObj_GetType")(each) for each in inside} == {raw.FPDF_PAGEOBJ_IMAGE}


def _characters(letters: Any) -> str:
    """One for each that PDFium counts."""
    text: str = letters.get_text_range(errors="replace")
    if len(text) != (count := letters.count_chars()):
        codes = map(_bare("FPDFText_GetUnicode"), itertools.repeat(_handle(letters.raw)), range(count))
        text = "".join(chr(code) if 0 <= code < 0x110000 else "\ufffd" for code in codes)

    def sign(found: re.Match[str]) -> str:
        raw.FPDFText_GetFontInfo(letters, found.start(), name := ctypes.create_string_buffer(128), 128, None)
        font = name.value.decode("latin-1").rpartition("+")[2]
        # LibreOffice draws Symbol's signs with a font of its own.
        return in_font(found[0], "Symbol" if font == "OpenSymbol" else font)

    return text if text.isascii() else _SYMBOL.sub(sign, text)


def _unmixed(text: Any, spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """A word that was drawn in several goes, as one with a footnote's mark is, falls into its letters."""
    starts, lengths = [start for start, _ in spans], [end - start for start, end in spans]
    goes = list(map(_bare("FPDFText_CountRects"), itertools.repeat(text), starts, lengths))
    if max(goes, default=0) < 2:
        return spans
    parts = (
        zip(range(*s), range(s[0] + 1, s[1] + 1), strict=True) if n > 1 else [s]
        for s, n in zip(spans, goes, strict=True)
    )
    return list(itertools.chain.from_iterable(parts))


def _add_runs(ways: _Ways, handle: Any, text: str, spans: list[tuple[int, int]], crop: Box) -> None:
    """Upright words that were drawn in one go with no wide gap, as most are, count as one word."""
    if not spans:
        return
    starts, ends = zip(*spans, strict=True)
    lefts, bottoms, tops = _room.ask("FPDFText_GetLooseCharBox", handle, starts, 0, 3, 1)
    [rights] = _room.ask("FPDFText_GetLooseCharBox", handle, [end - 1 for end in ends], 2)
    goes = list(map(_bare("FPDFText_GetTextObject", ctypes.c_size_t), itertools.repeat(handle), starts))
    reaches = map(CELL_GAP.__mul__, map(operator.sub, tops, bottoms))
    is_far = map(operator.gt, map(operator.sub, lefts[1:], rights), reaches)
    breaks = list(itertools.compress(itertools.count(1), map(operator.or_, is_far, map(operator.ne, goes[1:], goes))))
    firsts, afters = [0, *breaks], [*breaks, len(spans)]
    begins, stops = [starts[first] for first in firsts], [ends[after - 1] for after in afters]
    counts = map(_bare("FPDFText_CountRects"), itertools.repeat(handle), begins, map(operator.sub, stops, begins))
    matrices = _room.ask("FPDFText_GetMatrix", handle, begins, 0, 1, 5)
    crop_left, crop_bottom, crop_right, crop_top = crop
    add, has_blanks = ways[0].append, _BLANK in text
    for first, after, begin, stop, count, a, b, y in zip(firsts, afters, begins, stops, counts, *matrices, strict=True):
        left, right, height = lefts[first], rights[after - 1], tops[first] - bottoms[first]
        is_plain = count == 1 and not b and a > 0 < height and bottoms[after - 1] < tops[first] and y < tops[after - 1]
        is_plain = is_plain and not (has_blanks and _BLANK in text[begin:stop])
        if is_plain and crop_left < left < right < crop_right and crop_bottom < y < crop_top and y > bottoms[first] - 1:
            add((left, right, y, height, text[begin:stop], text[begin - 1].isspace()))
        else:
            _add_words(ways, handle, text, spans[first:after], crop)


def _add_words(ways: _Ways, handle: Any, text: str, spans: list[tuple[int, int]], crop: Box) -> None:
    spans = _unmixed(handle, spans)
    starts, lasts = [start for start, _ in spans], [end - 1 for _, end in spans]
    firsts = _room.ask("FPDFText_GetLooseCharBox", handle, starts, 0, 3, 2, 1)
    ends = _room.ask("FPDFText_GetLooseCharBox", handle, lasts, 0, 3, 2, 1)
    matrices = _room.ask("FPDFText_GetMatrix", handle, starts, 0, 1, 4, 5)
    crop_left, crop_bottom, crop_right, crop_top = crop
    for (start, end), left, bottom, right, top, left2, bottom2, right2, top2, a, b, x, y in zip(
        spans, *firsts, *ends, *matrices, strict=True
    ):
        is_spaced = text[start - 1].isspace()
        if top <= bottom or top2 <= bottom2:  # Its font is missing, and states no size.
            bottom, top = bottom2, top2 = y - 2, y + 8
        if right2 > right:
            right = right2
        elif left2 < left:
            left = left2
        if right < crop_left or left > crop_right or top < crop_bottom or bottom > crop_top:
            continue
        if a > 0 and -0.1 * a < b < 0.1 * a and bottom2 < top and bottom < top2:
            # A scan's text may slope a little. Its line counts where it begins.
            ways[0].append((left, right, y, top - bottom, text[start:end], is_spaced))
            continue
        way = round(math.degrees(math.atan2(b, a)) / 15) * 15 % 360 or 270  # Upright letters, written downwards.
        left, bottom, right, top = _turned((left, min(bottom, bottom2), right, max(top, top2)), way)
        word = (left, right, _turned((x, y, x, y), way)[1], max(top - bottom, 0.1), text[start:end], is_spaced)
        ways.setdefault(way, []).append(word)


def _turned(box: Box, way: int) -> Box:
    cos, sin = math.cos(math.radians(way)), math.sin(math.radians(way))
    corners = [(x * cos + y * sin, y * cos - x * sin) for x in box[::2] for y in box[1::2]]
    across, up = zip(*corners, strict=True)
    return min(across), round(min(up), 2), max(across), max(up)


def _struck(words: list[_Word], rules: list[Box], strokes: list[Box]) -> list[Box]:
    """Of the lines, those that go through words and end with them. A rule of a table or a chart goes on."""
    found = list(strokes)
    words = sorted(words, key=operator.itemgetter(2)) if rules else []
    bases = [word[2] for word in words]
    tallest = max(map(operator.itemgetter(3), words), default=0)
    for left, bottom, right, top in rules:
        middle = (bottom + top) / 2
        near = words[bisect.bisect_left(bases, middle - 0.5 * tallest) : bisect.bisect_left(bases, middle)]
        if hit := [
            word for word in near if 0.12 < (middle - word[2]) / word[3] < 0.5 and word[0] < right and left < word[1]
        ]:
            slack = hit[0][3]
            if min(word[0] for word in hit) - slack < left and right < max(word[1] for word in hit) + slack:
                found.append((left, middle, right, middle))
    return found


def _with_stroke(letter: _Word, strokes: list[Box]) -> _Word:
    left, right, base, height, text, is_spaced = letter
    middle = (left + right) / 2
    is_struck = any(
        each[0] < middle < each[2] and 0.05 < ((each[1] + each[3]) / 2 - base) / height < 0.6 for each in strokes
    )
    return left, right, base, height, marked(text, Look(struck=is_struck)), is_spaced


def _pieces(words: Iterable[_Word], is_mirrored: bool) -> list[Piece]:
    pieces: list[Piece] = []
    piece = Piece(0, 0, math.inf, 0, "", 0)
    for left, right, base, height, text, is_spaced in words:
        if is_mirrored:
            left, right = -right, -left
        reach = CELL_GAP * height
        is_near = -0.5 < base - piece.base < 0.5 and left - piece.right < reach and piece.left - right < reach
        if is_near and not (is_spaced and _BLANK in piece.text[-4:]):
            piece.text += " " + text if is_spaced else text
            if right > piece.right:
                piece.right = right
            elif left < piece.left:
                piece.left = left
        else:
            pieces.append(piece := Piece(left, right, base, height, text, len(pieces)))
    return pieces


def _added(box: Box, text: str, pieces: list[Piece], is_mirrored: bool) -> Piece:
    """On the line of the nearest words beside it, since a field's own name often says nothing."""
    left, bottom, right, top = (-box[2], box[1], -box[0], box[3]) if is_mirrored else box
    beside = [piece for piece in pieces if bottom < piece.base + piece.height / 3 < top]
    near = min(beside, key=lambda piece: (max(left - piece.right, piece.left - right), -piece.base), default=None)
    base, height, order = (near.base, near.height, near.order) if near else (bottom, 10.0, len(pieces))
    return Piece(left, right, base, height, text, order)
