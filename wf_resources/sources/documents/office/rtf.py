"""RTF files."""

import re
from collections.abc import Iterator
from pathlib import Path

from wf_resources.sources.documents.looks import Look, is_of_symbols, joined, marked, spelt
from wf_resources.sources.documents.office.converted import Converted
from wf_resources.sources.documents.parsing import Parsed
from wf_resources.sources.limits import Unreadable

_TOKEN = re.compile(r"\\([a-zA-Z]+)(-?\d+)? ?|\\'([0-9a-fA-F]{2})|\\.|[{}]|[\r\n]+|[^\\{}\r\n]+", re.DOTALL)
_FONT = re.compile(r"\\f(\d+)(?:\\[a-z]+-?\d* ?|\{\\\*[^{}]*\}|\s)*+([^\\{};]+)")
_NOT_TEXT = {"fonttbl", "colortbl", "stylesheet", "info", "pict", "listtext", "pntext", "fldinst", "objdata"}
_MARGINS = re.compile("(header|footer)[lrf]?")
_GROUND = re.compile(r"\\(?:cb|highlight|(?:ch|cl|tr|tscell)?cbpat)(\d+)|\\(?:shp|pict|do)\b")
_RISES = {"super": 1, "up": 1, "sub": -1, "dn": -1, "nosupersub": 0}
_SIGNS = {"emdash", "endash", "bullet", "lquote", "rquote", "ldblquote", "rdblquote"}


def rtf_text(path: Path) -> Parsed:
    source = path.read_bytes().decode("latin-1")
    fonts = {number: name.strip() for number, name in reversed(_FONT.findall(source[:200_000]))}
    parts: dict[str, list[str]] = {"": [], "header": [], "footer": []}
    for margin, token in _marked(source, fonts):
        parts[margin].append(token)
    body = Converted("".join(parts[""]).encode("latin-1"), "rtf")
    # anydoc leaves headers and footers out, so each is given to it as a file of its own.
    start = r"{\rtf1" + "".join(re.findall(r"\\ansicpg\d+", source[:200])) + " "
    header, footer = (
        Converted(f"{start}{''.join(parts[margin])}}}".encode("latin-1"), "rtf").body() if parts[margin] else ""
        for margin in ("header", "footer")
    )
    header, footer = ("\n".join(dict.fromkeys(text.split("\n"))) for text in (header, footer))
    return Parsed([spelt(joined(header, body.body(), body.notes(), footer)).strip()], has_pictures=body.has_pictures)


def _marked(source: str, fonts: dict[str, str]) -> Iterator[tuple[str, str]]:
    """The file's tokens with their looks marked, each after the margin that it is in."""
    look, deleted, is_text, margin, stand_ins = Look(), False, True, "", 1
    around: list[tuple[Look, bool, bool, str, int]] = []
    position = skipped = 0
    whites = _unseen_colours(source)
    while found := _TOKEN.search(source, position):
        token, word, number, position = found[0], found[1], found[2], found.end()
        is_letters = token[0] not in "\\{}\r\n"
        if skipped and (is_letters or found[3]):  # What stands in for a \u in old programs.
            token, skipped = (token[skipped:], max(skipped - len(token), 0)) if is_letters else ("", skipped - 1)
            if not token:
                continue
        if token == "{":
            around.append((look, deleted, is_text, margin, stand_ins))
        elif token == "}":
            inner, skipped = margin, 0
            look, deleted, is_text, margin, stand_ins = around.pop()
            if inner != margin:
                yield inner, r"\par "
            if not around:
                yield margin, token
                return
        elif word == "bin":
            position += max(int(number or 0), 0)
            token = source[found.start() : position]
        elif word in _NOT_TEXT or (token == r"\*" and not source.startswith((r"\shp", r"\footnote"), position)):
            is_text = False
        elif word == "shptxt":
            is_text = True
        elif word and _MARGINS.fullmatch(word):
            margin, token = word[:6], ""
        elif word == "uc":
            stand_ins, token = int(number or 0), ""
        elif word == "u":
            letter, skipped = chr(int(number or 0) % 0x10000), stand_ins
            token = _escaped(marked(letter, look) * (not deleted) if is_text else letter)
        elif word == "plain":
            look, deleted = Look(), False
        elif word == "deleted":
            deleted = number != "0"
        elif word == "v":
            look = look._replace(hidden=number != "0")
        elif word == "cf":
            look = look._replace(is_white=number in whites)
        elif word == "f":
            look = look._replace(font=fonts.get(number, ""))
        elif word in _RISES:
            look = look._replace(rise=_RISES[word] * (number is None or int(number) > 4))
        elif is_text and (is_letters or found[3] or word in _SIGNS or token in (r"\\", r"\{", r"\}", r"\~", r"\_")):
            if look.hidden or look.is_white or deleted:
                continue
            if is_of_symbols(look.font) and (is_letters or found[3]):
                token = _escaped(marked(chr(int(found[3], 16)) if found[3] else token, look))
            elif look.rise:
                before, after = marked("x", Look(rise=look.rise)).split("x")
                token = _escaped(before) + token + _escaped(after)
        yield margin, token + " " * bool(word and word != "bin" and token[-1:].isalnum())
    raise Unreadable("it is an RTF file that was cut short. Get or save it again.")


def _unseen_colours(source: str) -> set[str]:
    """The numbers of white, unless the file has a shade, a shape or a picture on which it could be read."""
    table = re.search(r"\\colortbl([^}]*)", source)
    colours = enumerate("".join(table[1].split()).split(";") if table else ())
    whites = {str(number) for number, colour in colours if r"\red255\green255\blue255" in colour}
    return set() if not whites or set(_GROUND.findall(source)) - {"0", *whites} else whites


def _escaped(text: str) -> str:
    return "".join(rf"\u{ord(letter) - 0x10000 * (ord(letter) > 0x7FFF)}?" for letter in text)
