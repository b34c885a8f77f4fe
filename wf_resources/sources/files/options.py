"""The options of reading files."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, PositiveInt, field_validator

from wf_resources.settings import Settings

Patterns = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=str | list[str]),
]
Format = Literal[
    "csv",
    "tsv",
    "xlsx",
    "parquet",
    "jsonl",
    "json",
    "yaml",
    "pdf",
    "docx",
    "pptx",
    "odt",
    "epub",
    "doc",
    "rtf",
    "html",
    "eml",
    "text",
]


class FileChoice(Settings):
    """Which files of a folder to read."""

    include: Patterns = []  # noqa: RUF012
    exclude: Patterns = []  # noqa: RUF012
    max_files: PositiveInt | None = None


class PathOptions(FileChoice):
    path: str
    format: Format | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header: PositiveInt | Literal[False] | list[str] | None = None
    """The number of the header's line; or, for a file with no header, false or the names to use."""
    pad_rows: bool = False
    sheet: str | PositiveInt | None = None
    pages: bool = False
    only: Literal["new"] | None = None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f'"{name}" is not an encoding. Try utf-8, utf-16, cp1252 or shift_jis') from None
        return name

    @field_validator("header", mode="before")
    @classmethod
    def _usable_header(cls, header: object) -> object:
        # 0 equals false, but whoever knows pandas means the first line.
        if header == 0 and header is not False:
            raise ValueError("lines count from 1. For a file with no header, write false")
        if isinstance(header, list) and len(set(map(str, header))) < max(len(header), 1):
            raise ValueError("give each column a name of its own")
        return header

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str | None) -> str | None:
        if delimiter in ("tab", "\\t"):
            return "\t"
        if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
            raise ValueError('a delimiter is one character, such as ";", or the word tab')
        return delimiter
