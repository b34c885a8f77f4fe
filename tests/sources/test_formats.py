import datetime as dt
import os
import subprocess
import sys
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.support.documents import pdf
from wf_resources.errors import ItemError
from wf_resources.sources import SOURCES, base, limits, source_name
from wf_resources.sources.files.source import read_file

ROWS = [{"a": "é"}, {"a": None}]


@pytest.mark.parametrize(
    "name, content",
    [
        ("a.jsonl", '\ufeff{"a": "é"}\r\n\r\n{"a": null}'),
        ("a.NDJSON", '{"a": "é"}\n{"a": NaN}\n'.encode("utf-16")),
        ("a.jsonl", '[{"a": "é"}, {"a": null}]'),
        ("a.jsonl", '[\n{"a": "é"},\n{"a": null}\n]'),
        ("a.json", '\ufeff[{"a": "é"}, {"a": -Infinity}]'),
        ("a.json", '[{"a": "é"}, {"a": null}]'.encode("cp1252")),
        ("a.json", '{"a": "é"}\n{"a": null}\n'),
        ("a.csv", '[{"a": "é"}, {"a": null}]'),
        ("a.yml", "- a: é\r\n- a:\r\n".encode("utf-16")),
    ],
)
def test_values_as_programs_save_them(read, name, content):
    assert read.file(name, content) == ROWS


def test_odd_characters_in_json_lines_are_text(read):
    assert read.file("a.jsonl", '"a\u2028b"\n"\\ud83d"\n') == ["a\u2028b", "\ufffd"]


@pytest.mark.parametrize(
    "name, content, message",
    [
        ("a.jsonl", '{"a": 1}\n\n{"a": \n', "a.jsonl:3: this is not valid JSON"),
        ("a.json", '{\n"a": 1,\n}', "a.json:3: this is not valid JSON"),
        ("a.json", '{\n"a": 1,\n"a": 2}', 'a.json:3: the key "a" is repeated'),
        ("a.json", '{"a": NaN, "a": 2}', 'the key "a" is repeated'),
        ("a.json", "[1,\n]", "Remove the comma"),
        ("a.jsonl", '{"a": 1},\n{"a": 2}', "a.jsonl:1: .* Remove the comma"),
        ("a.json", "// rows\n[]", "a.json:1: .* Remove the comment"),
        ("a.json", "{'a': 1}", "double quotes"),
        ("a.json", "", "it is empty"),
        ("a.json", "[" * 150 + "]" * 150, "limit of 100 levels"),
        ("a.jsonl", "[" * 100_000, "limit of 100 levels"),
        ("a.yaml", "a: 1\na: 2\n", 'a.yaml:2: The key "a" is repeated'),
        ("a.yaml", "k0: &k0 [x]\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n},' * 9}]\n" for n in range(12)), "limit"),
        ("a.txt", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "it is an image"),
        ("a.txt", b"\x7fELF\2\1\1\0\0\0", "binary"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", "it is damaged"),
        ("a.xls", "<html><table>", "it is HTML"),
        ("a.pdf", "<html>Sign in", "it is no pdf file"),
        ("a.pdf", "%PDF-1.7\nnothing", "damaged"),
        # Its bytes are random, and each test process must find the same ids.
        pytest.param("a.pdf", pdf("x", password="secret"), "password", id="encrypted"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_is_explained(read, name, content, message):
    with pytest.raises(ItemError, match=message):
        read.file(name, content)


def test_text_is_kept_but_for_its_mark_and_line_ends(read):
    assert read.file("notes", "\ufeff a\r\n\x1b[1mb \r\n") == " a\n\x1b[1mb \n"


def test_format_overrides_the_extension(read):
    assert read.file("a.txt", "a;b\n1;2\n", format="csv") == [{"a": "1", "b": "2"}]
    assert read.file("a.csv", "a;b\n", format="text") == "a;b\n"


def test_a_pdf_is_its_text_and_pages_with_none_are_named(read):
    assert read.file("a.pdf", pdf("One", "", "Three")) == "One\n\n[Page 2 has no text that can be read.]\n\nThree"
    assert "no text on page 2" in read.said


def test_documents_in_a_folder_are_text(read):
    read.put("d/a.PDF", pdf("One"))
    read.put("d/b.pdf", "%PDF-1.7\nnothing")
    good, damaged = read(path="d")
    assert good == {"path": "d/a.PDF", "text": "One"}
    assert damaged.keys() == {"path", "_error"} and damaged["_error"].startswith("d/b.pdf: it is damaged")


def test_parquet_keeps_what_spark_and_pandas_store_in_ways_of_their_own(read):
    import pandas as pd

    path, never = read.root / "a.parquet", dt.datetime(9999, 12, 31)
    pyarrow.parquet.write_table(pa.table({"until": [never]}), path, use_deprecated_int96_timestamps=True)
    assert read(path="a.parquet") == [{"until": "9999-12-31T00:00:00"}]
    pd.DataFrame({"text": ["a", "b"]}, pd.RangeIndex(7, 9, name="id")).to_parquet(path)
    assert read(path="a.parquet") == [{"id": 7, "text": "a"}, {"id": 8, "text": "b"}]
    pd.DataFrame({"month": pd.period_range("2026-01", periods=1, freq="M")}).to_parquet(path)
    with pytest.raises(ItemError, match='"month" holds periods'):
        read(path="a.parquet")


def test_parquet_values_take_their_json_forms(read):
    table = {
        "day": [dt.date(2026, 1, 2)],
        "moment": pa.array([1_000_000_001], pa.timestamp("ns", "UTC")),
        "price": [Decimal("1.50")],
        "blob": [b"\0\xff"],
        "gap": [float("nan")],
        "nested": [{"tags": ["a"]}],
        "map": pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())),
    }
    pyarrow.parquet.write_table(pa.table(table), read.root / "a.parquet")
    (row,) = read(path="a.parquet")
    assert list(row) == SOURCES["path"].columns({"path": "a.parquet"}, read.root) == list(table)
    assert [*row.values()] == [
        "2026-01-02",
        "1970-01-01T00:00:01+00:00",
        "1.50",
        "AP8=",
        None,
        {"tags": ["a"]},
        {"k": 1},
    ]


def test_a_file_past_the_size_limit_is_refused_unread(read):
    os.truncate(read.put("a.json", "[\n" + "1,\n" * 50_000), limits.MAX_BYTES + 1)
    with pytest.raises(ItemError, match="more than 1024 MB"):
        read(path="a.json")


def test_a_missing_file_gets_a_suggestion(read):
    read.put("Tickets.csv", "")
    with pytest.raises(ItemError, match=r'Did you mean "Tickets\.csv"'):
        read(path="tikets.csv")


def test_a_pipe_is_refused_and_not_waited_for(read):
    os.mkfifo(read.root / "a.csv")
    with pytest.raises(ItemError, match="pipe"):
        read(path="a.csv")


def test_read_file(read):
    assert read_file(read.put("a.csv", "a,b\n1,2\n")) == [{"a": "1", "b": "2"}]


@pytest.mark.parametrize(
    "options, columns",
    [
        ({"path": "a.csv"}, ["a", "b"]),
        ({"path": "a.csv", "header": ["x", "y"]}, ["x", "y"]),
        ({"path": "a.jsonl"}, ["a", "b"]),
        ({"path": "*.csv"}, ["path", "text"]),
        ({"path": "."}, ["path", "text"]),
        ({"path": "a.txt"}, None),
        ({"path": "gone.csv"}, None),
        ({"path": "{{ item }}/*.csv"}, None),
        ({"path": "a.csv", "header": "high"}, None),
    ],
)
def test_columns_for_the_checker(read, options, columns):
    read.put("a.csv", "The title\n\na;b\n1;2\n")
    read.put("a.jsonl", '{"a": 1}\n{"b": 2}\n')
    read.put("a.txt", "a,b\n")
    assert SOURCES["path"].columns(options, read.root) == columns


@pytest.mark.parametrize(
    "options, package",
    [
        ({"path": "{{ item }}.Parquet"}, "pyarrow"),
        ({"sql": "postgres://${HOST}/shop"}, "psycopg2-binary"),
        ({"sql": "mysql+mysqldb://${HOST}/shop"}, "pymysql"),
        ({"sql": "${SHOP_URL}"}, "psycopg2-binary"),
        ({"sql": "${UNSET:-mysql://host/shop}"}, "pymysql"),
        ({"collection": "c", "mongodb": "${URL}"}, "pymongo"),
    ],
)
def test_a_missing_driver_is_named_with_its_command(tmp_path, monkeypatch, options, package):
    (tmp_path / ".env").write_text("SHOP_URL=postgresql://host/shop")
    source = SOURCES[source_name(options)]
    assert source.problems(options, tmp_path) == []
    monkeypatch.setattr(base, "find_spec", lambda module: None)
    (problem,) = source.problems(options, tmp_path)
    assert f"`pip install {package}`" in problem


def test_the_checker_pays_for_no_heavy_import():
    heavy = {"sqlalchemy", "openpyxl", "pyarrow", "pymongo", "charset_normalizer", "dagster"}
    heavy |= {"pypdfium2", "PIL", "python_calamine"}
    code = "import sys, wf_resources.sinks; from wf_resources.sources import SOURCES as S; [S[n] for n in S.built_in]"
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; print(*sys.modules)"], text=True)
    assert not heavy & set(loaded.split())
