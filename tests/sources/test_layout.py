"""A PDF is read as its page looks."""

import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pypdf import PdfWriter
from pypdf.generic import ArrayObject, DictionaryObject, FloatObject, NameObject
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.platypus import Paragraph, SimpleDocTemplate, Table

from tests.support.documents import pdf
from wf_resources.sources.documents.pdf.layout import laid_out
from wf_resources.sources.documents.pdf.pieces import Piece

LEFT = ["The tenant may end the lease", "with one month of notice and", "owes nothing more after that."]
RIGHT = ["The landlord may not end it", "before the third year unless", "the rent is two months late."]
COLUMNS = [(x, 700 - 14 * n, side[n]) for n in range(3) for x, side in ((50, LEFT), (320, RIGHT))]
HEAD = [(50, 700, "Item"), (250, 700, "Paid out"), (350, 700, "Paid in"), (450, 700, "Balance")]


def page(*cells):
    return lambda canvas: [canvas.drawString(*cell) for cell in cells]


def paragraph(markup):
    return Paragraph(markup, getSampleStyleSheet()["Normal"])


def flowed(*parts):
    SimpleDocTemplate(data := io.BytesIO()).build(list(parts))
    return data.getvalue()


@pytest.mark.parametrize("cells", [COLUMNS, sorted(COLUMNS, key=lambda cell: cell[0]), COLUMNS[::-1]])
def test_columns_come_one_after_the_other_however_they_were_drawn(read, cells):
    title = (50, 740, "A title that is so long that it lies across both of the columns below it")
    assert read.file("a.pdf", pdf(page(title, *cells))) == "\n".join([title[2], "", *LEFT, "", *RIGHT])


@pytest.mark.parametrize(
    "cells, text",
    [
        ([(50, 700, "Net"), (50, 686, "Tax"), (200, 700, "100"), (200, 686, "20")], "Net\t100\nTax\t20"),
        ([(50, 700, "A: ______ B: ______"), (68, 701, "one"), (128, 701, "two")], "A: ______ one\tB: ______ two"),
        ([*HEAD, (50, 686, "Rent"), (250, 686, "75"), (450, 686, "9")], "Rent\t75\t\t9"),
        ([*HEAD, (50, 686, "Rent"), (350, 686, "75"), (450, 686, "9")], "Rent\t\t75\t9"),
        ([*HEAD, (50, 686, "Rent"), (410, 686, "75"), (510, 686, "9")], "Rent\t\t75\t9"),
        ([*HEAD, (50, 660, "March"), (50, 620, "Rent"), (350, 620, "75")], "Rent\t\t75"),
    ],
)
def test_a_value_stays_in_its_row_and_column(read, cells, text):
    assert read.file("a.pdf", pdf(page(*cells))).endswith(text)


def test_a_table_just_above_two_columns_keeps_its_rows(read):
    row = [(50, 716, "Rent"), (200, 716, "75"), (450, 716, "900")]
    text = read.file("a.pdf", pdf(page(*row, *sorted(COLUMNS, key=lambda cell: cell[0]))))
    assert text == "\n".join(["Rent\t75\t900", "", *LEFT, "", *RIGHT])


def test_rows_of_long_cells_are_not_taken_for_two_columns(read):
    rows = [[" ".join(LEFT), " ".join(RIGHT * 2)], [" ".join(RIGHT), " ".join(LEFT * 2)]]
    tight = [(f"{side}PADDING", (0, 0), (-1, -1), 0) for side in ("TOP", "BOTTOM")]
    style = [*tight, ("VALIGN", (0, 0), (-1, -1), "TOP")]
    text = read.file("a.pdf", flowed(Table([list(map(paragraph, row)) for row in rows], [170, 170], style=style)))
    assert text.split() == " ".join(rows[0] + rows[1]).split()


def test_a_wrapped_cell_keeps_its_sentence(read):
    rows = [["Rent", "the tenant pays on the first day of each month", "950"], ["Gas", "by the meter", "40"]]
    table = Table([list(map(paragraph, row)) for row in rows], colWidths=[60, 110, 60])
    assert [line.split("\t") for line in read.file("a.pdf", flowed(table)).splitlines() if line] == rows


def test_raised_and_struck_text_and_links_keep_their_meaning(read):
    markup = '$250<super>1</super>, H<sub>2</sub>O, <strike>not at all</strike> <u>due</u>, <a href="https://example.org/t">terms</a>'
    assert read.file("a.pdf", flowed(paragraph(markup))) == (
        "$250¹, H₂O, ~~not at all~~ due, terms\n[Link: https://example.org/t]"
    )


def test_a_reviewers_stroke_is_seen(read):
    writer = PdfWriter(io.BytesIO(pdf(page((50, 700, "Is"), (65, 700, "not"), (86, 700, "due")))))
    box = ArrayObject(map(FloatObject, (64, 697, 83, 710)))
    writer.add_annotation(
        0, DictionaryObject({NameObject("/Subtype"): NameObject("/StrikeOut"), NameObject("/Rect"): box})
    )
    writer.write(data := io.BytesIO())
    assert read.file("a.pdf", data.getvalue()) == "Is ~~not~~ due"


def test_what_cannot_be_seen_is_left_out(read):
    def draw(canvas):
        canvas.setCropBox((0, 400, 595, 842))
        page((50, 700, "Shown"), (50, 200, "Cropped"))(canvas)
        canvas.rect(40, 680, 200, 18, fill=1)
        canvas.setFillGray(1)
        page((50, 686, "On black"), (50, 600, "On white"))(canvas)
        canvas.setFillGray(0)
        canvas.drawString(50, 500, "Invisible", mode=3)

    assert read.file("a.pdf", pdf(draw)) == "Shown\nOn black"


@pytest.mark.parametrize("angle", [1, 90, 180, 270])
def test_a_page_on_its_side_reads_like_an_upright_one(read, angle):
    def draw(canvas):
        canvas.translate(300, 400)
        canvas.rotate(angle)
        page((0, 0, "Net sum"), (0, -14, "Tax"), (150, 0, "100"), (150, -14, "20"))(canvas)

    assert read.file("a.pdf", pdf(draw)) == "Net sum\t100\nTax\t20"


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 20), st.integers(1, 12), st.integers(0, 30)), min_size=1, max_size=40))
def test_no_layout_loses_or_repeats_a_piece(places):
    pieces = [Piece(20 * x, 20 * (x + wide), 6 * y, 10, f"w {n};", n) for n, (x, wide, y) in enumerate(places)]
    text = laid_out(pieces)
    assert [text.count(f"w {n};") for n in range(len(places))] == [1] * len(places)
