"""Fits a value to a column of an SQL table. A database would round, cut or guess, or not say which column it means."""

import base64
import datetime as dt
import math
import re
import uuid
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import sqlalchemy as sa

from wf_resources.numerals import Ambiguous, is_code, number_in
from wf_resources.sinks.columns import cell_text, fits_float
from wf_resources.values import Json, encode

_TRUTHS = {"true": True, "false": False, "1": True, "0": False, "yes": True, "no": False, "t": True, "f": False}
_BITS = {"TINYINT": 8, "SMALLINT": 16, "MEDIUMINT": 24, "INTEGER": 32}
_TEXT_BYTES = {"TINYTEXT": 2**8, "TEXT": 2**16, "MEDIUMTEXT": 2**24}

Fit = Callable[[Json], object]
"""Gives what the driver is to send. Raises ValueError, whose message says what the column takes."""


def fit_for(kind: Any, dialect: str) -> Fit:
    """For a column of this SQLAlchemy type. Null stays null."""
    if isinstance(kind, sa.String):
        return lambda value: None if value is None else _text(value, kind, dialect)
    if isinstance(kind, sa.JSON):
        return lambda value: None if value is None else encode(value).decode()
    if isinstance(kind, sa.ARRAY):
        inner = fit_for(kind.item_type, dialect)
        return lambda value: None if value is None else _array(value, inner)
    for base, fit in _FITS.items():
        if isinstance(kind, base):
            # A CSV file has no other way to say that a number is missing.
            return lambda value: None if value is None or value == "" else fit(value, kind, dialect)
    return lambda value: cell_text(value) if isinstance(value, dict | list | str) else value


def _text(value: Json, kind: Any, dialect: str) -> str:
    text = cell_text(value)
    if isinstance(kind, sa.Enum):
        if text not in kind.enums:
            raise ValueError(f"one of: {', '.join(kind.enums)}")
    elif kind.length and len(text) > kind.length:
        raise ValueError(f"at most {kind.length} characters")
    if dialect == "postgresql" and "\0" in text:
        raise ValueError("no null character")
    if dialect == "mysql" and len(text.encode()) >= (most := _TEXT_BYTES.get(type(kind).__name__, 2**32)):
        raise ValueError(f"at most {most - 1:,} bytes")
    return text


def _array(value: Json, inner: Fit) -> str:
    """As a literal, which takes the column's own type."""
    if not isinstance(value, list):
        raise ValueError("a list")

    def element(part: Json) -> str:
        if isinstance(part, list):
            return _array(part, inner)
        return "NULL" if (fitted := inner(part)) is None else '"' + re.sub(r'["\\]', r"\\\g<0>", str(fitted)) + '"'

    return "{" + ",".join(map(element, value)) + "}"


def _decimal(value: Json, what: str) -> Decimal:
    if type(value) in (int, float):
        return Decimal(repr(value))
    try:
        number = number_in(value) if isinstance(value, str) else None
    except Ambiguous as error:
        raise ValueError(f"{what}, and {error}") from None
    if number is None:
        raise ValueError(what)
    if is_code(value):
        raise ValueError(f"{what}, and would make {number:f} of it")
    return number


def _integer(value: Json, kind: Any, dialect: str) -> int:
    # MySQL's booleans are small integers.
    number = int(value) if isinstance(value, int) else _decimal(value, "a whole number")
    if number != int(number):
        raise ValueError("a whole number")
    bits = 64 if dialect == "sqlite" else _BITS.get(type(kind).__name__, 64)
    least = 0 if getattr(kind, "unsigned", False) else -(2 ** (bits - 1))
    if not least <= number < least + 2**bits:
        raise ValueError(f"a number from {least:,} to {least + 2**bits - 1:,}")
    return int(number)


def _float(value: Json, kind: Any, dialect: str) -> float:
    if not math.isfinite(number := float(exact := _decimal(value, "a number"))):
        raise ValueError("a smaller number")
    if not fits_float(exact) and Decimal(repr(number)) != exact:
        raise ValueError("a number of at most 15 digits")
    if dialect == "mysql" and getattr(kind, "scale", None) is not None:
        _numeric(value, kind, dialect)
    if dialect != "sqlite" and isinstance(kind, sa.FLOAT | sa.REAL):
        # These hold half the digits. As in a double, the end of a long fraction such as a third's may go.
        is_long_fraction = round(number, 10) != number and abs(number) < 1000
        if float(f"{number:.6g}") != number and not is_long_fraction:
            raise ValueError("a number of at most 6 digits")
    return number


def _numeric(value: Json, kind: Any, dialect: str) -> object:
    number = _decimal(value, "a number")
    if kind.precision:
        digits = kind.precision - (scale := kind.scale or 0)
        if abs(number) >= Decimal(10) ** digits - Decimal(5).scaleb(-scale - 1):
            raise ValueError(f"at most {digits} digits before the point")
        # A float's last digits are noise: 0.1 + 0.2 is not quite 0.3.
        meant = Decimal(f"{value:.14g}") if isinstance(value, float) else number
        if len(f"{meant:f}".partition(".")[2].rstrip("0")) > scale:
            raise ValueError(
                f"at most {scale} digits after the point, as `| round({scale})` gives" if scale else "a whole number"
            )
    if dialect != "sqlite":
        return number
    is_whole = number == int(number) and abs(number) < 10**30
    return _integer(value, kind, dialect) if is_whole else _float(value, kind, dialect)


def _boolean(value: Json, kind: Any, dialect: str) -> bool:
    if (truth := _TRUTHS.get(str(value).strip().lower())) is None:
        raise ValueError("true or false")
    return truth


def _moment(value: Json, what: str) -> dt.datetime:
    try:
        return dt.datetime.fromisoformat(value.strip())
    except (ValueError, AttributeError):
        raise ValueError(what) from None


def _date(value: Json, kind: Any, dialect: str) -> str:
    if (moment := _moment(value, what := "a date such as 2026-01-31")).time() != dt.time():
        raise ValueError(what)
    return moment.date().isoformat()


def _timestamp(value: Json, kind: Any, dialect: str) -> object:
    moment = _moment(value, "a time such as 2026-01-31T09:30:00")
    if dialect == "sqlite":
        return value
    _check_fraction(f"{moment.microsecond:06}", kind, dialect)
    # A column with no zone would drop the offset and keep the hour.
    return moment.astimezone(dt.UTC).replace(tzinfo=None) if moment.tzinfo and not kind.timezone else moment


def _time(value: Json, kind: Any, dialect: str) -> object:
    if dialect != "sqlite" and (fraction := re.search(r"\.(\d+)", cell_text(value))):
        _check_fraction(fraction[1], kind, dialect)
    return cell_text(value) if isinstance(value, dict | list | str) else value


def _check_fraction(digits: str, kind: Any, dialect: str) -> None:
    stated = getattr(kind, "fsp" if dialect == "mysql" else "precision", None)
    if len(digits[:6].rstrip("0")) > (most := (0 if dialect == "mysql" else 6) if stated is None else stated):
        raise ValueError(f"at most {most} digits after the seconds" if most else "whole seconds")


def has_zone(value: Json) -> bool:
    try:
        return _moment(value, "").tzinfo is not None
    except ValueError:
        return False


def _uuid(value: Json, kind: Any, dialect: str) -> str:
    try:
        return str(uuid.UUID(str(value)))
    except ValueError:
        raise ValueError("a UUID") from None


def _bytes(value: Json, kind: Any, dialect: str) -> bytes:
    try:
        return base64.b64decode(value, validate=True)
    except (ValueError, TypeError):
        raise ValueError("bytes, as Base64 text") from None


_FITS: dict[type, Callable[[Json, Any, str], object]] = {
    sa.Boolean: _boolean,
    sa.Integer: _integer,
    sa.Float: _float,
    sa.Numeric: _numeric,
    sa.DateTime: _timestamp,
    sa.Date: _date,
    sa.Time: _time,
    sa.Uuid: _uuid,
    sa.LargeBinary: _bytes,
}
