"""Numbers as people type them. Templates, scores, store imports and writes all read them here."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from decimal import Decimal

_LONGEST = 400
_JSON = re.compile(r"-?(0|[1-9]\d*)(\.(\d{1,2}|\d{4,}))?", re.ASCII)
_CURRENCY = r"(?:US|[ACR])?\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN"
_AMOUNT = re.compile(rf"([-+]?)(?:({_CURRENCY}) ?([-+]?))?([\d.,][\d., 'eE+-]*?)(?: ?({_CURRENCY}))?", re.ASCII)
_WRITTEN_WITH_A_POINT = {"$", "US$", "£", "¥", "₹"}
_EXPONENT = r"([eE][-+]?\d{1,3})?"
_BY_MARK = {
    ".": re.compile(
        rf"(?=\.?\d)(\d*|[1-9]\d{{0,2}}([, ']\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})(\.\d*)?{_EXPONENT}", re.ASCII
    ),
    ",": re.compile(rf"(?=,?\d)(\d*|[1-9]\d{{0,2}}([. ']\d{{3}})+)(,\d+)?{_EXPONENT}", re.ASCII),
}
_SEPARATORS = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_SIGNS = str.maketrans("−’\xa0\u202f\u2009", "-'   ")
_CODE = re.compile(r"\s*(0\d|\+\d[\d ]{6,}$)")


class Ambiguous(ValueError):
    """A text such as 1,250, which is another number in another country."""


def readings(text: str) -> dict[str, Decimal]:
    """The number that the text is, under each decimal mark that fits it. Empty if it is no number."""
    if len(text) > _LONGEST:
        return {}
    if _JSON.fullmatch(text):
        return dict.fromkeys("." if "." in text else ".,", Decimal(text))
    if not text.isascii():
        # Only full-width forms: NFKC would also make 102 of 10².
        text = "".join(unicodedata.normalize("NFKC", c) if c > "\uff00" else c for c in text).translate(_SIGNS)
    text = text.strip()
    if text.startswith("(") and text.endswith(")"):  # As accountants write a loss.
        text = f"-{text[1:-1].strip()}"
    if not (found := _AMOUNT.fullmatch(text)) or (found[1] and found[3]) or (found[2] and found[5]):
        return {}
    sign, digits = found[1] or found[3] or "", found[4]
    marks = [mark for mark, pattern in _BY_MARK.items() if pattern.fullmatch(digits)]
    if found[2] in _WRITTEN_WITH_A_POINT and "." in marks:
        marks = ["."]
    return {mark: Decimal(sign + digits.translate(_SEPARATORS[mark])) for mark in marks}


def decimal_marks(texts: Iterable[str]) -> set[str]:
    """Those that these texts are sure to use: 0,5 shows how the same file means 1.200."""
    return {mark for found in map(readings, texts) if len(found) == 1 for mark in found}


def number_in(text: str, marks: Collection[str] = ()) -> Decimal | None:
    """None if the text is no number. `marks` are its neighbours' decimal marks. Raises Ambiguous."""
    found = readings(text)
    if len(meant := set(found.values())) > 1:
        # With nothing to go by, a point is JSON's. But no price is written 1.250 € to mean 1.25.
        marks = marks or ("." if "." in text and not re.search(_CURRENCY, text) else found)
        if len(meant := {found[mark] for mark in marks}) > 1:
            raise Ambiguous(f'"{text}" may be {min(meant).normalize():f} or {max(meant):f}')
    return next(iter(meant), None)


def is_code(text: str) -> bool:
    """Whether it would lose something as a number, as the postcode 01067 and the phone number +15550100 do."""
    return bool(_CODE.match(text))


def as_json_number(number: Decimal) -> int | float:
    """Whole only if it was written so."""
    return int(number) if number.as_tuple().exponent == 0 else float(number)
