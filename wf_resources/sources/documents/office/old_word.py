"""Word 97 to 2003, whose structures are those of [MS-DOC].

Each letter with a look is overwritten with a stand-in before anydoc reads the file, and is put back with its look.
"""

import bisect
import io
import itertools
import re
import struct
from collections.abc import Iterator
from pathlib import Path

import olefile

from wf_resources.sources.documents.looks import Look, is_of_symbols, joined, marked, spelt
from wf_resources.sources.documents.office.converted import Converted
from wf_resources.sources.documents.parsing import Parsed
from wf_resources.sources.limits import Unreadable

_STAND_IN = "¤"
_WORD_97, _ENCRYPTED, _SECOND_TABLE = 0xC1, 0x100, 0x200
# Where the file's head has the lengths of its texts, and the places of its tables.
_LENGTHS, _STYLES, _RUNS, _FONTS, _PIECES = 0x4C, 0xA2, 0xFA, 0x112, 0x1A2
_DELETED, _HIDDEN, _RISE, _FONT, _SYMBOL, _STYLE = 0x0800, 0x083C, 0x2A48, 0x4A4F, 0x6A09, 0x4A30
_FOR_LETTERS, _AS_THE_STYLE = 2, 0x80
_OPERAND_SIZES = (1, 1, 2, 4, 2, 2, 0, 3)
_FIELD_START, _FIELD_RESULT, _FIELD_END = "\x13\x14\x15"
_ADVICE = "Save it as docx."


def doc_text(path: Path) -> Parsed:
    copy = io.BytesIO(path.read_bytes())
    with olefile.OleFileIO(copy, write_mode=True) as file:
        stream = bytearray(file.openstream("WordDocument").read())
        version, flags = struct.unpack_from("<2xH6xH", stream)
        if version < _WORD_97 or flags & _ENCRYPTED:
            raise Unreadable(f"it is older than Word 97, or has a password. {_ADVICE}")
        reader = _Letters(stream, file.openstream("1Table" if flags & _SECOND_TABLE else "0Table").read())
        # The texts follow each other: the main one, footnotes, margins, macros, comments, endnotes and boxes.
        ends = list(itertools.accumulate(struct.unpack_from("<7I", stream, _LENGTHS)))
        margins, comments, boxes = (reader.lines(ends[n - 1], ends[n]) for n in (2, 4, 6))
        held = []
        for place, width, text in list(reader.letters(0, ends[1])):
            stream[place : place + width] = _STAND_IN.encode("utf-16-le")[:width]
            held.append(text)
        file.write_stream("WordDocument", bytes(stream))
        converted = Converted(copy.getvalue(), "doc")
    parts = joined(converted.body(), converted.notes()).split(_STAND_IN)
    if len(parts) != len(held) + 1:
        raise Unreadable(f"its raised, hidden or deleted text cannot be told from the rest. {_ADVICE}")
    body = "".join(part + text for part, text in zip(parts, [*held, ""], strict=True))
    text = spelt(joined(margins, body, boxes, comments and f"[Comments: {comments}]")).strip()
    return Parsed([text], has_pictures=converted.has_pictures)


class _Letters:
    def __init__(self, stream: bytearray, table: bytes) -> None:
        self._stream, self._table = stream, table
        self._fonts = list(self._font_names())
        self._styles = dict(self._letter_styles())
        self._runs = sorted(self._all_runs())

    def lines(self, first: int, last: int) -> str:
        """A text that anydoc leaves out, with each line once."""
        lines = "".join(text for _, _, text in self.letters(first, last, every=True)).split("\r")
        return "\n".join(filter(None, dict.fromkeys(re.sub(r"[\x00-\x1f]", " ", line).strip() for line in lines)))

    def letters(self, first: int, last: int, every: bool = False) -> Iterator[tuple[int, int, str]]:
        """The place, the width in bytes and the marked text of each letter that has a look."""
        fields: list[bool] = []
        starts = [start for start, _, _ in self._runs]
        for place, width in self._places(first, last):
            letter = self._stream[place : place + width].decode("cp1252" if width == 1 else "utf-16-le", "replace")
            if letter == _FIELD_START:
                fields.append(True)
            elif letter in (_FIELD_RESULT, _FIELD_END):
                fields[-1:] = [False] * (letter == _FIELD_RESULT)
            elif not any(fields):  # What a field is told to do is not shown.
                _, look, symbol = self._runs[bisect.bisect_right(starts, place) - 1]
                has_look = look.hidden or look.rise or is_of_symbols(look.font) or symbol
                if every or letter == _STAND_IN or (has_look and letter > " "):
                    yield place, width, marked(symbol or letter, look)

    def _part(self, head: int) -> bytes:
        start, size = struct.unpack_from("<2I", self._stream, head)
        return self._table[start : start + size]

    def _places(self, first: int, last: int) -> Iterator[tuple[int, int]]:
        pieces = self._part(_PIECES)
        while pieces[0] == 1:
            pieces = pieces[3 + int.from_bytes(pieces[1:3], "little") :]
        count = (len(pieces) - 9) // 12
        bounds = struct.unpack_from(f"<{count + 1}I", pieces, 5)
        for index in range(count):
            [start] = struct.unpack_from("<I", pieces, 9 + 4 * count + 8 * index + 2)
            start, width = ((start & 0x3FFFFFFF) // 2, 1) if start & 0x40000000 else (start, 2)
            for position in range(max(first, bounds[index]), min(last, bounds[index + 1])):
                yield start + width * (position - bounds[index]), width

    def _font_names(self) -> Iterator[str]:
        rest = self._part(_FONTS)[4:]
        while rest:
            yield rest[40 : rest[0] + 1].decode("utf-16-le", "replace").partition("\0")[0]
            rest = rest[rest[0] + 1 :]

    def _letter_styles(self) -> Iterator[tuple[int, tuple[int, dict[int, int]]]]:
        """By its number: the style that each is based on, and what it changes."""
        sheet = self._part(_STYLES)
        head, count, fixed = struct.unpack_from("<3H", sheet)
        at = 2 + head
        for number in range(count):
            style = sheet[at + 2 : at + 2 + int.from_bytes(sheet[at : at + 2], "little")]
            at += 2 + len(style) + len(style) % 2
            if style and style[2] & 0xF == _FOR_LETTERS:
                rest = style[fixed + 4 + 2 * int.from_bytes(style[fixed : fixed + 2], "little") :]
                base = int.from_bytes(style[2:4], "little") >> 4
                yield number, (base, _changes(rest[2 : 2 + int.from_bytes(rest[:2], "little")]))

    def _all_runs(self) -> Iterator[tuple[int, Look, str]]:
        index = self._part(_RUNS)
        count = (len(index) - 4) // 8
        for number in struct.unpack_from(f"<{count}I", index, 4 * count + 4):
            page = bytes(self._stream[512 * number : 512 * number + 512])
            for run, start in enumerate(struct.unpack_from(f"<{page[511]}I", page)):
                at = 2 * page[4 * page[511] + 4 + run]
                yield start, *self._look(page[at + 1 : at + 1 + page[at]] if at else b"")

    def _look(self, changes: bytes) -> tuple[Look, str]:
        own, styled = _changes(changes), dict[int, int]()
        number = own.get(_STYLE, -1)
        for _ in range(20):  # Styles may be based on each other in a ring.
            number, inherited = self._styles.get(number, (-1, {}))
            styled = inherited | styled
        if own.get(_HIDDEN, 0) & _AS_THE_STYLE:  # Or, with its lowest bit, the opposite.
            own[_HIDDEN] ^= styled.get(_HIDDEN, 0)
        found = styled | own
        font = found.get(_SYMBOL, found.get(_FONT, 0)) & 0xFFFF
        hidden = bool((found.get(_DELETED, 0) | found.get(_HIDDEN, 0)) & 1)
        look = Look(hidden, False, {1: 1, 2: -1}.get(found.get(_RISE, 0), 0), "".join(self._fonts[font : font + 1]))
        return look, chr(found[_SYMBOL] >> 16) if _SYMBOL in found else ""


def _changes(packed: bytes) -> dict[int, int]:
    found = {}
    while len(packed) > 2:
        code = int.from_bytes(packed[:2], "little")
        size = _OPERAND_SIZES[code >> 13] or packed[2] + 1
        found[code], packed = int.from_bytes(packed[2 : 2 + size], "little"), packed[2 + size :]
    return found
