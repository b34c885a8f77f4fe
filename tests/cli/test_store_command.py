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


def test_a_sheet_as_people_save_it(store, folder):
    folder.configure(stores={"parts": {"fields": {"id": "string", "stock": "integer", "price": "number"}}})
    folder.write("parts.csv", "ID;Stock;PRICE\n007;3.0;1,5\n")
    store("parts", "--import", "parts.csv")
    assert store("parts") == '{"id":"007","stock":3,"price":1.5}\n'
    folder.write("parts.csv", "id;stock;price\n007;3;1,200\n")
    with pytest.raises(ItemError, match='"1,200" is not'):
        store("parts", "--import", "parts.csv")


def test_an_empty_file_does_not_replace_the_records(store, folder):
    store("parts", "--import", "parts.json")
    folder.write("failed.csv", "")
    with pytest.raises(UsageError, match="no records"):
        store("parts", "--import", "failed.csv", "--replace")
    assert json.loads(store("parts", "--json")) == RECORDS


def test_an_unknown_store_gets_a_suggestion(store):
    with pytest.raises(UsageError, match='Did you mean "parts"'):
        store("part")
