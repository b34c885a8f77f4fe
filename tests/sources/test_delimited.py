import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf_resources.errors import ItemError
from wf_resources.sources.files.source import read_file

CLEAN = 'sku,note\n0042,"crème, brûlée"\n43,"up\ndown"\n'
ROWS = [{"sku": "0042", "note": "crème, brûlée"}, {"sku": "43", "note": "up\ndown"}]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN + "\x1a",
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        *(f'sku{d}note\n0042{d}crème, brûlée\n43{d}"up\ndown"\n' for d in ";\t|"),
        "sep=,\n" + CLEAN,
        '"sep=;"\n"sku";"note"\n"0042";"crème, brûlée"\n"43";"up\ndown"\n',
        ' sku\xa0,note \n0042,"crème, brûlée"\n43,"up\ndown"\n',
        'sku, note\n0042, "crème, brûlée"\n43, "up\ndown"\n',
        'sku,note,,\n0042,"crème, brûlée",,\n43,"up\ndown"\n',
        'sku,note\n0042,"crème, brûlée",\n43,"up\ndown",\n',
        ',sku,note\n,0042,"crème, brûlée"\n,43,"up\ndown"\n',
        '\n\nsku,note\n\n0042,"crème, brûlée"\n , \n43,"up\ndown"\n,\n',
    ],
)
def test_ways_of_saving_read_alike_with_no_warning(read, content):
    assert read.file("a.CSV", content) == ROWS
    assert not read.warnings


@pytest.mark.parametrize(
    "title",
    [
        "Menu of May\n",
        "Menu\n",
        "Menu of May,\n,\n",
        "Menu, May 2026\n\n",
        "Menu, May 2026\n",
        "Menu; spring\nSecond edition\n\n",
        "Exported:,2026-01-01\n",
        "# made by a script, do not edit, ever\n",
    ],
)
def test_a_title_is_skipped_and_named(read, title):
    assert read.file("a.csv", title + CLEAN) == ROWS
    assert f"line {title.count(chr(10)) + 1} is taken as the header" in read.said


@pytest.mark.parametrize(
    "content, rows",
    [
        ("a;b\n1,5;2,5\n3,5;4\n", [{"a": "1,5", "b": "2,5"}, {"a": "3,5", "b": "4"}]),
        ("a,b\nx;y;z,1\n", [{"a": "x;y;z", "b": "1"}]),
        ("Name, first;age\nx, y;3\n", [{"Name, first": "x, y", "age": "3"}]),
        (",text\n0,a\n", [{"column_1": "0", "text": "a"}]),
        (",a,b\nx,p,q\n\ny,r,s\n", [{"column_1": "x", "a": "p", "b": "q"}, {"column_1": "y", "a": "r", "b": "s"}]),
        ("a,,column_2\n1,2,3\n", [{"a": "1", "column_2_": "2", "column_2": "3"}]),
        ("a,b\nx,\ny,z\n", [{"a": "x", "b": ""}, {"a": "y", "b": "z"}]),
        ("Yields\nland,2019,2020\nx,1,2\n", [{"land": "x", "2019": "1", "2020": "2"}]),
        ("Item,,Sums,\na,b,c,d\nx,y,1,2\n", [{"a": "x", "b": "y", "c": "1", "d": "2"}]),
        ('"cafe\u0301\nprice",b\n1,2\n', [{"café price": "1", "b": "2"}]),
        ('a,b\n5" nail,x\n', [{"a": '5" nail', "b": "x"}]),
        ("Menu\nid, text\n1, a\n", [{"id": "1", "text": "a"}]),
        ("How did we do?\ngood, cheap\nbad, slow\n", [{"How did we do?": x} for x in ("good, cheap", "bad, slow")]),
        ("Report,May,\na,b,c\n1,x,y\n", [{"a": "1", "b": "x", "c": "y"}]),
        ("Name:,Kind:\nx,y\n", [{"Name:": "x", "Kind:": "y"}]),
        (
            "a,b,,\n1,2\n3,4,,5\n6,7\n",
            [{"a": a, "b": b, "column_4": c} for a, b, c in (("1", "2", ""), "345", ("6", "7", ""))],
        ),
        (
            "id,text\n1,送货很快产品的质量也非常好\n".encode("utf-16-le"),
            [{"id": "1", "text": "送货很快产品的质量也非常好"}],
        ),
        (",text\na,b\n", [{"column_1": "a", "text": "b"}]),
        ("# of parts,name\nsix,nut\n", [{"# of parts": "six", "name": "nut"}]),
        ("# id,a,b\n1,x,y\n", [{"# id": "1", "a": "x", "b": "y"}]),
        ("Parts to label\nname,kind\nnut,\n", [{"name": "nut", "kind": ""}]),
        (
            "text,\ngood,\nbad,ask Ann\nfine,\n",
            [{"text": text, "column_2": remark} for text, remark in (("good", ""), ("bad", "ask Ann"), ("fine", ""))],
        ),
        ("a,b\n", []),
        ("", []),
    ],
)
def test_tables_that_could_mislead(read, content, rows):
    assert read.file("a.csv", content) == rows


@pytest.mark.parametrize(
    "content, cells",
    [
        ("text\ngood\nbad\n", ["good", "bad"]),
        ('text\n"good, cheap"\n\nbad\n', ["good, cheap", "bad"]),
        ("text\ngood, cheap\nbad, slow\n", ["good, cheap", "bad, slow"]),
        ("text\ngood\nbad,slow\nfine\n", ["good", "bad,slow", "fine"]),
        ("text\na;b\nc\nd|e\n", ["a;b", "c", "d|e"]),
        ("text\ntext\n", ["text"]),
        ("Reviews of May\n\ntext\ngood\n", ["good"]),
        ("# Exported: today\ntext\ngood\n", ["good"]),
    ],
)
def test_one_column(read, content, cells):
    assert read.file("a.csv", content) == [{"text": cell} for cell in cells]


@pytest.mark.parametrize(
    "content, message",
    [
        ('a,b\n"1\n1",2\n3,4,5\n', "a.csv:4: this row has 3 cells, but the header has 2"),
        ("a,b,c\n1,2,3\n4,5\n", "a.csv:3: this row has 2 cells, but the header has 3"),
        ("a,b\nx,y,z\np,q,r\n", "a.csv:2: this row has 3 cells"),
        ("Menu\na,b\n1,2\n3,4,5\n", "a.csv:4: this row has 3 cells"),
        ("a,b\n1\n2\n", "a.csv:2: this row has 1 cell,"),
        ('a,b\n1,"open\n2,x\n', "a.csv:2: a quote in this row is not closed"),
        ('a,b\n1,"open\n2,"x"\n', "a.csv:2: a quote in this row is not closed"),
        ('"a,b\n1,2\n', "a.csv:1: a quote in this row is not closed"),
        ("sep=,\na,b,a \n1,2,3\n", 'a.csv:2: the header repeats the column "a"'),
        ("1,Ann\n2,Bob\n", 'a.csv:1: this line ."1, Ann". looks like data'),
        ("```csv\na,b\n```\n", "a.csv:1: it starts with a Markdown code fence"),
        ("a,b\n1,éèà\n".encode() + b"2,\xe9\n", "a.csv:3: this line is not valid UTF-8"),
    ],
)
def test_a_broken_line_is_named(read, content, message):
    with pytest.raises(ItemError, match=message):
        read.file("a.csv", content)


@pytest.mark.parametrize(
    "content, count, warning",
    [
        ("a,b\n1,2\n\ufeffa,b\n3,4\n", 2, "the header is repeated on line 3"),
        ("Menu\nSpring\nMay\n\na,b\n1,2\n", 1, 'skipped: "Menu" and 2 more'),
    ],
)
def test_doubtful_lines_get_a_warning(read, content, count, warning):
    assert len(read.file("a.csv", content)) == count
    assert warning in read.said


@pytest.mark.parametrize(
    "content, options, rows",
    [
        ("a:b\n1:2\n", {"delimiter": ":"}, [{"a": "1", "b": "2"}]),
        ("a,b;c\n1,2;3\n", {"delimiter": ","}, [{"a": "1", "b;c": "2;3"}]),
        ("x,y\na,b\n1,2\n", {"header": 2}, [{"a": "1", "b": "2"}]),
        ("text\na,b\nc,d\n", {"header": 1}, [{"text": "a,b"}, {"text": "c,d"}]),
        ("1;2\n", {"header": False}, [{"column_1": "1", "column_2": "2"}]),
        ("1,2\n", {"header": ["a", "b"]}, [{"a": "1", "b": "2"}]),
        ("a,b\n1\n", {"pad_rows": True}, [{"a": "1", "b": ""}]),
        ("a\nœ€\n".encode("iso-8859-15"), {"encoding": "iso-8859-15"}, [{"a": "œ€"}]),
    ],
)
def test_options_settle_what_is_ambiguous(read, content, options, rows):
    assert read.file("a.csv", content, **options) == rows


@pytest.mark.parametrize(
    "encoding, text",
    [
        ("cp1252", "café"),
        ("cp1252", "Größe – “très” 5 €, ação"),
        ("cp1254", "Ayşe Yılmaz, İstanbul"),
        ("cp1257", "Rūta Kazlauskaitė, Klaipėda"),
        ("cp1250", "Zażółć gęślą jaźń, proszę"),
        ("cp1251", "Доставка была быстрой, а товар оказался хорошим"),
        ("cp932", "配達がとても早くて、商品の品質も良かったです。"),
        ("euc_kr", "배송이 아주 빠르고 상품의 품질도 좋았습니다"),
        ("gb18030", "送货很快，产品的质量也非常好，我们下次还会再来购买。"),
    ],
)
def test_an_old_encoding_is_found_and_named(read, encoding, text):
    assert read.file("a.csv", f"id;text\n1;{text}\n".encode(encoding)) == [{"id": "1", "text": text}]
    assert "set `encoding`" in read.said


def test_a_huge_cell_is_whole(read):
    assert read.file("a.csv", f"a,b\n1,{'x' * 300_000}\n")[0]["b"] == "x" * 300_000


def test_tab_separated_text_may_have_no_quoting(read):
    assert read.file("a.tsv", 'a\tb\n1\t"Good" bread\n2\t"so\n') == [
        {"a": "1", "b": '"Good" bread'},
        {"a": "2", "b": '"so'},
    ]
    assert "line 2" in read.said


@given(
    st.lists(st.tuples(st.integers(0, 99).map(str), *[st.text('ab é,;|\t"\n')] * 2), max_size=6),
    st.sampled_from(",;\t|"),
)
def test_what_the_csv_module_writes_is_read_back(read, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("id", "x", "y"), *rows])
    try:
        found = read.file("a.csv", text.getvalue())
    except ItemError as error:
        assert "further rows" in str(error)
        found = read(path="a.csv", delimiter=delimiter)
    assert found == [dict(zip(("id", "x", "y"), row, strict=True)) for row in rows]


@given(st.one_of(st.text('a1 ,;"\n\t#:').map(str.encode), st.binary()))
def test_any_content_gives_rows_or_a_named_cause(read, content):
    try:
        rows = read.file("a.csv", content)
    except ItemError as error:
        assert "damaged" not in str(error)
    else:
        assert len({tuple(row) for row in rows}) <= 1


@pytest.mark.parametrize("header, message", [(0, "count from 1"), (["a", "a"], "of its own"), ([], "of its own")])
def test_a_header_option_that_would_lose_data_is_refused(read, header, message):
    with pytest.raises(ValueError, match=message):
        read.file("a.csv", "a,b\n1,2\n", header=header)


@pytest.mark.parametrize("delimiter", ",;|\t")
def test_rows_between_two_stray_quotes_are_not_lost(read, delimiter):
    with pytest.raises(ItemError, match=r"a\.csv:2: a quoted cell holds what look like further rows"):
        read.file("a.csv", 'a,b\n1,"so\n2,fine\n3,5"\n'.replace(",", delimiter))
    assert len(read(path="a.csv", delimiter=delimiter)) == 1


def test_a_letter_in_a_cell_is_not_taken_for_rows(read):
    read.file("a.csv", 'a,b\n1,"Dear Ann,\nthanks"\n2,"Hi\nwell, yes\nbye"\n')
    assert not read.warnings


def test_a_row_of_units_is_skipped_unless_it_may_be_data(read):
    content = "part,mass,price\n,kg,(EUR)\nnut,1,2\n"
    assert read.file("a.csv", content) == [{"part": "nut", "mass": "1", "price": "2"}]
    assert 'line 2 ("kg, (EUR)") looks like units, and is skipped' in read.said
    assert len(read.file("a.csv", content, header=1)) == 2
    assert len(read.file("a.csv", "part,size\nshirt,L\nshoe,42\n")) == 2


def test_a_few_accents_that_fit_several_encodings_are_read_as_western(tmp_path):
    (path := tmp_path / "t.csv").write_bytes('id,text\n007,"café, s\'il vous plaît"\n8,"two\nlines"\n'.encode("cp1252"))
    assert read_file(path)[0]["text"] == "café, s'il vous plaît"
