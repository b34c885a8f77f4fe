"""Lines below a header that are no rows."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf_resources.errors import ItemError
from wf_resources.sinks import write_file


@pytest.mark.parametrize(
    "lines, kept",
    [
        ("a,x,10|b,y,20|Total,,30", "ab"),
        ("a,x,10|b,y,20|,TOTAL:,30", "ab"),
        ("a,x,12.50|b,y,7.50|Total,,20", "ab"),
        ("a,x,$300|b,y,9|Total,,309", "ab"),
        ("Total,,30|a,x,10|b,y,20", "ab"),
        ('a,x,"$1,000.50"|b,y,$20||Grand total,,"$1,020.50"||Source: the books,,', "ab"),
        ('a,x,"1.000,5"|b,y,"2,5"|Summe,,1.003', "ab"),
        ("a,x,3.33|b,y,3.33|c,y,3.33|Total (EUR),,9.99", "abc"),
        ("a,x,33.3|b,y,33.3|c,y,33.3|Total,,100.0", "abc"),
        ("a,x,1|b,x,2|x total,,3|c,y,4|Subtotal,,4|Total,,7", "abc"),
        ("a,2,10|b,4,20|Total,3,30", "ab"),
        ("a,x,10|b,y,20|Total,z,55|c,x,1", "abTc"),
        ("a,1,10|b,2,20|Total,3,55", "abT"),
        ("a,x,2|b,y,3|Total disaster,z,5", "abT"),
        ("a,x,1||b,y,n/a|c,y,2||d,z,3", "abcd"),
    ],
)
def test_totals_and_footnotes_are_left_out_and_rows_are_not(read, lines, kept):
    rows = read.file("a.csv", "name,kind,amount\n" + lines.replace("|", "\n"))
    assert "".join(row["name"][0] for row in rows) == kept


@pytest.mark.parametrize("title", ["", "Staff by city,\n"])
def test_a_second_table_is_refused_until_one_is_chosen(read, title):
    line = 6 if title else 5
    with pytest.raises(ItemError, match=rf'a\.csv:{line}: a second table starts here \("city, staff"\)'):
        read.file("a.csv", f"item,price\ndesk,140\nlamp,20\n,\n{title}city,staff\nOslo,7\n")
    assert [row["item"] for row in read(path="a.csv", header=1)] == ["desk", "lamp"]
    assert read(path="a.csv", header=line) == [{"city": "Oslo", "staff": "7"}]


@given(st.lists(st.text("'=+-@1 a", min_size=1), min_size=1, max_size=4))
def test_a_csv_file_reads_as_it_was_written(read, texts):
    rows = [{"id": "x", "text": text} for text in texts]
    write_file(read.root / "a.csv", rows)
    assert read(path="a.csv") == rows
