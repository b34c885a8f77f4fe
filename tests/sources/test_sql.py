import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from tests.support.servers import PASSWORD, free_port
from wf_resources.errors import WfError
from wf_resources.sources.databases.queries import Query
from wf_resources.sources.databases.sql import SqlSource

SERVERS = [pytest.param(name, marks=pytest.mark.slow) for name in ("postgres", "mysql")]
AWKWARD = "it's 100% :x \\'; --"


def execute(url, *statements, **values):
    url = url.replace("mysql:", "mysql+pymysql:").replace("postgresql:", "postgresql+psycopg2:")
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        for statement in statements:
            connection.execute(sa.text(statement), values)


@pytest.fixture(params=["sqlite", *SERVERS])
def url(request, tmp_path):
    url = f"sqlite:///{tmp_path}/a.db" if request.param == "sqlite" else request.getfixturevalue(f"{request.param}_url")
    execute(
        url,
        "create table parts (id integer primary key, name text)",
        "insert into parts values (3, 'nut'), (1, :awkward), (2, 'bolt')",
        awkward=AWKWARD,
    )
    return url


def test_values_are_bound(read, url):
    assert read(sql=url, query="select id from parts where name = :n;", params={"n": AWKWARD}) == [{"id": 1}]
    query = "select id from parts where id in :ids and name like 'b%' -- :not; a parameter"
    assert read(sql=url, query=query, params={"ids": [2, 3]}) == [{"id": 2}]
    assert read(sql=url, query="select ' :n; into' as a, :n as b", params={"n": "x"}) == [{"a": " :n; into", "b": "x"}]


def test_in_takes_any_number_of_values_with_or_without_brackets(read, url):
    for written in (":names", "( :names )"):
        for names, ids in ((["nut", "bolt"], [2, 3]), ("nut", [3]), ([], [])):
            for test, expected in (("in", ids), ("NOT IN", sorted({1, 2, 3} - set(ids)))):
                query = f"select id from parts where name {test} {written} order by id"
                assert [row["id"] for row in read(sql=url, query=query, params={"names": names})] == expected


def test_a_list_elsewhere_is_an_array_or_json(read, url):
    query = f"select {'cardinality' if url.startswith('postgres') else 'length'}(:ids) as n"
    assert read(sql=url, query=query, params={"ids": [7, 8]}) == [{"n": 2 if url.startswith("postgres") else 5}]


def test_with_no_query_each_table_is_sampled(read, url):
    name = "`Order list`" if url.startswith("mysql") else '"Order list"'
    execute(url, f"create table {name} (n integer)", f"insert into {name} values (7)")
    assert read(sql=url, max_rows=2) == [
        {"table": "Order list", "row": {"n": 7}},
        {"table": "parts", "row": {"id": 1, "name": AWKWARD}},
        {"table": "parts", "row": {"id": 2, "name": "bolt"}},
    ]
    assert "first 2 rows are read of: parts." in read.said


def test_max_rows_cuts_an_answer_with_a_warning(read, url):
    assert read(sql=url, query="select id from parts order by id", max_rows=1) == [{"id": 1}]
    assert "max_rows" in read.said


def test_nothing_can_be_changed(read, url):
    before = read(sql=url)
    for query in (
        "delete from parts",
        "drop table parts",
        "select 1; commit; begin read write; delete from parts; commit",
        "with gone as (delete from parts returning id) select * from gone",
        "with one as (select 1) delete from parts returning id",
        "explain analyze delete from parts",
        "select * into copied from parts",
        f"select 1 /*! into outfile '{read.root}/out' */",
        "pragma user_version = 5",
    ):
        # Elsewhere than in MySQL, the outfile is in a comment.
        if "outfile" not in query or url.startswith("mysql"):
            with pytest.raises(WfError):
                read(sql=url, query=query)
    assert read(sql=url) == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "server, body",
    [
        ("postgres", "language sql as 'delete from parts; select 1'"),
        ("mysql", "begin delete from parts; return 1; end"),
    ],
)
def test_the_server_itself_refuses_a_write_hidden_in_a_function(read, request, server, body):
    url = request.getfixturevalue(f"{server}_url")
    execute(url, "create table parts (id integer)", f"create function wipe() returns integer {body}")
    with pytest.raises(WfError, match=r"(?i)read.only"):
        read(sql=url, query="select wipe()")


def test_mistakes_in_a_query_are_explained(read, url):
    with pytest.raises(WfError, match=r"refused the read.*nowhere"):
        read(sql=url, query="select * from nowhere")
    with pytest.raises(WfError, match='two columns named "id"'):
        read(sql=url, query="select a.id, b.id from parts a, parts b")


def test_a_cancel_ends_a_long_query(read, url):
    endless = "with recursive n(i) as (select 1 union all select i from n) select count(*) from n"
    query = {"s": endless, "p": "select pg_sleep(200)", "m": "select sleep(200)"}[url[0]]
    source = read.source(sql=url, query=query)
    with ThreadPoolExecutor() as pool:
        done = threading.Event()
        future = pool.submit(list, source.read())
        future.add_done_callback(lambda _: done.set())
        while not done.wait(0.05):
            source.cancel()
    assert isinstance(future.exception(), WfError)


@pytest.mark.slow
def test_postgres_values_take_their_json_forms(read, postgres_url):
    query = """select date '2026-01-02' a, timestamp '2026-01-02 03:04' b, 1.50 c, '\\x00ff'::bytea d, 'NaN'::float e,
        interval '90 s' f, array[1] g, '{"k":1}'::jsonb h, :n::int i, $$a;'$$ j"""
    (row,) = read(sql=postgres_url, query=query, params={"n": "5"})
    assert [*row.values()] == ["2026-01-02", "2026-01-02T03:04:00", "1.50", "AP8=", None, 90, [1], {"k": 1}, 5, "a;'"]


@pytest.mark.slow
def test_other_schemas_are_sampled_and_closed_tables_are_named(read, postgres_url):
    role = postgres_url.rpartition("/")[2]
    execute(
        postgres_url,
        "create table closed (n int); create schema crm; create table crm.leads as select 1 n",
        f"create role {role} login password 'p@ss w'; grant usage on schema crm to {role}",
        f"grant select on crm.leads to {role}",
    )
    assert read(sql=postgres_url.replace(f"wf:{PASSWORD}", f"{role}:p@ss w"), max_rows=100) == [
        {"table": "crm.leads", "row": {"n": 1}}
    ]
    assert "Skipped the table closed: permission denied" in read.said


@pytest.mark.parametrize("server", SERVERS)
def test_a_failed_connection_shows_no_password(read, request, server):
    url = sa.make_url(request.getfixturevalue(f"{server}_url")).set(password="wr0ng")
    for broken in (url, url.set(port=free_port())):
        with pytest.raises(WfError, match="cannot be reached") as caught:
            read(sql=broken.render_as_string(hide_password=False))
        assert "wr0ng" not in str(caught.value)


def test_a_missing_sqlite_file_is_not_made(read):
    with pytest.raises(WfError, match="no such file"):
        read(sql="sqlite:///gone.db")
    assert not list(read.root.iterdir())


def test_sqlite_text_that_is_not_utf8_is_still_read(read):
    database = sqlite3.connect(read.root / "50% #1.db")
    database.executescript("create table t as select cast(x'61ff' as text) a")
    database.close()
    assert read(sql="sqlite:///50% #1.db", query="select * from t") == [{"a": "a\ufffd"}]


@pytest.mark.parametrize(
    "options, problem",
    [
        ({"query": "select {{ inputs.x }}"}, "holds a template"),
        ({"query": "update t set a = 1"}, "read-only"),
        ({"query": "select 1; select 2"}, "more than one statement"),
        ({"query": "select :a"}, "`params` has no a"),
        ({"query": "select '%:a%'", "params": {"a": 1}}, "inside quotes"),
        ({"sql": "oracle://host/db"}, "must be a URL"),
        ({"sql": "shop.db"}, "must be a URL"),
    ],
)
def test_problems_for_the_checker(tmp_path, options, problem):
    (found,) = SqlSource.problems({"sql": "${URL}", **options}, tmp_path)
    assert problem in found


@given(st.text("a:;'\"-/*\\ \n%$"))
def test_any_string_in_a_query_stays_that_string(text):
    query = Query("select '" + text.replace("'", "''") + "', :n;", "sqlite")
    assert (query.problems(), query.parameters) == ([], {"n"})
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).connect() as connection:
        assert connection.execute(sa.text(query.for_sqlalchemy()), {"n": 1}).one() == (text, 1)


def test_a_reader_that_stops_early_does_not_wait_for_the_other_rows(read, url):
    endless = "select a.id from " + ", ".join(f"parts {name}" for name in "abcdefghijklmnopqrstuvwxyz")
    rows = read.source(sql=url, query=endless).read()
    assert next(rows)["id"]
    rows.close()
    assert len(read(sql=url, query=endless, max_rows=2)) == 2


@pytest.mark.slow
def test_ssl_mode_is_kept_to(read, mysql_url):
    for mode in ("ssl-mode=DISABLED", "sslMode=preferred"):
        assert read(sql=f"{mysql_url}?{mode}", query="select 1 n") == [{"n": 1}]
    (cipher,) = read(sql=f"{mysql_url}?ssl-mode=REQUIRED", query="show status like 'Ssl_cipher'")
    assert cipher["Value"]
    with pytest.raises(WfError, match="certificate verify failed"):
        read(sql=f"{mysql_url}?ssl-mode=VERIFY_IDENTITY", query="select 1")
