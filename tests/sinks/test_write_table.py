import datetime as dt
import json
import signal
import subprocess
import sys
from contextlib import closing
from decimal import Decimal

import pytest
import sqlalchemy as sa

from wf_resources.errors import ItemError
from wf_resources.sinks.databases import sql
from wf_resources.sinks.databases.keys import Repeats
from wf_resources.sinks.databases.receipts import Leftovers, RowReceipt
from wf_resources.sinks.databases.sql import TableWrite
from wf_resources.sinks.options import TableOptions
from wf_resources.values import digest

SERVERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "mysql")]


class Shop:
    def __init__(self, url, folder):
        self.url, self.folder, self.warnings, self.runs = url, folder, [], 0
        driven = url.replace("mysql:", "mysql+pymysql:").replace("postgresql:", "postgresql+psycopg2:")
        self.engine = sa.create_engine(driven, poolclass=sa.NullPool)

    def write(self, rows, table="t", run=None, declared=None, failed=(), leftovers=None, **options):
        self.runs += 1
        run = run or str(self.runs)
        receipt = RowReceipt(table, run, digest([run, rows]), self.folder / run, leftovers)
        options = TableOptions(sql=self.url, table=table, **options)
        write = TableWrite(options, rows, self.warnings.append, declared, failed)
        return write.write(self.folder.joinpath, receipt)

    def __call__(self, statement):
        with self.engine.begin() as connection:
            result = connection.exec_driver_sql(statement.replace('"', "`") if "mysql" in self.url else statement)
            return [tuple(row) for row in result] if result.returns_rows else None

    @property
    def tables(self):
        return sa.inspect(self.engine).get_table_names()


@pytest.fixture(params=["sqlite", *SERVERS])
def shop(request, tmp_path):
    url = f"sqlite:///{tmp_path}/a.db" if request.param == "sqlite" else request.getfixturevalue(f"{request.param}_url")
    return Shop(url, tmp_path)


def test_a_table_is_made_and_rows_replace_those_with_their_key(shop):
    odd = "100% of :x (it's) ?"
    rows = [{"id": "a", "n": 1, odd: "'; drop table x -- %s 🙂", "f": 1, "ok": True}, {"id": "A", "n": 2**40, "f": 2.5}]
    assert shop.write(rows, "order", key="id") == 2
    assert shop.write([{"id": "A", "n": 3}, {"id": "b", "n": 4}], "order", key="id") == 2
    assert shop('select * from "order" order by n') == [
        ("a", 1, rows[0][odd], 1, True),
        ("A", 3, None, 2.5, None),
        ("b", 4, None, None, None),
    ]
    assert (shop.tables, shop.warnings) == (["order"], [])


def test_nested_values_are_json(shop):
    shop.write({"tags": ["é", {"a": 1}]})
    ((tags,),) = shop("select tags from t")
    assert (json.loads(tags) if isinstance(tags, str) else tags) == ["é", {"a": 1}]


def test_text_from_a_csv_file_takes_the_columns_types(shop):
    shop("create table t (id integer, day date, price decimal(6,2), note varchar(5), size integer default 7 not null)")
    shop.write([{"ID": "1", "day": "2026-01-31", "price": "1.50", "note": 12}, {"ID": 2.0, "day": "", "price": ""}])
    first, second = shop("select * from t order by id")
    assert first in [(1, "2026-01-31", 1.5, "12", 7), (1, dt.date(2026, 1, 31), Decimal("1.50"), "12", 7)]
    assert second == (2, None, None, None, 7)


def test_a_row_that_does_not_fit_is_named_and_nothing_is_written(shop):
    columns = "id integer primary key, n integer check (n < 50), day date, price decimal(4,2), note varchar(3) not null"
    shop(f"create table t ({columns})")
    shop.write({"id": 0, "note": "old"}, key="id")
    good = [{"id": number, "note": "new"} for number in range(3000)]
    for fault, message in [
        ({"n": "many"}, 'row 3001 has "many" for the column "n", which takes a whole number'),
        ({"n": 2.5}, 'row 3001 has 2.5 for the column "n"'),
        ({"n": -(2**70)}, 'row 3001 .* column "n", which takes a number from'),
        ({"day": "01/02/2026"}, 'row 3001 .* column "day", which takes a date'),
        ({"price": 100}, 'row 3001 .* column "price", which takes at most 2 digits'),
        ({"price": 1.005}, 'row 3001 .* column "price", which takes at most 2 digits after the point'),
        ({"price": "1,250"}, 'row 3001 .* "1,250" may be 1.25 or 1250'),
        ({"n": "01"}, "row 3001 .* would make 1 of it"),
        ({"id": "007"}, "row 3001 .* would make 7 of it"),
        ({"id": "+15550100"}, "row 3001 .* would make 15550100 of it"),
        ({"id": "7.0"}, "rows 8 and 3001 differ, and have the same key"),
        ({"note": "long"}, 'row 3001 .* column "note", which takes at most 3 characters'),
        ({"note": None}, 'row 3001 has null for the column "note"'),
        ({"id": None}, 'row 3001 has no value for the key column "id"'),
        ({"other": 1}, 'row 3001 has the field "other"'),
        ({"n": 99}, r"row 3001 is refused: .*(\bn\b|t_n_check)"),
    ]:
        with pytest.raises(ItemError, match=f'Nothing is written to the table "t": {message}'):
            shop.write([*good, {"id": 9999, "note": "x", **fault}], key="id")
        assert shop("select id, note from t") == [(0, "old")]


@pytest.mark.parametrize("constraints", ["", ", primary key (a, b)", ", unique (a, b), unique (note)"])
def test_a_key_needs_no_index_and_other_columns_keep_their_values(shop, constraints):
    shop(f"create table t (a integer, b integer, note varchar(9) not null, label text{constraints})")
    shop.write([{"a": 1, "b": 1, "note": "x"}, {"a": 1, "b": 2, "note": "y"}], key=["a", "b"])
    for _ in range(2):
        shop.write([{"a": 1, "b": 2, "label": "good"}], key=["a", "b"])
    assert shop("select * from t order by b") == [(1, 1, "x", None), (1, 2, "y", "good")]
    with pytest.raises(ItemError, match='row 1 has no field for the column "note"'):
        shop.write([{"a": 5, "b": 5}], key=["a", "b"])


def test_another_unique_column_does_not_act_as_the_key(shop):
    shop("create table t (id integer primary key, mail varchar(9) unique)")
    with pytest.raises(ItemError, match=r"row 2 is refused: .*mail"):
        shop.write([{"id": 1, "mail": "a"}, {"id": 2, "mail": "a"}], key="id")


def test_rows_that_are_left_out_are_mentioned_and_equal_rows_are_one(shop):
    rows = [{"id": 1, "n": 2}, None, {"id": 2, "_error": "no reply"}, {"n": 2, "id": 1, "_error": None}]
    shop.write(rows, key="id")
    assert shop("select * from t") == [(1, 2)]
    assert "2 of 4 rows are null or have an `_error`" in shop.warnings[0]


def test_two_rows_that_differ_cannot_share_a_key():
    with closing(Repeats()) as repeats:
        repeats.add([(1, -1, "same"), (2, -2, "same"), (3, -1, "same")])
        repeats.check()
        repeats.add([(4, -2, "same"), (5, -2, "other")])
        with pytest.raises(ItemError, match="rows 2 and 5 differ"):
            repeats.check()


def test_a_field_that_a_row_lacks_keeps_its_value_and_null_clears_it(shop):
    shop("create table t (id integer primary key, a varchar(3), b varchar(3) not null)")
    shop.write([{"id": number, "a": "old", "b": "old"} for number in range(3)], key="id")
    shop.write([{"id": 0}, {"id": 1, "a": None, "b": "new"}, {"id": 2, "a": "new"}], key="id")
    assert shop("select a, b from t order by id") == [("old", "old"), (None, "new"), ("new", "old")]


def test_a_resume_adds_only_the_rows_that_its_earlier_legs_did_not(shop):
    for rows in ([1, 1], [1, 1], [1, 1, 1, 2], [1, 1, 1, 2]):
        assert shop.write(rows, run="same") == len(rows)
    for rows in ([1, 1, 1, 3], [1, 1], []):
        with pytest.raises(ItemError, match="rows to it earlier that its input no longer has"):
            shop.write(rows, run="same")
    assert shop("select value from t order by value") == [(1,), (1,), (1,), (2,)]
    shop.write([1, 1], run="next")
    assert shop("select count(*) from t") == [(6,)]


@pytest.mark.parametrize("loss", ["drop table t", "delete from t"])
def test_receipts_go_with_the_rows(shop, loss):
    for _ in range(2):
        for item in ("a", "b"):
            shop.write([item], run=item)
        assert shop("select value from t order by value") == [("a",), ("b",)]
        shop(loss)


def test_rows_that_an_unfinished_run_added_from_the_same_files_are_not_added_again(shop):
    shop.write([1, 2], run="killed")
    shop.write([1, 2, 2, 3], leftovers=Leftovers({"killed": shop.folder / "killed"}))
    assert shop("select value from t order by value") == [(1,), (2,), (2,), (3,)]
    leftovers = Leftovers({"killed": shop.folder / "killed"}, ["killed"])
    with pytest.raises(ItemError, match="wf resume killed"):
        shop.write([1, 4], leftovers=leftovers)
    shop.write([1, 2], leftovers=leftovers)
    assert shop("select count(*) from t") == [(4,)]


@pytest.mark.slow
def test_a_column_that_would_round_a_time_or_a_number_refuses_it(postgres_url, mysql_url, tmp_path):
    for url, time, single in ((postgres_url, "timestamp", "real"), (mysql_url, "datetime", "float")):
        shop = Shop(url, tmp_path)
        shop(f"create table t (at {time}(0), fine {time}(3), hour time(0), n {single}, wide double precision)")
        row = {"at": "2026-01-01T12:00:00", "fine": "2026-01-01T12:00:00.250", "hour": "12:00:00", "wide": 1234567.89}
        assert shop.write([{**row, "n": 1234.56}, {**row, "n": 1 / 3}]) == 2
        for name, value in {
            "at": row["fine"],
            "fine": f"{row['fine']}1",
            "hour": "12:00:00.5",
            "n": 1234567.89,
        }.items():
            with pytest.raises(ItemError, match=f'column "{name}", which takes'):
                shop.write({name: value})


LINES = [{"invoice": invoice, "line": line, "n": 1} for invoice in "abc" for line in (1, 2)]


@pytest.mark.parametrize(
    "prune, rows, failed, left",
    [
        (True, LINES[:1], [], "a1"),
        (["invoice"], LINES[:1], [], "a1 b1 b2 c1 c2"),
        ({"invoice": ["a", "b"]}, LINES[:1], [], "a1 c1 c2"),
        ({"invoice": "b", "line": "2"}, [], [], "a1 a2 b1 c1 c2"),
        (["invoice"], [], [], "a1 a2 b1 b2 c1 c2"),
        (True, [LINES[0], {**LINES[2], "_error": "x"}], [{"invoice": "c", "_error": "x"}], "a1 b1 c1 c2"),
    ],
)
def test_prune_removes_what_the_write_no_longer_has(shop, prune, rows, failed, left):
    shop.write(LINES, key=["invoice", "line"])
    shop.write(rows, key=["invoice", "line"], prune=prune, failed=failed)
    assert " ".join(f"{a}{b}" for a, b in shop("select invoice, line from t order by 1, 2")) == left


def test_prune_removes_nothing_on_a_guess(shop):
    shop("create table t (invoice text, line integer, n integer)")
    shop.write(LINES, key=["invoice", "line"], prune=True)
    for prune, rows, message in [
        (True, [], "would empty the table"),
        (True, [{**LINES[0], "n": 2}, None], "cannot tell which rows to keep"),
        (["day"], LINES[:1], '"day", which is no column'),
        (["n"], [{**LINES[0], "n": None}], 'row 1 has no value for "n"'),
    ]:
        with pytest.raises(ItemError, match=message):
            shop.write(rows, key=["invoice", "line"], prune=prune)
        assert shop("select count(*), sum(n) from t") == [(6, 6)]


def test_declared_types_outrank_one_days_values(shop):
    declared = {"price": {"type": "decimal"}, "share": {"type": "number"}, "code": {"type": "decimal"}}
    shop.write([{"price": p, "share": 1, "code": "1.10x"} for p in ("12.50", "7.25")], declared=declared)
    shop.write([{"price": "0.125"}], declared=declared)
    ((most, least, share, code),) = shop("select max(price), min(price), max(share), max(code) from t")
    assert (most, least, type(share), code) == (12.5, 0.125, float, "1.10x")


def test_keys_that_are_only_alike_stay_apart(shop):
    shop.write([{"id": "acme", "n": 1}, {"id": "acme ", "n": 2}], key="id")
    shop.write([{"id": "Acme", "n": 3}], key="id")
    assert shop("select id from t order by n") == [("acme",), ("acme ",), ("Acme",)]
    if "postgresql" in shop.url:
        shop("create extension if not exists citext")
    kind = {"sqlite": "text collate nocase", "postgresql": "citext", "mysql": "varchar(9)"}[shop.engine.name]
    shop(f"create table own (id {kind} primary key, n integer)")
    for _ in range(2):
        shop.write({"id": "acme", "n": 1}, "own", key="id")
    with pytest.raises(ItemError, match='row 1 has the key "Acme", which the table takes for another'):
        shop.write({"id": "Acme", "n": 2}, "own", key="id", prune=True)
    assert shop("select * from own") == [("acme", 1)]


@pytest.mark.slow
def test_postgresql_takes_names_that_it_cuts(postgres_url, tmp_path):
    shop, long = Shop(postgres_url, tmp_path), "é" * 40
    for number in (1, 2.5):
        shop.write({long: "a", f"x{long}": number}, long, key=long, prune=True)
    assert shop(f'select * from "{long}"') == [("a", 2.5)]
    with pytest.raises(ItemError, match="both go to its column"):
        shop.write({long: 1, f"{long}2": 2})


@pytest.mark.slow
def test_mysql_keeps_the_moment_in_any_zone(mysql_url, tmp_path, monkeypatch):
    monkeypatch.setattr(sql, "_STRICT", f"{sql._STRICT}, time_zone = '+02:00'")
    shop = Shop(mysql_url, tmp_path)
    shop("create table t (at timestamp null)")
    for text in ("2026-01-01T12:00:00Z", "2026-01-01T14:00:00"):
        shop.write({"at": text})
    assert shop("select distinct unix_timestamp(at) from t") == [
        (dt.datetime(2026, 1, 1, 12, tzinfo=dt.UTC).timestamp(),)
    ]


KILLED = """
import os, sys, pathlib, sqlalchemy as sa
from wf_resources.sinks.databases.sql import RowReceipt, TableOptions, TableWrite

def kill(*_):
    os.kill(os.getpid(), 9)

url, folder, moment = sys.argv[1:]
if moment == "midway":
    sa.event.listen(sa.Engine, "release_savepoint", kill)
write = TableWrite(TableOptions(sql=url, table="t"), [{"n": n} for n in range(12_000)], print)
write.write(pathlib.Path, RowReceipt("t", "step", "task", pathlib.Path(folder)))
kill()
"""


@pytest.mark.slow
def test_a_kill_in_the_middle_or_right_after_the_commit_doubles_nothing(shop):
    shop("create table t (n integer)")
    for moment, count in (("midway", 0), ("after", 12_000), ("after", 12_000)):
        done = subprocess.run([sys.executable, "-c", KILLED, shop.url, shop.folder, moment], check=False)
        assert done.returncode == -signal.SIGKILL
        assert shop("select count(*) from t") == [(count,)]


@pytest.mark.slow
def test_a_write_that_fails_leaves_no_new_table(postgres_url, mysql_url, tmp_path):
    for url, key in ((postgres_url, "\0"), (mysql_url, "x" * 800)):
        shop = Shop(url, tmp_path)
        with pytest.raises(ItemError, match=r'row 2 .* column "id"'):
            shop.write([{"id": "a"}, {"id": key}], key="id")
        assert shop.tables == []


@pytest.mark.slow
def test_the_types_of_postgresql(postgres_url, tmp_path):
    shop = Shop(postgres_url, tmp_path)
    shop("create schema s; create type mood as enum ('good')")
    shop("create table s.Parts (id serial primary key, code text unique, m mood, tags text[], at timestamp, b bytea)")
    row = {"code": "a", "m": "good", "tags": ['a"\\', None], "at": "2026-01-01T02:00:00+02:00", "b": "AP8="}
    for _ in range(2):
        shop.write(row, "s.Parts", key="code")
    found = shop("select id, m, tags, at, encode(b, 'hex') from s.parts")
    assert found == [(1, "good", row["tags"], dt.datetime(2026, 1, 1), "00ff")]


def test_a_column_that_had_only_nulls_takes_the_type_of_its_first_values(shop):
    shop.write({"id": 1, "total": None, "paid": None, "code": None, "note": "none"}, key="id")
    shop.write({"id": 2, "total": 100, "paid": True, "code": "007", "note": 5}, key="id")
    shop.write({"id": 3, "total": 9.5}, key="id")
    assert shop("select total, paid, code, note from t where id > 1 order by total") == [
        (9.5, None, None, None),
        (100, True, "007", "5"),
    ]


def test_a_column_that_was_made_for_whole_numbers_takes_a_later_fraction(shop):
    shop.write({"id": 1, "total": 96}, key="id")
    shop.write({"id": 2, "total": 42.5}, key="id")
    assert shop("select total from t order by id") == [(96,), (42.5,)]
