"""Writes a value to a file, in the format that the file's extension names."""

from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePath
from typing import BinaryIO

from wf_resources.errors import ItemError
from wf_resources.sinks import parquet, spreadsheets, texts
from wf_resources.sinks.columns import Declared, Target, is_list
from wf_resources.sources.tables.parquet import parquet_problems
from wf_resources.storage.state import replacing
from wf_resources.values import Json

__all__ = ["problems", "write_file"]

_WRITERS: dict[str, Callable[[BinaryIO, Json, Target], None]] = {
    ".csv": spreadsheets.write_csv,
    ".tsv": partial(spreadsheets.write_csv, delimiter="\t"),
    ".xlsx": spreadsheets.write_xlsx,
    ".parquet": parquet.write_parquet,
    ".jsonl": texts.write_json_lines,
    ".ndjson": texts.write_json_lines,
    ".json": texts.write_json,
    ".yaml": texts.write_yaml,
    ".yml": texts.write_yaml,
}
# Text under one of these names would be a file that no program opens.
_BINARY = {
    *(".feather", ".avro", ".db", ".sqlite", ".zip", ".gz", ".tar", ".png", ".jpg", ".jpeg", ".gif"),
    *(".pdf", ".xls", ".xlsm", ".xlsb", ".ods", ".doc", ".docx", ".odt", ".ppt", ".pptx"),
}
_ADVICE = "Use .csv, .tsv, .xlsx, .parquet, .jsonl, .json, .yaml, text such as .md, or `{sql: URL, table: NAME}`."


def problems(path: str | PurePath) -> list[str]:
    """Why nothing can be written under this name, which may still hold templates."""
    if not str(path).strip() or str(path).endswith("/") or PurePath(path).name in ("", ".."):
        return [f'"{path}" names no file to write. End it in a name such as out.csv.']
    if (suffix := PurePath(path).suffix.lower()) in _BINARY:
        return [f"wf cannot write {suffix} files. {_ADVICE}"]
    return parquet_problems() if suffix == ".parquet" else []


def write_file(
    path: Path,
    value: Json,
    warn: Callable[[str], None] = lambda message: None,
    *,
    name: str | None = None,
    declared: Declared | None = None,
    comes_back: bool = False,
) -> None:
    """Replaces the file whole, or raises ItemError and leaves it alone. `name` is the path as the user knows it."""
    name = name or str(path)
    if found := problems(name):
        raise ItemError(found[0])
    write = _WRITERS.get(PurePath(name).suffix.lower(), texts.write_text)
    try:
        if path.exists() and not path.is_file():
            raise ItemError("it is a folder or a device. Name a file.")
        if is_list(value) and not value and path.exists() and path.stat().st_size > len(b"[]\r\n"):
            warn(f"{name}: the input is empty, so the file that was there is replaced by one with no rows.")
        target = Target(lambda message: warn(f"{name}: {message}"), declared or {}, comes_back)
        if write is spreadsheets.write_xlsx and (sheet := spreadsheets.only_sheet(path)):
            target = target._replace(sheet=sheet)
        with replacing(path) as file:
            write(file, value, target)
    except ItemError as error:
        raise ItemError(f"{name} is not written: {error}") from error
    except OSError as error:
        raise ItemError(
            f"{name} is not written: {error.strerror}. "
            "Check the path, its permissions and the free space, and close any program that has it open."
        ) from error
