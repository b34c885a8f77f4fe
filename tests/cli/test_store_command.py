import json

import pytest
from click.testing import CliRunner

from wf_defs.cli.store_command import command
from wf_resources.errors import ItemError, UsageError

FIELDS = {"id": "string", "stock": "integer?", "sold": "boolean", "tags": "string[]"}
RECORDS = [
    {"id": "007", "stock": 3, "sold": True, "tags": ["é"]},
    {"id": "8", "stock": None, "sold": False, "tags": []},
]


@pytest.fixture
def store(folder, monkeypatch):
    folder.configure(stores={"parts": {"key": "id", "fields": FIELDS}})
    folder.write("parts.json", json.dumps(RECORDS))
    monkeypatch.chdir(folder.root)
    monkeypatch.delenv("WF_PROJECT", raising=False)
    return lambda *args: CliRunner().invoke(command, args, catch_exceptions=False).stdout


@pytest.mark.parametrize("file", ["out.json", "out.jsonl", "out.CSV", "out.xlsx"])
def test_what_is_exported_is_imported_alike(store, folder, file):
    assert store("parts", "--import", "parts.json") == 'Imported 2 records into "parts".\n'
    store("parts", "--export", file)
    folder.write("none.json", "[]")
    store("parts", "--import", "none.json", "--replace")
    assert json.loads(store("parts", "--json")) == []
    store("parts", "--import", file)
    assert json.loads(store("parts", "--json")) == RECORDS
    assert [json.loads(line) for line in store("parts").splitlines()] == RECORDS


def test_a_file_with_one_bad_record_imports_nothing(store, folder):
    folder.write("bad.csv", "id;stock;sold;tags\r\n1;2;TRUE;[]\r\n2;many;TRUE;[]\r\n")
    with pytest.raises(ItemError, match='stock: "many" is not'):
        store("parts", "--import", "bad.csv")
    assert store().split() == ["parts", "0", "records"]


def test_an_unknown_store_gets_a_suggestion(store):
    with pytest.raises(UsageError, match='Did you mean "parts"'):
        store("part")
