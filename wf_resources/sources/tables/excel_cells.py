"""The cells of an xlsx file that calamine would lose or change. They are rewritten as text before it sees them."""

import datetime as dt
import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from wf_resources.sources.files.office import Package

NO_RESULT = "\ue000no result"
"""Stands for a formula that was saved without its result."""
WHOLE_NUMBER = "\ue000number "
"""Stands before a number with more digits than a float keeps."""

_HEAD = 2**20
_SHEET = re.compile(rb"<(\w+:)?worksheet[\s>]")
_ZEROS = re.compile("0[0 -]*0")
_QUOTED = re.compile(r'"[^"]*"|\\.|\[[^]]{3,}]')
_DAY_AND_HOUR = "22"
_TYPE = re.compile(rb"""\st=["'](\w+)["']""")
_STYLE = re.compile(rb"""\ss=["'](\d+)["']""")


def zero_pattern(code: str) -> str:
    """A number format that pads with zeros, such as 00000-0000, without its escapes. Empty for any other."""
    bare = re.sub(r'["\\]', "", code)
    return bare if _ZEROS.fullmatch(bare) else ""


def padded(number: int, pattern: str) -> str:
    digits = list(str(abs(number)).zfill(pattern.count("0")))
    filled = [digits.pop() if sign == "0" else sign for sign in reversed(pattern)]
    return "-" * (number < 0) + "".join([*digits, *reversed(filled)])


def prepared(path: Path, *, head: bool) -> io.BytesIO | None:
    """A copy with such cells as text, if one is needed. With `head`, each sheet has only its first rows."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        package = Package(archive)
        if not package.main.endswith(".xml"):
            return None
        formats, changed = _Formats(package), {}
        for name in archive.namelist():
            with archive.open(name) as part:
                if not (sheet := _SHEET.search(xml := part.read(2048))):
                    continue
                xml += part.read(_HEAD if head else -1)
                prefix = sheet[1] or b""
                is_cut = head and bool(part.read(1))
            if is_cut and (end := xml.rfind(b"</%brow>" % prefix)) > 0:
                xml = xml[:end] + b"</%brow></%bsheetData></%bworksheet>" % ((prefix,) * 3)
            elif is_cut:
                continue
            if pieces := list(_rewritten(xml, prefix, formats)) or [xml] * is_cut:
                changed[name] = b"".join(pieces)
        if not changed:
            return None
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as new:
            for name in dict.fromkeys(archive.namelist()):
                new.writestr(name, changed.pop(name, b"") or archive.read(name))
    copy.seek(0)
    return copy


class _Formats:
    """The styles whose number format is part of the value."""

    def __init__(self, package: Package) -> None:
        styles = package.xml(next(iter(package.linked(package.main, "styles")), "xl/styles.xml"))
        codes = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("numFmts/numFmt")}
        self.patterns: dict[bytes, str] = {}
        self.moments: set[bytes] = set()
        for index, style in enumerate(styles.iterfind("cellXfs/xf")):
            code = codes.get(number := style.get("numFmtId"), "d h" if number == _DAY_AND_HOUR else "")
            if pattern := zero_pattern(code):
                self.patterns[b"%d" % index] = pattern
            elif "h" in (letters := _QUOTED.sub("", code).lower()) and "[" not in letters:
                self.moments.add(b"%d" % index)
        book = package.xml(package.main)
        settings = book.find("workbookPr")
        # XlsxWriter, and so pandas, saves 0 as each formula's result, and asks Excel to work out the real ones.
        self.is_uncalculated = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("calcPr"))
        is_1904 = settings is not None and settings.get("date1904") in ("1", "true")
        self.epoch = dt.datetime(1904, 1, 1) if is_1904 else dt.datetime(1899, 12, 30)

    def text(self, kind: bytes, style: bytes, value: bytes) -> bytes | None:
        if kind == b"e":
            return value or None
        if kind != b"n":
            return None
        if not value:
            return NO_RESULT.encode()
        if not (whole := re.fullmatch(rb"(-?\d{1,300})(\.0*)?", value)):
            return None
        if style in self.patterns:
            return padded(int(whole[1]), self.patterns[style]).encode()
        if style in self.moments and 60 < int(whole[1]) < 2_900_000:
            # calamine gives a bare date at midnight, which would mix two forms in one column.
            return (self.epoch + dt.timedelta(int(whole[1]))).isoformat().encode()
        return WHOLE_NUMBER.encode() + whole[1] if len(whole[1]) > 15 else None


def _rewritten(xml: bytes, prefix: bytes, formats: _Formats) -> Iterator[bytes]:
    """The sheet in pieces, or none if no cell changes. Each sign starts with fixed text, which is quick to find."""
    value, no_value = b"<%bv>" % prefix, rb"(?!\s*<%bv(?: [^>/]*)?>[^<])" % prefix
    signs = [b't="e"', b"t='e'", value + rb"-?\d{16}", b"</%bf>" % prefix + no_value]
    signs.append(rb"<%bf\b[^>]*/>" % prefix + no_value)
    if formats.is_uncalculated:
        signs.append(stand_in := b"</%bf>%b0<" % (prefix, value))
    if styles := [*formats.patterns, *formats.moments]:
        signs.append(rb"""s=["'](?:%b)["'][^>/]*>(?!%b\d+\.\d*[1-9])""" % (b"|".join(styles), value))
    cell = re.compile(rb"<%bc((?:\s[^>]*)?)(?<!/)>(.*?)</%bc>" % (prefix, prefix), re.DOTALL)
    content = re.compile(rb"<%bv(?: [^>/]*)?>([^<]*)" % prefix)
    done = seen = 0
    for place in sorted(found.start() for sign in signs for found in re.finditer(sign, xml)):
        start, seen = xml.rfind(b"<%bc" % prefix, seen, place), place
        if start < done or not (found := cell.match(xml, start)) or found.end() < place:
            continue
        kind, style, held = _TYPE.search(found[1]), _STYLE.search(found[1]), content.search(found[2])
        if not (held and held[1]) and b"<%bf" % prefix not in found[2]:
            continue
        text = formats.text(kind[1] if kind else b"n", style[1] if style else b"0", held[1].strip() if held else b"")
        if formats.is_uncalculated and stand_in in found[2]:
            text = NO_RESULT.encode()
        if text is not None:
            yield xml[done:start]
            yield b'<%bc%b t="str">%b%b</%bv></%bc>' % (prefix, _TYPE.sub(b"", found[1]), value, text, prefix, prefix)
            done = found.end()
    if done:
        yield xml[done:]
