"""One file: what it really is, and its value or its columns."""

import codecs
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from wf_resources.sources.base import Parse, Warn
from wf_resources.sources.documents.document import Document
from wf_resources.sources.files.json_files import read_json, read_json_lines
from wf_resources.sources.files.options import Format, PathOptions
from wf_resources.sources.files.parsers import isolated
from wf_resources.sources.files.text import TextFile
from wf_resources.sources.limits import Unreadable, check_size, translating
from wf_resources.sources.tables.delimited import delimited_table
from wf_resources.sources.tables.excel import read_sheet
from wf_resources.sources.tables.header import HeadedRows
from wf_resources.sources.tables.parquet import parquet_columns, parquet_rows
from wf_resources.sources.tables.records import records
from wf_resources.values import Json

EXTENSIONS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".xlsx": "xlsx",
    ".xlsm": "xlsx",
    ".xlsb": "xlsx",
    ".xls": "xlsx",
    ".ods": "xlsx",
    ".parquet": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".yaml": "yaml",
    ".yml": "yaml",
    ".pdf": "pdf",
    ".docx": "docx",
}
_MARKUP = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype|html|table|\?xml)", re.IGNORECASE)
_JSON_ROWS = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"[^"]*"\s*:')
_SMALL = 2**20


class DataFile:
    """Its methods raise Unreadable, whichever library failed. `name` is the path as the user knows it."""

    def __init__(self, path: Path, name: str, options: PathOptions, warn: Warn, cached: Parse | None = None) -> None:
        self._path = path
        self._name = name
        self._options = options
        self._warn: Warn = lambda message: warn(f"{name}: {message}")
        self._document = Document(path, name, options, warn, cached)
        self._claimed = options.format or EXTENSIONS.get(Path(name).suffix.lower(), "text")

    def value(self, declare: Callable[[Json], None] = lambda columns: None) -> Json:
        """Rows come as an iterator, which reads the file as it goes."""
        value: Json
        with translating():
            found = self._format()
            if found != self._claimed and self._claimed != "text" and found != "image":
                self._warn(f"it is not {self._claimed} but {found}, and is read as that.")
            match found:
                case "csv" | "tsv" | "xlsx":
                    value = self._table(found).rows()
                case "parquet":
                    value = parquet_rows(self._path, declare)
                case "jsonl":
                    value = read_json_lines(self._text_file(), self._warn)
                case "json":
                    value = read_json(self._text_file(), self._warn)
                case "yaml":
                    value = self._yaml()
                case _:
                    value = self._document.text()
        if isinstance(value, Iterator):
            return self._guarded(value)
        if not value and found in ("text", "yaml", "docx"):
            self._warn("it is empty.")
        return value

    def columns(self) -> list[str] | None:
        with translating():
            match found := self._format():
                case "csv" | "tsv" | "xlsx":
                    return self._table(found, head=True).columns or None
                case "parquet":
                    return parquet_columns(self._path)
                # Any row of these may bring a new field, so only a small file can be known.
                case "jsonl" | "json" | "yaml" if self._path.stat().st_size <= _SMALL:
                    rows = list(value) if isinstance(value := self.value(), Iterator) else value
                    if rows and isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
                        return list(dict.fromkeys(name for row in rows for name in row))
        return None

    def _guarded(self, rows: Iterator[Json]) -> Iterator[Json]:
        with translating():
            for first in rows:
                yield first
                yield from rows
                return
        self._warn("it is empty, so there are no rows.")

    def _format(self) -> str:
        if signature := self._document.signature():
            return signature
        claimed, start = self._claimed, self._document.start
        if claimed in ("pdf", "docx", "parquet") or (claimed == "xlsx" and not start):
            raise Unreadable(f"it is no {claimed} file. Get it again, or set `format` to what it is.")
        if claimed != "text" and start.lstrip(codecs.BOM_UTF8).startswith(b"```"):
            raise Unreadable("it starts with a Markdown code fence. Remove the lines with ```.", 1)
        if claimed not in ("csv", "tsv", "xlsx") or self._options.format in ("csv", "tsv"):
            return claimed
        if _MARKUP.match(start):
            raise Unreadable("it is HTML or XML, not a table. Open it in a spreadsheet program and save it as xlsx.")
        if _JSON_ROWS.match(start):
            return "jsonl"
        return "csv" if claimed == "xlsx" else claimed

    def _text_file(self) -> TextFile:
        return TextFile(self._path, self._options.encoding, self._warn)

    def _table(self, found: str, *, head: bool = False) -> HeadedRows:
        if found != "xlsx":
            return delimited_table(self._text_file(), self._options, self._warn)
        check_size(self._path.stat().st_size)
        options = self._options
        first_line = options.header if type(options.header) is int else 1
        sheet = isolated(read_sheet, self._path, options.sheet, first_line, head)
        for warning in sheet.warnings:
            self._warn(warning)
        return HeadedRows(lambda: records(sheet.lines), options, self._warn, empty=None, merges=sheet.merges)

    def _yaml(self) -> Json:
        from wf_resources.sources.files.yaml_reader import YamlError, read_yaml

        try:
            return read_yaml(self._document.text())
        except YamlError as error:
            raise Unreadable(error.message, error.line) from error
