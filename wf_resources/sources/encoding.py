"""Finds out how a text file is encoded, without holding all of it."""

import codecs
import itertools
import re
from pathlib import Path
from typing import TextIO

from wf_resources.sources.limits import Unreadable

_CHUNK = 2**20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_LATIN = ("cp1252", "cp1250", "mac_roman", "cp850")
_OTHERS = ["cp1251", "koi8_r", "cp1253", "cp1255", "cp1256", "cp874", "cp932", "euc_jp", "gb18030", "big5", "euc_kr"]
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1d]")
_FOREIGN_RUN = re.compile(r"[^\x00-\x7f]+")
_IN_WORDS = "’‘´–—…·\xa0\xad"
_BESIDE_WORDS = _IN_WORDS + "“”„«»¿¡°ºª€£¥©®™²§"


class Binary(Unreadable):
    def __init__(self) -> None:
        super().__init__("it is a binary file, not text. Save it as CSV, xlsx, JSON, PDF or text.")


def open_text(path: Path, encoding: str) -> TextIO:
    """Every kind of line end reads as a line feed."""
    return path.open(encoding=encoding)


def find_encoding(path: Path, stated: str | None = None) -> tuple[str, bool]:
    """An encoding in which the whole file can be read, and whether that is a guess."""
    with path.open("rb") as file:
        start = file.read(8192)
    known = codecs.lookup(stated).name if stated else _unicode_form(start)
    encoding = "utf-8-sig" if known in (None, "utf-8") else str(known)
    line = _first_bad_line(path, encoding)
    if line is None:
        return encoding, False
    if not known and (guess := _guess(path)) and _first_bad_line(path, guess) is None:
        return guess, True
    raise Unreadable(
        f"this line is not valid {encoding.removesuffix('-sig').upper()}. "
        "Save the file as UTF-8, or set `encoding` (such as cp1252).",
        line,
    )


def _unicode_form(start: bytes) -> str | None:
    if start.startswith(codecs.BOM_UTF8):
        return "utf-8"
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    if b"\0" in start:
        # Without a mark, UTF-16 shows in the zero half of each ASCII character.
        for encoding, high, low in (("utf-16-le", start[1::2], start[::2]), ("utf-16-be", start[::2], start[1::2])):
            if high.count(0) > max(len(high) / 10, 1, 10 * low.count(0)) and _is_text(start, encoding):
                return encoding
    # A stray control character does not make text binary.
    if len(_CONTROL.findall(start)) > max(len(start) / 50, 1) or b"\0\0" in start:
        raise Binary
    return None


def _is_text(start: bytes, encoding: str) -> bool:
    return not _CONTROL.search(start.decode(encoding, errors="replace").encode())


def _first_bad_line(path: Path, encoding: str) -> int | None:
    try:
        with path.open(encoding=encoding, newline="") as file:
            while file.read(_CHUNK):
                pass
    except UnicodeDecodeError:
        with path.open(encoding=encoding, errors="replace") as file:
            return next((number for number, line in enumerate(file, 1) if "\ufffd" in line), 1)
    except UnicodeError:
        return 1
    return None


def _guess(path: Path) -> str | None:
    with path.open("rb") as file:
        sample = b"".join(line[:_CHUNK] for line in itertools.islice((x for x in file if not x.isascii()), 200))
    if b"\0" in sample:
        raise Binary
    as_utf8 = sample.decode(errors="replace")
    broken = as_utf8.count("\ufffd")
    if sum(map(len, _FOREIGN_RUN.findall(as_utf8))) - broken >= broken:
        return None  # UTF-8 with damage in it: any other encoding would garble the sound part.
    # Statistics misjudge the few accents of a Western file, so spelling decides among the Latin code pages.
    oddness, _, latin = min((_oddness(sample, name), rank, name) for rank, name in enumerate(_LATIN))
    if oddness < 0.2:
        return latin
    from charset_normalizer import from_bytes

    best = from_bytes(sample, cp_isolation=[*_OTHERS, latin]).best()
    return best.encoding if best else latin


def _oddness(sample: bytes, encoding: str) -> float:
    """The share of non-ASCII passages that no language in Latin script would spell so."""
    try:
        text = f" {sample.decode(encoding)} "
    except UnicodeDecodeError:
        return 2
    runs = [text[found.start() - 1 : found.end() + 1] for found in _FOREIGN_RUN.finditer(text)]
    odd = sum(len(run) > 6 or any(map(_is_odd, run, run[1:], run[2:])) for run in runs)
    # Rounded, so that one strange word does not outvote the likelier code page.
    return round(odd / len(runs), 1)


def _is_odd(before: str, character: str, after: str) -> bool:
    if character.isalpha():
        return character.isupper() and before.islower()
    if before.isalpha() and after.isalpha():
        return character not in _IN_WORDS
    return (before.isalpha() or after.isalpha()) and character not in _BESIDE_WORDS
