"""JSON, JSON Lines, YAML and plain text."""

import re
from typing import BinaryIO

from wf_resources.errors import ItemError
from wf_resources.sinks.columns import Target, batches, cell_text, is_list
from wf_resources.values import Json, LongList, decode, encode

_JSON_START = re.compile(r'\s*(\{\s*"|\[.*\]\s*\Z|```json)', re.DOTALL)


def write_json_lines(file: BinaryIO, value: Json, target: Target) -> None:
    file.writelines(encode(row) + b"\n" for row in (value if is_list(value) else [value]))


def write_json(file: BinaryIO, value: Json, target: Target) -> None:
    if isinstance(value, str) and _JSON_START.match(value):
        raise ItemError(
            "the input is text, and would become one JSON string. Give the step that makes it `parse: json`."
        )
    if not value or not is_list(value):
        file.write(encode([] if is_list(value) else value, indent=2) + b"\n")
        return
    # Row by row, so that no second copy of them all is held.
    for index, row in enumerate(value):
        file.write((b",\n  " if index else b"[\n  ") + encode(row, indent=2).replace(b"\n", b"\n  "))
    file.write(b"\n]\n")


def write_yaml(file: BinaryIO, value: Json, target: Target) -> None:
    if isinstance(value, str):
        write_text(file, value, target)
        return
    import yaml

    class Dumper(yaml.SafeDumper):
        """Also quotes the strings that only YAML 1.2 takes for numbers, such as 09 and 1e3."""

    number = re.compile(r"[-+]?\.?\d[\d.]*([eE][-+]?\d+)?$|0o[0-7]+$")
    Dumper.add_implicit_resolver("tag:yaml.org,2002:float", number, list("-+.0123456789"))
    # Lists that follow each other read as one.
    for part in batches(value, 1000, 2**20) if isinstance(value, LongList) and value else [value]:
        # The round trip parts values that are one object, which would be written as aliases.
        yaml.dump(decode(encode(part)), file, Dumper, encoding="utf-8", allow_unicode=True, sort_keys=False)


def write_text(file: BinaryIO, value: Json, target: Target) -> None:
    """Text as it is, a list with an element on each line, and anything else as JSON."""
    if is_list(value):
        file.writelines(("" if part is None else cell_text(part)).encode() + b"\n" for part in value)
    elif isinstance(value, dict):
        write_json(file, value, target)
    elif value is not None:
        file.write(cell_text(value).encode())
