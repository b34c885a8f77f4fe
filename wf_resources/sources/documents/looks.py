"""The looks of a text that change its meaning, spelt the same way for every format.

A reader puts marks around each run of text. `spelt` then joins the runs that touch, and writes the marks out.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

# Unicode keeps these code points for a program's own use.
_STRUCK, _RAISED, _LOWERED = "\ufdd0\ufdd1", "\ufdd2\ufdd3", "\ufdd4\ufdd5"
_MARK = re.compile("[\ufdd0-\ufdd5]")
_TOUCHING = re.compile("\ufdd1([ \t]*)\ufdd0|\ufdd3\ufdd2|\ufdd5\ufdd4")
_RUNS = [re.compile(f"{pair[0]}([^{pair}]*){pair[1]}") for pair in (_RAISED, _LOWERED, _STRUCK)]
_PLAIN = "0123456789+-−–=()"
_ABOVE = str.maketrans(_PLAIN, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁼⁽⁾")
_BELOW = str.maketrans(_PLAIN, "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₌₍₎")
_SAME_WHEN_RAISED = re.compile(r"st|nd|rd|th|[®©™°*†‡§ªº′¹²³⁰⁴-⁹,.]+", re.IGNORECASE)

_SYMBOLS = {
    0x20: " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼",
    0xA0: "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓",
    0xE0: "◊〈®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪\ufffd〉∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭",
}
_SYMBOL = {code: sign for first, signs in _SYMBOLS.items() for code, sign in enumerate(signs, first)}
_WINGDINGS = dict(
    zip(b" \xfe\xfdx\xa8oq\xfc\xfb\xa7l\x9fnv\xd8\xe0\xe8\xdfJL(*", " ☒☒☒☐☐☐✓✗▪●•■❖➢→→←☺☹☎✉", strict=True)
)
_PRIVATE = 0xF000
"""Office programs add this to the code of a sign in a font of symbols."""


class Look(NamedTuple):
    hidden: bool = False
    struck: bool = False
    rise: int = 0
    """Above 0 for raised text, and below 0 for lowered."""
    font: str = ""
    is_white: bool = False
    """On a white page. Unlike `hidden`, a part of the text may undo it with a colour of its own."""


def marked(text: str, look: Look) -> str:
    if look.hidden or look.is_white:
        return ""
    text = in_font(text, look.font)
    if look.rise and text:
        text = text.join(_RAISED if look.rise > 0 else _LOWERED)
    return text.join(_STRUCK) if look.struck and text else text


def is_of_symbols(font: str) -> bool:
    return _signs(font) is not None


def in_font(text: str, font: str) -> str:
    """The signs that a font of symbols draws for these codes, such as μ for m."""
    if (signs := _signs(font)) is None:
        return text
    codes = (ord(each) - _PRIVATE * (ord(each) >> 8 == _PRIVATE >> 8) for each in text)
    return "".join(signs.get(code, "\ufffd") if 0x20 <= code < 0x100 else chr(code) for code in codes)


def _signs(font: str) -> dict[int, str] | None:
    name = font.lower()
    if name in ("symbol", "symbolmt", "symbol mt"):
        return _SYMBOL
    if name in ("wingdings", "wingdings-regular"):
        return _WINGDINGS
    return {0x20: " "} if name.startswith(("wingdings", "webdings")) else None


def linked(text: str, address: str) -> str:
    """A link's text, and its address unless the text says it or it leads nowhere outside the document."""
    bare = re.sub(r"^(mailto:|tel:|https?://)", "", address := address.strip()).rstrip("/")
    if not text.strip() or not bare or bare in text or address.lower().startswith(("#", "data:", "javascript:")):
        return text
    return f"{text.rstrip()} ({address}){text[len(text.rstrip()) :]}"


def spelt(text: str) -> str:
    """With 10⁵, x^(n), H₂O and ~~struck out~~ in place of the marks."""
    if not _MARK.search(text):
        return text
    text = _TOUCHING.sub(lambda found: found[1] or "", text)
    for run, spell in zip(_RUNS, (_raised, _lowered, "~~{}~~".format), strict=True):

        def spell_inside(found: re.Match[str], spell: Callable[[str], str] = spell) -> str:
            return found[1].replace(inside, spell(inside), 1) if (inside := found[1].strip()) else found[1]

        text = run.sub(spell_inside, text)
    return _MARK.sub("", text)


def _raised(text: str) -> str:
    if _SAME_WHEN_RAISED.fullmatch(text):
        return text
    return f"^({text})" if text.strip(_PLAIN) else text.translate(_ABOVE)


def _lowered(text: str) -> str:
    return f"_({text})" if text.strip(_PLAIN) else text.translate(_BELOW)


def joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
