import itertools
import tracemalloc

import pytest

from wf_resources.errors import ItemError
from wf_resources.sinks import write_file
from wf_resources.sources.files import text
from wf_resources.sources.tables import delimited


@pytest.fixture
def small_start(monkeypatch):
    monkeypatch.setattr(delimited, "SNIFFED", 1000)
    monkeypatch.setattr(text, "_SAMPLE", 1000)


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl", "a.parquet"])
def test_rows_are_not_held(read, name):
    write_file(read.root / name, [{"n": str(number), "text": "x" * 4000} for number in range(3000)])
    rows = read.source(path=name).read()
    next(rows)
    tracemalloc.start()
    try:
        assert sum(1 for _ in rows) == 2999
        assert tracemalloc.get_traced_memory()[1] < 4_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name, line", [("a.csv", "a,b\n"), ("a.jsonl", '{"a": "a", "b": "b"}\n')])
def test_the_start_of_a_file_past_the_size_limit_is_read_without_the_rest(read, small_start, name, line):
    with read.put(name, "a,b\n" * (name == "a.csv") + line.replace("b\n", "c\n") * 50_000).open("r+b") as file:
        file.truncate(5 * 2**30)
    assert [row["a"] for row in itertools.islice(read.source(path=name).read(), 5)] == ["a"] * 5


def test_an_accent_past_the_sniffed_part_still_decides_the_encoding(read, small_start):
    rows = read.file("a.csv", b"a,b\n" + b"1,x\n" * 50_000 + "2,crème brûlée\n".encode("cp1252"))
    assert (len(rows), rows[-1]["b"]) == (50_001, "crème brûlée")
    assert "read as cp1252" in read.said


def test_a_late_line_in_another_encoding_is_named(read, small_start):
    with pytest.raises(ItemError, match=r"a\.csv:50003: this line is not valid UTF-8"):
        read.file("a.csv", "a,b\n1,é\n".encode() + b"1,x\n" * 50_000 + b"2,caf\xe9\n")


def test_a_late_stray_quote_in_tab_separated_text_loses_no_row(read, small_start):
    rows = read.file("a.tsv", "a\tb\n" + "1\tx\n" * 2000 + '2\t"so\n3\ty\n')
    assert rows[1999:] == [{"a": "1", "b": "x"}, {"a": "2", "b": '"so'}, {"a": "3", "b": "y"}]
    assert "line 2002" in read.said


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.txt"])
@pytest.mark.parametrize("content", ["", "\ufeff"])
def test_an_empty_file_is_mentioned(read, name, content):
    assert not read.file(name, content)
    assert f"{name}: it is empty" in read.said
