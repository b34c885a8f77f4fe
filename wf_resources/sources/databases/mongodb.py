"""`read: {mongodb: URL}`: the documents of a collection."""

import contextlib
import datetime as dt
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt

from wf_resources.errors import AttemptError, ItemError, StepError
from wf_resources.frames import as_decimals, decimal_fields
from wf_resources.secrets.urls import hide_url_passwords, with_password_escaped
from wf_resources.settings import Settings
from wf_resources.sources.base import Source, Written, holds_template, missing_driver
from wf_resources.sources.limits import MAX_BYTES
from wf_resources.sources.plain import plain
from wf_resources.values import Json, encode

_CONNECT_TIMEOUT_MS = 10_000
_BYTES_A_ROW = 200
# Below these, even a plain string is code or the name of a field.
_CODE = ("$where", "$expr", "$jsonSchema")
_TEMPLATE_IN_CODE = (
    f"`filter` has a template under one of {', '.join(_CODE)}, where data would be code. Compare a field."
)


def _driver_problems() -> list[str]:
    return missing_driver("MongoDB", "pymongo", "pymongo", "mongodb")


class MongoOptions(Settings):
    mongodb: str
    collection: str
    database: str | None = None
    filter: dict[str, Json] = Field(default_factory=dict)
    max_rows: PositiveInt | None = None


class MongoSource(Source[MongoOptions]):
    Options = MongoOptions
    secret_options = ("mongodb",)
    _client: Any = None

    @classmethod
    def bind(cls, written: Written, rendered: dict[str, Json]) -> dict[str, Json]:
        if "filter" not in written:
            return rendered
        if _has_template_in_code(written["filter"]):
            raise StepError(_TEMPLATE_IN_CODE)
        return rendered | {"filter": _as_data(written["filter"], rendered["filter"], "filter", is_field=False)}

    @classmethod
    def problems(cls, options: Written, project: Path) -> list[str]:
        return _driver_problems() + [_TEMPLATE_IN_CODE] * _has_template_in_code(options.get("filter"))

    def read(self) -> Json:
        if problems := _driver_problems():
            raise StepError(problems[0])
        import bson.errors
        import pymongo.errors

        try:
            with self._connect() as self._client:
                return self._documents()
        except pymongo.errors.ConnectionFailure as error:
            cause = str(error).partition(" (configured timeouts")[0].partition(", Timeout:")[0]
            raise AttemptError(f"MongoDB cannot be reached: {cause}. Check the URL, and that it is up.") from None
        except (pymongo.errors.PyMongoError, bson.errors.BSONError, ValueError, TypeError, OverflowError) as error:
            cause = hide_url_passwords(str(error).partition(", full error")[0].rstrip("."))
            raise ItemError(f"MongoDB refused the read: {cause}.") from None

    def cancel(self) -> None:
        if self._client is not None:
            self._client.close()

    def _connect(self) -> Any:
        import pymongo

        url = with_password_escaped(self.options.mongodb)
        if not url.startswith(("mongodb://", "mongodb+srv://")):
            raise ItemError("`mongodb` must be a URL such as mongodb://host/database.")
        wait: dict[str, Any] = {}
        if "serverselectiontimeoutms" not in url.lower():
            wait["serverSelectionTimeoutMS"] = _CONNECT_TIMEOUT_MS
        return pymongo.MongoClient(
            url,
            tz_aware=True,
            datetime_conversion="DATETIME_AUTO",
            uuidRepresentation="standard",
            unicode_decode_error_handler="replace",
            **wait,
        )

    def _documents(self) -> list[Json]:
        import pymongo.errors

        options = self.options
        try:
            database = self._client[options.database] if options.database else self._client.get_default_database()
        except pymongo.errors.ConfigurationError:
            raise ItemError("The MongoDB URL names no database. End it in /NAME, or set `database`.") from None
        limit = options.max_rows
        found = database[options.collection].find(_to_bson(options.filter), sort=[("_id", 1)])
        rows, size = [], 0
        for document in found.limit(limit + 1 if limit else 0):
            self.reading.declare(as_decimals(decimal_fields(document := _from_bson(document))))
            rows.append(plain(document))
            if (size := size + len(encode(rows[-1])) + _BYTES_A_ROW) > MAX_BYTES:
                raise ItemError(f"The documents passed {MAX_BYTES >> 20} MB, the limit for one read. Ask for fewer.")
        if limit and len(rows) > limit:
            self.reading.warn(f"Only the first {limit} documents of {options.collection} are read, as `max_rows` says.")
        if not rows:
            # To MongoDB, a misspelt collection is an empty one. Not every user may list them.
            with contextlib.suppress(pymongo.errors.OperationFailure):
                if options.collection not in (names := sorted(database.list_collection_names())):
                    raise ItemError(
                        f'The database "{database.name}" has no collection "{options.collection}". '
                        f"It has: {', '.join(names) or 'none'}."
                    )
        return rows[:limit]


def _has_template_in_code(written: Json) -> bool:
    if isinstance(written, list):
        return any(map(_has_template_in_code, written))
    return isinstance(written, dict) and any(
        holds_template(part) if key in _CODE else _has_template_in_code(part) for key, part in written.items()
    )


def _as_data(written: Json, rendered: Json, under: str, *, is_field: bool) -> Json:
    """The filter, in which only the operators that the pipeline itself spells out are operators."""
    if isinstance(written, dict):
        return {
            key: _as_data(part, rendered[key], key, is_field=not key.startswith("$")) for key, part in written.items()
        }
    if isinstance(written, list):
        return [_as_data(*pair, under, is_field=False) for pair in zip(written, rendered, strict=True)]
    if under == "$eq" or not _holds_operator(rendered):
        return rendered
    if is_field:
        return {"$eq": rendered}
    raise ItemError(f"The value under {under} holds a $ operator. Operators must be written in the pipeline itself.")


def _holds_operator(value: Json) -> bool:
    if isinstance(value, list):
        return any(map(_holds_operator, value))
    return isinstance(value, dict) and any(key.startswith("$") or _holds_operator(part) for key, part in value.items())


def _to_bson(value: Json) -> Any:
    from bson import ObjectId

    match value:
        case {"$oid": str(text)}:
            return ObjectId(text)
        case {"$date": str(text)}:
            return dt.datetime.fromisoformat(text)
        case dict():
            return {key: _to_bson(part) for key, part in value.items()}
        case list():
            return [_to_bson(part) for part in value]
        case _:
            return value


def _from_bson(value: Any) -> Any:
    import bson

    match value:
        case dict():
            return {key: _from_bson(part) for key, part in value.items()}
        case list():
            return [_from_bson(part) for part in value]
        case bson.Decimal128():
            return value.to_decimal()
        case bson.Timestamp():
            return value.as_datetime()
        case bson.DBRef():
            return _from_bson(dict(value.as_doc()))
        case bson.Regex():
            return value.pattern
        case bson.DatetimeMS():
            return int(value)
        case _:
            return value
