import csv
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf_resources.errors import ItemError, UsageError
from wf_resources.sinks import problems, spreadsheets, write_file
from wf_resources.sinks.exports import Export
from wf_resources.sources.files.source import read_file
from wf_resources.storage import rows as rows_on_disk

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "＝1"]


def csv_lines(path, delimiter=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


@pytest.mark.parametrize(
    "value, lines",
    [
        ([{"a": 1}, {"b": {"c": ["é"]}, "a": True}], [["a", "b"], ["1", ""], ["true", '{"c":["é"]}']]),
        ({"a": None, "b": 1.5}, [["a", "b"], ["", "1.5"]]),
        (["x", None, 2], [["value"], ["x"], [""], ["2"]]),
        ([None, {"a": 1, "b": 2}], [["a", "b"], ["", ""], ["1", "2"]]),
        ("text", [["value"], ["text"]]),
        ([], []),
        (None, []),
    ],
)
@pytest.mark.parametrize("name, delimiter", [("new/a.CSV", ","), ("a.tsv", "\t")])
def test_any_value_becomes_a_table(tmp_path, name, delimiter, value, lines):
    write_file(tmp_path / name, value)
    assert (tmp_path / name).read_bytes().startswith(b"\xef\xbb\xbf")
    assert csv_lines(tmp_path / name, delimiter) == lines


def test_formulas_stay_text_in_csv_and_numbers_stay_numbers(tmp_path):
    numbers = ["-5", "+4400", "-1.5e3", "-1,5", "-3%"]
    write_file(tmp_path / "a.csv", [{"=h": cell} for cell in [*FORMULAS, *numbers, "a;=1"]])
    assert [cell for (cell,) in csv_lines(tmp_path / "a.csv")] == [
        "'=h",
        *(f"'{x}" for x in FORMULAS),
        *numbers,
        "a;=1",
    ]
    assert csv_lines(tmp_path / "a.csv", ";")[-1] == ["a;=1"]


def test_formulas_and_long_numbers_stay_text_in_xlsx(tmp_path):
    texts = [*FORMULAS, "#N/A", "007", "4111111111111111"]
    write_file(tmp_path / "a.xlsx", [{"=h": cell} for cell in [*texts, 10**18 + 1, -5]])
    cells = [(cell.value, cell.data_type) for cell in openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]]
    assert cells == [*((text, "s") for text in ["=h", *texts, "1000000000000000001"]), (-5, "n")]


@pytest.mark.parametrize("name", ["a.xlsx", "a.json", "a.jsonl", "a.yaml"])
@pytest.mark.parametrize("rows", [[], [{"a": "\x00\x1b\uffff _x0007_ <b>😀\n", "b": "09"}, {"a": "1e3", "b": 2.5}]])
def test_rows_come_back_as_they_were(tmp_path, name, rows):
    write_file(tmp_path / name, rows)
    assert read_file(tmp_path / name) == rows


@given(
    st.lists(st.tuples(st.text('ab ,;"\r\n\té'), st.text("a0\n")).filter(lambda r: r[0][:1] not in "\t\r"), min_size=1)
)
def test_the_csv_module_reads_what_is_written(tmp_path, rows):
    write_file(tmp_path / "a.csv", [{"x": x, "y": y} for x, y in rows])
    assert csv_lines(tmp_path / "a.csv")[1:] == [list(row) for row in rows]


@pytest.mark.parametrize(
    "name, value, text",
    [
        ("a.md", "# Title\ud83d", "# Title\ufffd"),
        ("a.txt", ["a", None, {"b": 1}], 'a\n\n{"b":1}\n'),
        ("notes", {"a": 1}, '{\n  "a": 1\n}\n'),
        ("a.jsonl", {"a": "é"}, '{"a":"é"}\n'),
        ("a.json", [{"a": [1]}, "x\ny"], json.dumps([{"a": [1]}, "x\ny"], indent=2) + "\n"),
    ],
)
def test_text_forms(tmp_path, name, value, text):
    write_file(tmp_path / name, value)
    assert (tmp_path / name).read_text("utf-8") == text


@pytest.mark.parametrize(
    "value, message",
    [
        ([{"a": "😀" * 20_000}], '"a" in row 2 has more'),
        ([None] * spreadsheets.MAX_ROWS, "1,048,575 rows"),
        (dict.fromkeys(map(str, range(20_000))), "16,384 columns"),
    ],
    ids=["cell", "rows", "columns"],
)
def test_what_a_sheet_cannot_hold_is_refused_and_the_old_file_stays(tmp_path, value, message):
    (tmp_path / "a.xlsx").write_text("old")
    with pytest.raises(ItemError, match=message):
        write_file(tmp_path / "a.xlsx", value)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_csv_keeps_what_excel_would_cut_and_says_so(tmp_path):
    warnings = []
    write_file(tmp_path / "a.csv", ["x" * 40_000], warnings.append)
    assert read_file(tmp_path / "a.csv") == [{"value": "x" * 40_000}]
    assert "row 2" in warnings[0]


def test_a_place_that_cannot_be_written_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ItemError, match="it is a folder"):
        write_file(tmp_path, "x")
    with pytest.raises(ItemError, match=r"a\.txt is not written"):
        write_file(tmp_path / "file/a.txt", "x")


@pytest.mark.parametrize("name", ["a.feather", "{{ item }}.PDF", "a.xls", "out/", "", "."])
def test_names_that_cannot_be_written_are_mistakes(name):
    assert len(problems(name)) == 1


@pytest.mark.parametrize("name", ["a.csv", "{{ item.pdf }}", "report.html", "Makefile"])
def test_other_names_pass(name):
    assert problems(name) == []


@pytest.mark.parametrize(
    "name, text, advice",
    [("a.csv", "a,b\n1,2", "`fields`"), ("a.xlsx", "a\nb", "`fields`"), ("a.json", "[1]", "`parse")],
)
def test_text_that_only_looks_like_data_is_refused(tmp_path, name, text, advice):
    with pytest.raises(ItemError, match=advice):
        write_file(tmp_path / name, text)


@pytest.mark.parametrize("suffix", ["csv", "tsv", "jsonl", "json", "yaml", "txt", "parquet"])
def test_a_long_list_is_written_as_a_short_one_is(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(rows_on_disk, "LONGEST_HELD", 0)
    rows = [*({"n": number} for number in range(1500)), None, {"late": "x"}]
    write_file(tmp_path / f"long.{suffix}", rows_on_disk.collect(rows, tmp_path / "spare"))
    write_file(tmp_path / f"short.{suffix}", rows)
    assert (tmp_path / f"long.{suffix}").read_bytes() == (tmp_path / f"short.{suffix}").read_bytes()


def test_parquet_keeps_types_and_makes_text_of_what_has_none(tmp_path):
    rows = [
        {"n": 1, "f": 1, "ok": True, "tags": [], "to": {"a": 1}, "mixed": 1, "huge": 2**70, "odd": [1.5, True]},
        {"n": None, "f": 2.5, "ok": False, "tags": ["x"], "to": {"a": 2}, "mixed": "a", "huge": 1, "odd": [2]},
    ]
    write_file(tmp_path / "a.parquet", rows)
    assert read_file(tmp_path / "a.parquet") == [
        rows[0] | {"mixed": "1", "huge": str(2**70), "odd": "[1.5,true]"},
        rows[1] | {"huge": "1", "odd": "[2]"},
    ]


def test_no_rows_in_place_of_some_are_mentioned(tmp_path):
    warnings = []
    for rows, count in (([], 0), ([], 0), ([{"a": 1}], 0), ([], 1)):
        write_file(tmp_path / "a.csv", rows, warnings.append)
        assert len(warnings) == count


def test_a_workbook_keeps_its_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Tickets"
    book.save(path := tmp_path / "a.xlsx")
    write_file(path, [{"a": 1}])
    assert openpyxl.load_workbook(path).sheetnames == ["Tickets"]
    book.create_sheet("Prices")
    book.save(path)
    with pytest.raises(ItemError, match="Tickets, Prices"):
        write_file(path, [{"a": 1}])
    assert openpyxl.load_workbook(path).sheetnames == ["Tickets", "Prices"]


def test_only_declared_decimals_become_numbers_in_a_sheet(tmp_path):
    rows = [{"price": price, "version": "1.10"} for price in ("12.50", None, "12345678901234567.89")]
    write_file(tmp_path / "a.xlsx", rows, declared={"price": {"type": "decimal"}})
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert list(sheet.values)[1:] == [(12.5, "1.10"), (None, "1.10"), ("12345678901234567.89", "1.10")]
    assert sheet["A2"].number_format == "0.00"


def test_a_sheet_can_be_read_by_a_person(tmp_path):
    quote = {"text": "word " * 30, "start": 0, "end": 150, "page": 3}
    rows = [{"id": 1, "law": None, "fees": []}, {"id": 2, "law": quote, "fees": [quote, {**quote, "page": 4}]}]
    write_file(tmp_path / "a.xlsx", rows)
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert list(sheet.values) == [
        ("id", "law", "law_page", "fees", "fees_page"),
        (1, None, None, None, None),
        (2, quote["text"], 3, f"{quote['text']}\n\n{quote['text']}", "3; 4"),
    ]
    assert [sheet.column_dimensions[name].width for name in "AB"] == [10, 60]
    assert (sheet.freeze_panes, sheet["A1"].font.b, sheet["B3"].alignment.wrap_text) == ("A2", True, True)


def test_parquet_files_of_one_shape_agree_whatever_their_values(tmp_path):
    from pyarrow import parquet

    declared = {
        "n": {"type": "number"},
        "ok": {"type": "boolean"},
        "tags": {"type": "array", "items": {"type": "string"}},
    }
    days = [[{"n": 1.5, "ok": True, "tags": ["a"]}], [{"n": 1, "ok": None, "tags": []}], [dict.fromkeys(declared)], []]
    for rows in days:
        write_file(tmp_path / "a.parquet", rows, declared=declared)
        types = parquet.read_schema(tmp_path / "a.parquet").types
        assert list(map(str, types)) == ["double", "bool", "list<element: string>"]


def test_an_export_replaces_only_a_file_that_nobody_has_edited(tmp_path):
    (path := tmp_path / "a.csv").write_text("a")
    export = Export(tmp_path, path)
    with pytest.raises(UsageError, match="may hold edits"):
        export.check(or_unknown=True)
    export.remember()
    export.check(or_unknown=True)
    path.write_text("b")
    with pytest.raises(UsageError, match="was edited"):
        export.check()
