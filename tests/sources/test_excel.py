import datetime as dt
import io
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wf_resources.errors import ItemError
from wf_resources.sources import SOURCES


def workbook(change=None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    if change:
        change(book)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def with_xml_changed(content, pattern, replacement):
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(changed, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, re.sub(pattern, replacement, old.read(name)) if "sheet1" in name else old.read(name))
    return changed.getvalue()


def test_cells_keep_their_types(read):
    def pad(book):
        book["s"]["G2"].number_format = "00000"

    cells = ["007", 2.0, 2.5, True, dt.date(2026, 1, 2), dt.datetime(2026, 1, 2, 3, 4), 501, None]
    (row,) = read.file("a.xlsx", workbook(pad, s=[list("abcdefgh"), cells]))
    assert list(row.values()) == ["007", 2, 2.5, True, "2026-01-02", "2026-01-02T03:04:00", "00501", None]


def test_titles_margins_and_empty_rows_are_skipped(read):
    rows = [["Stock of May"], [], [None, " sku ", "count"], [None, "a", 1], [], [None, "b"]]
    assert read.file("a.XLSX", workbook(s=rows)) == [{"sku": "a", "count": 1}, {"sku": "b", "count": None}]
    assert "line 3 is taken as the header" in read.said


def test_a_cell_beside_the_table_is_kept(read):
    rows = read.file("a.xlsx", workbook(s=[["a", "b"], [1, 2], [3, 4, "note"]]))
    assert rows == [{"a": 1, "b": 2, "column_3": None}, {"a": 3, "b": 4, "column_3": "note"}]


def test_a_wrong_size_record_loses_no_row(read):
    content = with_xml_changed(
        workbook(s=[["a", "b"], [1, 2], [3, 4]]), rb'dimension ref="[^"]*"', b'dimension ref="A1"'
    )
    assert read.file("a.xlsx", content) == [{"a": 1, "b": 2}, {"a": 3, "b": 4}]


def test_a_formula_gives_its_result_or_an_error(read):
    content = workbook(s=[["a", "b"], [1, "=A2+1"]])
    assert read.file("a.xlsx", with_xml_changed(content, rb"<v ?/>|<v></v>", b"<v>2</v>")) == [{"a": 1, "b": 2}]
    assert not read.warnings
    for unsaved in (content, with_xml_changed(content, rb"<v ?/>|<v></v>", b"<v>0</v>")):
        with pytest.raises(ItemError, match="the formula in B2 was saved without its result"):
            read.file("a.xlsx", unsaved)


def test_several_sheets_with_tables_are_named(read):
    sheets = {
        "Empty": [],
        "Cover": [["Stock"], ["By:", "Ann"]],
        "May": [["a", "b"], [1, 2]],
        "June": [["a", "b"], [3, 4]],
    }
    with pytest.raises(ItemError, match=r'several sheets with tables: "May", "June". Set `sheet`'):
        read.file("a.xlsx", workbook(**sheets))
    assert read(path="a.xlsx", sheet="june") == read(path="a.xlsx", sheet=4) == [{"a": 3, "b": 4}]
    with pytest.raises(ItemError, match=r'no sheet "July".*"May", "June"'):
        read(path="a.xlsx", sheet="July")
    hidden = workbook(lambda book: setattr(book["May"], "sheet_state", "hidden"), **sheets)
    assert read.file("a.xlsx", hidden) == [{"a": 3, "b": 4}]


def test_a_merged_cell_holds_for_all_its_cells(read):
    def merge(book):
        for cells in ("A1:A2", "B1:C1", "A3:A4", "B5:C5"):
            book["s"].merge_cells(cells)

    rows = [["shop", "Sold"], [None, "may", "june"], ["Acme", 1, 2], [None, 3, 4], [None, 9]]
    found = read.file("a.xlsx", workbook(merge, s=rows))
    assert list(found[0]) == ["shop", "may", "june"]
    assert [list(row.values()) for row in found] == [["Acme", 1, 2], ["Acme", 3, 4], [None, 9, 9]]


def test_tables_side_by_side_are_refused(read):
    rows = [["item", "price", None, "city", "staff"], ["a", 1, None, "Oslo", 7], ["b", 2, None, "Rome", 8], ["c", 3]]
    with pytest.raises(ItemError, match='second table beside the first, from the column "city"'):
        read.file("a.xlsx", workbook(s=rows))
    assert len(read.file("a.xlsx", workbook(s=rows[:3]))) == 2


@pytest.mark.parametrize("kind", ["xls", "xlsb", "ods"])
def test_other_workbooks_keep_errors_zeros_and_merged_cells(read, kind):
    rows = read.file(f"a.{kind}", (Path(__file__).parent / "workbooks" / f"orders.{kind}").read_bytes())
    assert [(row["customer"], str(row["zip"]), row["rate"]) for row in rows] == [
        ("Acme", "00501", 1.5),
        ("Acme", "10115", "#N/A"),
    ]


def test_a_workbook_under_another_name_is_still_a_workbook(read):
    assert read.file("a.csv", workbook(s=[["a", "b"], [1, 2]])) == [{"a": 1, "b": 2}]
    assert "not csv but xlsx" in read.said


def test_in_a_folder_every_sheet_is_text(read):
    read.put("d/a.xlsx", workbook(May=[["a", "b"], [1, 2]], June=[["c"]]))
    assert read(path="d") == [{"path": "d/a.xlsx", "text": "# May\na\tb\n1\t2\n# June\nc"}]


def test_a_zip_bomb_is_refused(read):
    content = with_xml_changed(workbook(s=[["a"]]), b"<sheetData>", b" " * 30_000_000 + b"<sheetData>")
    with pytest.raises(ItemError, match="past the limit of 200 times"):
        read.file("a.xlsx", content)


def test_a_cut_workbook_is_called_damaged(read):
    with pytest.raises(ItemError, match=r"a\.xlsx: it is damaged"):
        read.file("a.xlsx", workbook(s=[["a"]])[:900])


@pytest.mark.parametrize("place", range(4))
def test_a_remark_beside_a_single_column_is_not_its_header(read, place):
    texts = ["good", "bad", "fine", "late"]
    rows = [[text, "ask Ann" if index == place else None] for index, text in enumerate(texts)]
    found = read.file("a.xlsx", workbook(Reviews=[["text"], *rows]))
    assert found == [{"text": text, "column_2": remark} for text, remark in rows]


def test_cells_that_calamine_would_change_are_kept(read):
    cells = ["#N/A", dt.datetime(2026, 1, 2), dt.time(0, 0), dt.timedelta(hours=30), 77, "a\r\nb"]
    content = with_xml_changed(workbook(s=[list("abcdef"), cells]), b"<v>77</v>", b"<v>12345678901234567</v>")
    (row,) = read.file("a.xlsx", content)
    assert list(row.values()) == ["#N/A", "2026-01-02T00:00:00", "00:00:00", 108000, 12345678901234567, "a\nb"]


def test_a_workbook_from_another_program(read):
    content = workbook(s=[["a", "b"], [1, "#REF!"]])
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(read.root / "a.xlsx", "w") as new:
        for name in old.namelist():
            part = old.read(name).replace(b"</fills>", b"<fill/></fills>")
            if "sheet1" in name:
                part = re.sub(rb' r="\w+"', b"", re.sub(rb"<(/?)(?=\w)", rb"<\1x:", part)).replace(
                    b"xmlns=", b"xmlns:x="
                )
            new.writestr(name.replace("workbook.xml", "Workbook.xml"), part)
    assert read(path="a.xlsx") == [{"a": 1, "b": "#REF!"}]


def test_an_opendocument_spreadsheet(read):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="float" office:value="2"/>'
    rows = (cell.format("a") + cell.format("b"), cell.format("007") + number)
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(read.root / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<content><table:table table:name="s">{table}</table:table></content>')
    assert read(path="a.ods") == [{"a": "007", "b": 2}]


def test_the_columns_of_a_long_sheet_come_from_its_start(read):
    read.put(
        "a.xlsx", with_xml_changed(workbook(s=[["a", "b"]]), b"</sheetData>", b"<row/><row></row>" * 99_999 + b"<")
    )
    assert SOURCES["path"].columns({"path": "a.xlsx"}, read.root) == ["a", "b"]


CELLS = st.sampled_from(
    [
        *[(7, "General", 7), (7, "000", "007"), (7.5, "000", 7.5), (None, "000", None), (123, r"00\-000", "00-123")],
        *[("#N/A", "General", "#N/A"), ('<c t="e">', "000", '<c t="e">'), ('s="1"', "General", 's="1"')],
        *[(46024, "d/m/y h:mm", "2026-01-02T00:00:00"), (46024.5, "d/m/y h:mm", "2026-01-02T12:00:00")],
        (46024, "d/m/y", "2026-01-02"),
    ]
)


@settings(max_examples=40)
@given(st.lists(CELLS, min_size=1, max_size=8))
def test_a_cell_that_is_rewritten_leaves_its_neighbours_alone(read, cells):
    def fill(book):
        for column, (value, style, _) in enumerate(cells, 2):
            book["s"].cell(2, column, value).number_format = style

    (row,) = read.file("a.xlsx", workbook(fill, s=[list("abcdefghi")[: len(cells) + 1], [1]]), header=1)
    assert list(row.values()) == [1, *(expected for _, _, expected in cells)]
