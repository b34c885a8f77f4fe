"""The `personal_data` rules. A pattern proposes, and a validator decides."""

import functools
import importlib
import ipaddress
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import email_validator
import phonenumbers
from stdnum import iban, luhn

from wf_resources.matching.columns import spoken
from wf_resources.matching.rules import Hit

_BEFORE = r"(?<![0-9A-Za-z])(?<![0-9][.-])"
_AFTER = r"(?![0-9A-Za-z])(?![.-][0-9])"
_LEAD_IN = 40

_CARD = re.compile(
    r"4\d{15}(\d{3})?|(5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3(0[0-5]|[689]\d)\d{11}|(35\d\d|6011|6[245]\d\d)\d{12}(\d{3})?"
)
_FILE_ENDING = re.compile(r"\.(png|jpe?g|gif|svg|webp|ico|css|js|ts|json|html|txt|service|local)$", re.IGNORECASE)
_URL_USER = re.compile(r"""://[^/\s?"'<>,;|]*$""")
_VERSION = re.compile(r"(version|\bver|\bv|release|build|section|chapter|[=~<>]=)\W{0,4}$", re.IGNORECASE)
_DIALLED = r"(?:[ ./()-]{0,3}\d){6,15}"
_PHONE_REGIONS = ("US", "GB", "FR", "AU", "NL", "CH", "DE", "IN", "ES", "IT", "BR")
_GROUPED_REGIONS = _PHONE_REGIONS[:6]
"""Those whose way to group digits is telling by itself."""


@dataclass(frozen=True)
class _Detector:
    rule: str
    pattern: re.Pattern[str]
    accepts: Callable[[str, str], bool]
    """Takes the candidate, and the column's name with the text that leads up to it."""
    may_run_on: bool = False
    """The pattern cannot tell where it ends, so it is also tried without its last groups."""
    cue: re.Pattern[str] | None = None
    """Words of which one must be in the column's name, or shortly before the candidate."""

    def spans(self, text: str, column: str, start: int, end: int) -> Iterator[tuple[int, int]]:
        if self.cue and not (self.cue.search(spoken(column)) or self.cue.search(text, max(0, start - _LEAD_IN), end)):
            return
        while found := self.pattern.search(text, start, end):
            lead_in = f"{spoken(column)} {text[max(0, found.start() - _LEAD_IN) : found.start()]}"
            start, candidate = found.start() + 1, found[0]
            if self.cue and not self.cue.search(lead_in):
                continue
            while candidate and not self.accepts(candidate, lead_in):
                candidate = candidate.rpartition(" ")[0] if self.may_run_on else ""
            if candidate:
                start = found.start() + len(candidate)
                yield found.start(), start


def _is_email(text: str, lead_in: str) -> bool:
    if text.startswith("git@") or _FILE_ENDING.search(text) or _URL_USER.search(lead_in):
        return False
    try:
        email_validator.validate_email(text, check_deliverability=False, test_environment=True)
    except email_validator.EmailNotValidError:
        return False
    return True


def _is_card(text: str, _: str) -> bool:
    digits = re.sub(r"\D", "", text)
    return bool(_CARD.fullmatch(digits) and luhn.is_valid(digits))


def _is_address(text: str, lead_in: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    nobodys = address.is_loopback or address.is_multicast or address.is_reserved or text.startswith("0.")
    return not nobodys and not _VERSION.search(lead_in) and len(re.findall(r"\w+", text)) > 2


@functools.lru_cache(4096)
def _is_phone(text: str, announced: bool) -> bool:
    groups = re.findall(r"\d+", text)
    digits = sum(map(len, groups))
    if text.startswith("+") or (text.startswith("00") and announced):
        number = _parsed(text, "GB")
        if number is None or digits < 8 or re.fullmatch(r"\+\d+\.\d+", text):
            return False
        possible = phonenumbers.is_possible_number_with_reason(number) == phonenumbers.ValidationResult.IS_POSSIBLE
        return phonenumbers.is_valid_number(number) or (possible and digits > 10 and (announced or len(groups) > 2))
    if not 9 <= digits <= 12 or (not announced and (digits < 10 or len(groups) < 2)):
        return False
    for region in _PHONE_REGIONS if announced else _GROUPED_REGIONS if text.lstrip("(")[0] == "0" else ("US",):
        if (number := _parsed(text, region)) and phonenumbers.is_valid_number(number):
            usual = re.findall(r"\d+", phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL))
            if announced or groups in (usual, ["1", *usual]):
                return True
    return False


def _parsed(text: str, region: str) -> phonenumbers.PhoneNumber | None:
    try:
        return phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        return None


def _number(
    rule: str, pattern: str, accepts: Callable[[str, str], bool], may_run_on: bool = False, named: str = ""
) -> _Detector:
    cue = re.compile(rf"(?<![a-z])(?:{named})(?![a-z])", re.IGNORECASE) if named else None
    return _Detector(rule, re.compile(f"{_BEFORE}(?:{pattern}){_AFTER}"), accepts, may_run_on, cue)


def _national_id(validator: str, pattern: str, named: str = "") -> _Detector:
    """One in ten numbers passes a check digit by chance, so bare digits count only where they are `named`."""
    is_valid = importlib.import_module(f"stdnum.{validator}").is_valid
    return _number("national_id", pattern, lambda text, _: is_valid(text.replace(" ", "")), named=named)


_EMAIL = _Detector(
    "email",
    re.compile(r"(?<!\w)(?<!\w[.%+-])\w[\w.%+'-]{0,63}+@(?:[\w-]{1,63}+\.){1,8}[^\W\d_]{2,24}(?![^\W_])"),
    _is_email,
)
_IPV6 = _Detector(
    "ip_address",
    re.compile(r"(?<![\w:])[0-9A-Fa-f]{4}(?::[0-9A-Fa-f]{0,4}){1,6}:[0-9A-Fa-f]{1,4}(?!\w|:\w)"),
    _is_address,
)
# Where two overlap, the earlier in this list wins.
_NUMBERS = (
    _number("iban", r"[A-Za-z]{2}\d\d(?: ?[0-9A-Za-z]){11,30}", lambda text, _: iban.is_valid(text), True),
    _number("card", r"\d{14,19}|\d{4}([ -])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5})", _is_card),
    _number("ip_address", r"\d{1,3}(?:\.\d{1,3}){3}", _is_address),
    _national_id("us.ssn", r"\d{3}-\d\d-\d{4}"),
    _national_id("br.cpf", r"\d{3}\.\d{3}\.\d{3}-\d\d"),
    _national_id("ch.ssn", r"756\.\d{4}\.\d{4}\.\d\d"),
    _national_id("cn.ric", r"\d{6}(?:19|20)\d{9}[\dX]"),
    _national_id("es.dni", r"\d{8}-?[A-Z]"),
    _national_id("es.nie", r"[XYZ]-?\d{7}-?[A-Z]"),
    _national_id("fi.hetu", r"\d{6}[-A]\d{3}[\dA-Y]"),
    _national_id("fr.nir", r"[12] \d\d \d\d \d[\dAB] \d{3} \d{3} \d\d"),
    _national_id("it.codicefiscale", r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]"),
    _national_id("mx.curp", r"[A-Z]{4}\d{6}[HM][A-Z]{5}[\dA-Z]\d"),
    _national_id("us.ssn", r"\d{3} ?\d\d ?\d{4}", named="ssn|social security"),
    _national_id("ca.sin", r"\d{3}[ -]?\d{3}[ -]?\d{3}", named="sin|social insurance"),
    _national_id("de.idnr", r"\d\d ?\d{3} ?\d{3} ?\d{3}", named=r"idnr|steuer\w*|tax id"),
    _national_id("gb.nhs", r"\d{3}[ -]?\d{3}[ -]?\d{4}", named="nhs"),
    _national_id("in_.aadhaar", r"\d{4} ?\d{4} ?\d{4}", named="aadhaa?r"),
    _national_id("nl.bsn", r"\d{9}", named="bsn|burgerservicenummer"),
    _national_id("pl.pesel", r"\d{11}", named="pesel"),
    _national_id("se.personnummer", r"\d{6}(?:\d\d)?-?\d{4}", named="personnummer"),
    # A British National Insurance number has no check digit.
    _number("national_id", r"[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z] ?\d\d ?\d\d ?\d\d ?[A-D]", lambda *_: True),
    _number(
        "phone",
        rf"(?<!\+)(?:\+ ?|\()?\d{_DIALLED}",
        lambda text, _: _is_phone(text, announced=True),
        may_run_on=True,
        named="(?:tele|cell)?phone(?:number|s)?|tel|mobile?|cell|fax|call|whatsapp",
    ),
    _number(
        "phone",
        rf"(?:\+ ?[1-9]|\(?0[1-9]){_DIALLED}|(?:1[ .-])?(?:\(\d{{3}}\) ?|\d{{3}}[.-])\d{{3}}[ .-]\d{{4}}",
        lambda text, _: _is_phone(text, announced=False),
        may_run_on=True,
    ),
)

_DIGITS = re.compile(r"[0-9](?:[^0-9\n]{0,6}+[0-9]){3,}+")
_COLONS = re.compile(r":[0-9A-Fa-f]{0,4}:")
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]{0,10})?")
_TYPOGRAPHY = re.compile("[\xa0\u2007\u2009\u202f\u2010-\u2013\u2212]")
_SHORTEST_NUMBER = 6
_LONGEST_EMAIL = 600
_LETTERS_AROUND = 8


def personal_data(text: str, column: str) -> list[Hit]:
    """The patterns run only near an @ or a few digits, which most text does not have."""
    if not text.isascii():
        # Word processors and web pages set numbers with spaces and dashes of their own.
        text = _TYPOGRAPHY.sub(lambda found: " " if found[0].isspace() else "-", text)
    searches: list[tuple[_Detector, int, int]] = []
    if "@" in text:
        searches.append((_EMAIL, max(0, text.index("@") - 64), text.rindex("@") + _LONGEST_EMAIL))
    if _COLONS.search(text):
        searches.append((_IPV6, 0, len(text)))
    for digits in _DIGITS.finditer(text):
        if len(digits[0]) >= _SHORTEST_NUMBER and not _DATE.fullmatch(digits[0]):
            start, end = max(0, digits.start() - _LETTERS_AROUND), digits.end() + _LETTERS_AROUND
            searches += ((detector, start, end) for detector in _NUMBERS)
    hits: list[Hit] = []
    taken = bytearray(len(text) if searches else 0)
    for detector, *window in searches:
        for start, end in detector.spans(text, column, *window):
            if taken.find(1, start, end) < 0:
                taken[start:end] = b"\1" * (end - start)
                hits.append((start, end, detector.rule))
    return hits
