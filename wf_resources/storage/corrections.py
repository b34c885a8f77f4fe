"""Answers that people have given for rows. They belong to no run, so `wf clean` keeps them."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel, ValidationError

from wf_resources.errors import StorageError, UsageError
from wf_resources.storage.database import SideDatabase
from wf_resources.storage.state import replacing
from wf_resources.values import Json, decode, digest, encode

_metadata = sa.MetaData()
_corrections = sa.Table(
    "wf_corrections",
    _metadata,
    sa.Column("pipeline", sa.Text, primary_key=True),
    sa.Column("step", sa.Text, primary_key=True),
    sa.Column("row_id", sa.Text, primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("output", sa.Text, nullable=False),
)
_given = sa.Column("given", sa.Text)
_present = sa.table(_corrections.name, *(sa.column(each.name) for each in (*_corrections.columns, _given)))


class Given(BaseModel, frozen=True, extra="forbid", defer_build=True):
    """What a step was given for one row."""

    read: tuple[str, ...] | None
    """The names of the row's fields that it read. None: the whole row."""
    item: Json
    """Those fields."""
    inputs: dict[str, str] = {}
    files: str | None = None
    """These two are digests."""

    @property
    def name(self) -> str:
        return digest([self.read, canonical(self.item), sorted(self.inputs.items()), self.files])


class Correction(BaseModel, frozen=True, extra="forbid", defer_build=True):
    format: Literal[1] = 1
    row: str
    """Tells which row it was made for, also once that has changed."""
    output: Json
    given: Given | None = None
    """None for one from a database of format 1, which knew only the row."""
    time: float = 0

    @property
    def name(self) -> str:
        return self.given.name if self.given else self.row


def canonical(value: Json) -> Json:
    """The same however a file orders its fields, ends its lines or types its numbers."""
    if isinstance(value, dict):
        return {name: canonical(value[name]) for name in sorted(value)}
    if isinstance(value, list):
        return [canonical(part) for part in value]
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value.replace("\r\n", "\n") if isinstance(value, str) else "" if value is None else encode(value).decode()


def _add_given(connection: sa.Connection) -> None:
    connection.exec_driver_sql(f"ALTER TABLE {_corrections.name} ADD COLUMN {_given.name} TEXT")


class Corrections(SideDatabase):
    """In `.wf/corrections.db` or the PostgreSQL database at `url`, unless a step names a `file` of the project.

    A step goes by its name in the result.
    """

    name = "corrections"
    migrations = (_metadata.create_all, _add_given)

    def of(self, pipeline: str, step: str, file: str | None = None) -> list[Correction]:
        kept = self._in_file(file) if file else {}
        if self.exists:
            with self.database.reading() as connection:
                kept = _stored(connection, pipeline, step) | kept
        return [kept[name] for name in sorted(kept)]

    def change(
        self, pipeline: str, step: str, file: str | None, keep: Sequence[Correction], drop: Iterable[Correction] = ()
    ) -> None:
        """All or nothing. The transaction also keeps two writers of a file apart."""
        own, gone = {"pipeline": pipeline, "step": step}, {each.name for each in (*keep, *drop)}
        new = {each.name: each for each in keep}
        with self.database.writing() as connection:
            if file:
                kept = _stored(connection, pipeline, step) | self._in_file(file)
                self._write(file, {name: each for name, each in kept.items() if name not in gone} | new)
                connection.execute(_present.delete().filter_by(**own))
                return
            for name in gone:
                connection.execute(_present.delete().filter_by(**own, row_id=name))
            for name, each in new.items():
                given = each.given and encode([each.row, each.given.model_dump()]).decode()
                values = {"row_id": name, "time": each.time, "output": encode(each.output).decode(), "given": given}
                connection.execute(_present.insert(), own | values)

    def _in_file(self, file: str) -> dict[str, Correction]:
        return read_corrections(self._project, file)

    def _write(self, file: str, kept: dict[str, Correction]) -> None:
        try:
            with replacing((self._project / file).resolve()) as stream:
                stream.writelines(encode(kept[name].model_dump()) + b"\n" for name in sorted(kept))
        except OSError as error:
            raise StorageError(f"{file} cannot be written: {error.strerror}. No correction was changed.") from error


def _stored(connection: sa.Connection, pipeline: str, step: str) -> dict[str, Correction]:
    found = {}
    for each in connection.execute(_present.select().filter_by(pipeline=pipeline, step=step)):
        row, given = decode(each.given) if each.given else (each.row_id, None)
        found[each.row_id] = Correction(row=row, output=decode(each.output), given=given, time=each.time)
    return found


def read_corrections(project: Path, file: str) -> dict[str, Correction]:
    """By name. A file that is not there yet has none. Raises UsageError."""
    try:
        data = (project / file).read_bytes()
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except FileNotFoundError:
        return {}
    except (OSError, UnicodeError) as error:
        raise UsageError(f"{file} cannot be read: {getattr(error, 'strerror', 'it is not saved as UTF-8')}.") from None
    found: dict[str, Correction] = {}
    numbers: dict[str, int] = {}
    for number, line in enumerate(text.replace("\r", "\n" * ("\n" not in text)).split("\n"), 1):
        if line.startswith(("<<<<<<<", "=======", ">>>>>>>")):
            raise UsageError(
                f"{file}:{number}: a merge left a conflict. Keep the lines you want, and delete the marks."
            )
        if not line.strip():
            continue
        try:
            each = Correction.model_validate_json(line)
        except ValidationError as error:
            first = error.errors()[0]
            cause = ": ".join([*map(str, first["loc"]), first["msg"]])
            advice = "Upgrade wf." if first["loc"] == ("format",) else "Mend or delete the line."
            raise UsageError(f"{file}:{number}: this is no correction as wf writes them ({cause}). {advice}") from None
        if found.setdefault(each.name, each).output != each.output:
            raise UsageError(f"{file}:{number}: line {numbers[each.name]} has another answer for this row. Delete one.")
        numbers.setdefault(each.name, number)
    return found
