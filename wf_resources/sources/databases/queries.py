"""The text of an SQL query: what in it is code, and which values it asks for."""

import re
from collections.abc import Mapping

_COMMON = r"--[^\n\r]*|/\*(?!M?!).*?\*/"
_STANDARD = r"'[^']*'|\"[^\"]*\""
_ESCAPED = r"'(?:[^'\\]|\\.|'')*'"
_NOT_CODE = {
    "sqlite": rf"{_COMMON}|{_STANDARD}|`[^`]*`|\[[^]]*]",
    "postgresql": rf"{_COMMON}|\b[eE]{_ESCAPED}|{_STANDARD}|(?<![\w$])\$(?P<tag>\w*)\$.*?\$(?P=tag)\$",
    "mysql": rf"{_COMMON}|#[^\n]*|{_ESCAPED}|\"(?:[^\"\\]|\\.)*\"|`[^`]*`",
}
_PARAMETER = re.compile(r"(?<![:\w]):([^\W\d]\w*)")
_IN = re.compile(r"\b(not\s+)?in\s*(\(\s*)?:([^\W\d]\w*+)(?(2)\s*\)|(?!:))", re.IGNORECASE)
_READS = re.compile(r"[\s(]*(select|with|values|table|show|explain|describe|desc|pragma)\b", re.IGNORECASE)
_INTO = re.compile(r"\binto\b", re.IGNORECASE)


class Query:
    def __init__(self, text: str, dialect: str) -> None:
        # Of the same length as the text, with its strings, quoted names and comments blanked.
        code = re.sub(_NOT_CODE[dialect], lambda found: " " * len(found[0]), text, flags=re.DOTALL)
        end = found.start() if (found := re.search(r";[\s;]*+\Z", code)) else len(code)
        self._text, self._code = text[:end], code[:end]
        self._dialect = dialect
        self.parameters = set(_PARAMETER.findall(self._code))

    @property
    def is_select(self) -> bool:
        found = _READS.match(self._code)
        return found is not None and found[1].lower() in ("select", "with", "values", "table")

    def problems(self) -> list[str]:
        """What a read-only transaction alone would let through: a second statement can end it, INTO writes files."""
        if ";" in self._code:
            return ["`query` holds more than one statement. Give each a step of its own."]
        if not _READS.match(self._code) or _INTO.search(self._code):
            return ["`query` must be a SELECT, with no INTO: a `read` step is read-only."]
        return []

    def fitted_to(self, params: Mapping[str, object]) -> tuple["Query", set[str]]:
        """Lets both `in :name` and `in (:name)` take a list or one value. Also gives the lists to be spread out."""
        text, spread = self._text, set()
        for found in reversed(list(_IN.finditer(self._code))):
            negation, name = found[1] or "", found[3]
            if not isinstance(params[name], list):
                test = f"{negation}in (:{name})"
            elif not params[name] and self._dialect == "postgresql":
                # SQLAlchemy's empty set holds integers, which PostgreSQL compares with nothing else.
                test = f" {'<> all' if negation else '= any'}(:{name})"
            else:
                test = f"{negation}in :{name} "
                spread.add(name)
            text = text[: found.start()] + test + text[found.end() :]
        return Query(text, self._dialect), spread

    def for_sqlalchemy(self) -> str:
        """SQLAlchemy takes `:name` for a parameter even inside quotes, where the driver would then paste the value."""

        def escape(found: re.Match[str]) -> str:
            if not _PARAMETER.match(self._code, found.start()):
                return f"\\{found[0]}"
            # It also misses a parameter that a cast follows at once.
            return f"{found[0]} " if self._text.startswith(":", found.end()) else found[0]

        return re.sub(r"(?<![:\w$]):[\w$]+", escape, self._text)
