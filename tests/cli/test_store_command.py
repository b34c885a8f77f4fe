import json

import pytest

from wf_resources.errors import ItemError, UsageError

FIELDS = {"id": "string", "stock": "integer?", "sold": "boolean", "tags": "string[]"}
RECORDS = [
    {"id": "007", "stock": 3, "sold": True, "tags": ["é"]},
    {"id": "@8", "stock": None, "sold": False, "tags": []},
]


@pytest.fixture
def store(folder, cli):
    folder.configure(stores={"parts": {"key": "id", "fields": FIELDS}})
    folder.write("parts.json", json.dumps(RECORDS))
    return lambda *args: cli("store", *args)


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
    with pytest.raises(ItemError, match=r'bad.csv, record 2: .* stock: "many" is not'):
        store("parts", "--import", "bad.csv")
    assert store().split() == ["parts", "0", "records"]


def test_a_sheet_as_people_save_it(store, folder):
    folder.configure(stores={"parts": {"fields": {"id": "string", "stock": "integer", "price": "number"}}})
    folder.write("parts.csv", "ID;Stock;PRICE\n007;3.0;1,5\n")
    store("parts", "--import", "parts.csv")
    assert store("parts") == '{"id":"007","stock":3,"price":1.5}\n'


@pytest.fixture
def imported(store, folder):
    def imported(declared, *cells):
        folder.configure(stores={"parts": {"schema": {"properties": {"x": declared}}}})
        folder.write("parts.tsv", "id\tx\n" + "".join(f"{key}\t{cell}\n" for key, cell in enumerate(cells)))
        store("parts", "--import", "parts.tsv")
        return [record["x"] for record in json.loads(store("parts", "--json"))]

    return imported


@pytest.mark.parametrize(
    "declared, cells, values",
    [
        ({"type": "number"}, ["1.200", "3"], [1.2, 3]),
        ({"type": "number"}, ["1.200", "0,5", "1.234,5"], [1200, 0.5, 1234.5]),
        ({"type": "number"}, ["1,200", "1,234.5", "-.5", "1E3"], [1200, 1234.5, -0.5, 1000.0]),
        ({"type": "number"}, ["1\xa0234,5", "１２"], [1234.5, 12]),
        ({"type": "integer"}, ["45.000", "1.000.000", "7"], [45000, 1000000, 7]),
        ({"type": "integer"}, ["12345678901234567891", "3.0"], [12345678901234567891, 3]),
        ({"type": "boolean"}, ["Yes", " FALSE", "1"], [True, False, True]),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, ["1", ""], [1, None]),
        ({"enum": [1, 2]}, ["2"], [2]),
        ({"type": "string"}, ["'+44 20 7946 0958", "'tis"], ["+44 20 7946 0958", "'tis"]),
    ],
)
def test_cells_get_the_types_of_the_shape(imported, declared, cells, values):
    assert repr(imported(declared, *cells)) == repr(values)


@pytest.mark.parametrize(
    "kind, cells", [("integer", ["45.000"]), ("number", ["1,200"]), ("number", ["1.200", "0,5", "0.5"])]
)
def test_a_number_that_can_be_read_in_two_ways_is_refused(imported, kind, cells):
    with pytest.raises(ItemError, match=f'record 1: "{cells[0]}" may be'):
        imported({"type": kind}, *cells)


def test_a_repeated_key_loses_no_record_in_silence(store, folder):
    folder.write("twice.json", json.dumps([*RECORDS, RECORDS[0]]))
    with pytest.raises(ItemError, match='record 3: Record 1 has the key "007" too'):
        store("parts", "--import", "twice.json")


def test_an_empty_file_does_not_replace_the_records(store, folder):
    store("parts", "--import", "parts.json")
    folder.write("failed.csv", "")
    with pytest.raises(UsageError, match="no records"):
        store("parts", "--import", "failed.csv", "--replace")
    assert json.loads(store("parts", "--json")) == RECORDS


def test_an_unknown_store_gets_a_suggestion(store):
    with pytest.raises(UsageError, match='Did you mean "parts"'):
        store("part")
