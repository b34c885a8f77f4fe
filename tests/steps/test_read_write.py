import json
import re
import sqlite3
from contextlib import closing
from decimal import Decimal
from types import SimpleNamespace

import pytest

from tests.support.contexts import step_context
from tests.support.documents import pdf
from wf_defs.spec.config import Config
from wf_defs.spec.steps import ReadStep, WriteStep
from wf_defs.spec.templating.placeholder import Placeholder
from wf_defs.steps.base import Attempt, Services
from wf_defs.steps.data.new_files import confirm
from wf_defs.steps.data.own_changes import OwnChanges
from wf_defs.steps.data.read import ReadRunner
from wf_defs.steps.data.write import WriteRunner
from wf_resources.errors import ItemError, StepError
from wf_resources.journal import Journal
from wf_resources.journal.records import Position, RunRecord
from wf_resources.secrets import Secrets
from wf_resources.sources.documents import cache

WORKSPACE = ".wf/runs/this/workspace"


@pytest.fixture
def runner(folder):
    def make(*, read=None, write=None, trusted=True, preview=False, trial=False, run="this", earlier=()):
        services = Services(folder.root, Config(secrets=["DB_KEY"]), Secrets(folder.root), {}, None, None)
        said = []
        observer = SimpleNamespace(warn=said.append, said=said)
        journal = Journal(folder.root)
        context = step_context(
            services,
            observer=observer,
            run_id=run,
            key="a",
            preview=preview,
            trial=trial,
            paths_are_trusted=trusted,
            earlier=earlier,
            journal=journal,
            own_changes=OwnChanges(folder.root, journal, run),
        )
        if write:
            return WriteRunner(WriteStep(id="a", write=write), context)
        return ReadRunner(ReadStep(id="a", read=read), context)

    return make


async def perform(runner, **scope):
    return await runner.run(runner.prepare(scope), Attempt(scope, "key"))


@pytest.fixture
def places(folder):
    inside = ["a.txt", ".env", ".git/config", ".wf/journal", f"{WORKSPACE}/a.txt", ".wf/runs/this/files/s/a.txt"]
    for name in [*inside, "../outside/a.txt", ".wf/runs/other/workspace/a.txt"]:
        folder.write(name, "A=1")
    (folder.root / "exit").symlink_to("../outside")
    (folder.root / "keys").symlink_to(".env")
    (folder.root / WORKSPACE / "planted").symlink_to(folder.root / "a.txt")


CLOSED = ["../outside/a.txt", "exit/a.txt", ".env", "keys", "x/../.ENV", ".git/config", ".wf/journal", "a\0"]


@pytest.mark.parametrize("name", [*CLOSED, ".wf/runs/other/workspace/a.txt", "../outside", "exit/*", ".wf/**"])
async def test_a_path_from_data_cannot_read_outside_or_private_files(runner, places, name):
    with pytest.raises(ItemError, match=r"is refused|not a path"):
        await perform(runner(read="{{ item }}", trusted=False), item=name)


@pytest.mark.parametrize("name", [*CLOSED, f"{WORKSPACE}/a.txt", "exit/new.txt"])
async def test_a_path_from_data_cannot_write_there_either(runner, places, name):
    with pytest.raises(ItemError, match=r"is refused|not a path"):
        await perform(runner(write="{{ item }}", trusted=False), item=name, input="x")


@pytest.mark.parametrize(
    "read", [{"sql": "sqlite:///{{ item }}"}, {"git": "{{ item }}"}, {"git": "file://{{ item }}"}], ids=str
)
async def test_the_rule_holds_for_databases_and_repositories(runner, folder, places, read):
    with pytest.raises(ItemError, match="cannot leave the project"):
        await perform(runner(read=read, trusted=False), item=str(folder.root.parent / "outside/a.txt"))


@pytest.mark.parametrize("name", ["a.txt", f"{WORKSPACE}/a.txt", ".wf/runs/this/files/s/a.txt"])
async def test_a_path_from_data_reads_the_project_and_this_runs_files(runner, folder, places, name):
    assert await perform(runner(read="{{ item }}", trusted=False), item=str(folder.root / name)) == "A=1"


async def test_a_path_that_the_user_wrote_may_leave_the_project(runner, places):
    assert await perform(runner(read="../outside/a.txt")) == "A=1"
    assert await perform(runner(read={"path": "exit", "include": "{{ item }}"}, trusted=False), item="*.txt")


async def test_a_link_that_an_agent_left_is_never_followed_out(runner, places):
    with pytest.raises(ItemError, match="leads out of its workspace"):
        await perform(runner(read=f"{WORKSPACE}/planted"))
    with pytest.raises(ItemError, match="leads out of its workspace"):
        await perform(runner(write=f"{WORKSPACE}/planted"), input="x")


@pytest.mark.parametrize("read", ["d/a.txt", "d", "d/*.txt"])
def test_the_task_changes_with_the_files(runner, folder, read):
    reader = runner(read=read)
    assert reader.is_gone(reader.prepare({}))
    tasks = []
    for text in ("one", "one", "two"):
        folder.write("d/a.txt", text)
        tasks.append(runner(read=read).prepare({}))
    assert tasks[0] == tasks[1] != tasks[2] and not reader.is_gone(tasks[0])


async def test_a_preview_reads_what_it_can_know(runner, folder):
    folder.write("a.txt", "real")
    reader = runner(read="{{ item }}.txt", preview=True, trusted=False)
    assert await perform(reader, item="a") == "real"
    assert isinstance(await perform(reader, item=Placeholder()), Placeholder)
    assert isinstance(await perform(reader, item="made by an earlier step"), Placeholder)
    assert len(reader.context.observer.said) == 1


async def test_a_rendered_option_is_validated(runner):
    with pytest.raises(ItemError, match="`max_files` is not valid"):
        await perform(runner(read={"path": ".", "max_files": "{{ item }}"}), item="many")


async def test_a_template_in_a_query_never_runs(runner):
    with pytest.raises(StepError, match="holds a template"):
        await perform(runner(read={"sql": "sqlite:///a.db", "query": "select {{ item }}"}), item=1)


async def test_variables_and_data_are_each_resolved_once(runner, folder):
    folder.write(".env", "PART='{{ 1 }}'")
    sqlite3.connect(folder.root / "{{ 1 }}${PART}.db").close()
    reader = runner(read={"sql": "sqlite:///${PART}{{ item }}.db", "query": "select 1 n"})
    assert await perform(reader, item="${PART}") == [{"n": 1}]


@pytest.mark.slow
@pytest.mark.parametrize("written", ["test-only-password", "${DB_KEY}", "{{ secrets.DB_KEY }}"])
async def test_a_password_is_used_and_not_recorded(runner, folder, postgres_url, written):
    folder.write(".env", "DB_KEY=test-only-password")
    reader = runner(read={"sql": postgres_url.replace("test-only-password", written), "query": "select 1 n"})
    task, attempt = reader.prepare({}), Attempt({}, "key")
    assert await reader.run(task, attempt) == [{"n": 1}]
    assert "test-only-password" not in json.dumps([task, attempt.invocation])
    assert reader.services.secrets.mask("test-only-password") == "***"


@pytest.mark.parametrize("trial, name", [(False, "./out/a.b.txt"), (True, "./out/a.b.trial.txt")])
async def test_write_gives_its_path_and_a_preview_only_that(runner, folder, trial, name):
    writer = runner(write="./out/{{ item }}.txt", trial=trial)
    scope = {"item": "a.b", "input": "text"}
    assert writer.simulate(writer.prepare(scope), Attempt(scope, "key")) == name
    assert not (folder.root / "out").exists()
    assert await perform(writer, **scope) == name
    assert list((folder.root / "out").iterdir()) == [folder.root / name]
    assert (folder.root / name).read_text() == "text"


TABLE = {"sql": "sqlite:///a.db", "table": "t", "key": "id"}


@pytest.mark.parametrize(
    "write, second, message",
    [
        ("{{ item }}.json", {"id": 2}, r"both be written to a\.json"),
        (TABLE, {"id": "1", "day": 2}, "have the same key, 1"),
        ({**TABLE, "prune": True}, {"id": 2}, "remove each other's rows"),
        ({**TABLE, "prune": ["day"]}, {"id": 2, "day": 1}, "remove each other's rows"),
    ],
)
def test_items_do_not_overwrite_each_other(runner, write, second, message):
    writer = runner(write=write)
    for _ in range(2):
        writer.prepare({"item": "a", "input": {"id": 1, "day": 1}})
    with pytest.raises(ItemError, match=message):
        writer.prepare({"item": "a", "input": second})


async def test_a_second_run_of_a_day_keeps_the_days_file_of_new_rows(runner, folder):
    async def write(run, rows):
        earlier = [ReadStep(id="new", read={"path": "in", "only": "new"})]
        await perform(runner(write="{{ day }}.jsonl", run=run, earlier=earlier), day="monday", input=rows)

    await write("first", [0])
    await write("first", [1])
    await write("second", [])
    with pytest.raises(ItemError, match="only: new"):
        await write("third", [2])
    assert (folder.root / "monday.jsonl").read_text() == "1\n"


@pytest.mark.slow
def test_a_table_follows_its_source_and_keeps_the_lines_of_a_row_that_failed(folder):
    import pyarrow as pa
    from pyarrow import parquet

    folder.pipeline("""
        steps:
          - {id: rows, read: a.parquet}
          - id: split
            for_each: steps.rows.output
            template: {lines: "{{ item.text | fromjson }}"}
            fields: {lines: [{line: integer, share: number}]}
            merge: true
            tolerate: 1
          - id: save
            input: "{{ steps.split.output | explode('lines') }}"
            write: {sql: "sqlite:///a.db", table: t, key: [id, line], prune: true}
    """)
    one, two = (json.dumps([{"line": line, "share": 1} for line in range(count)]) for count in (1, 2))
    for texts in ([two, two], [one, "damaged"]):
        rows = {"id": [1, 2], "price": [Decimal("12.50"), Decimal("7.25")], "text": texts}
        parquet.write_table(pa.table(rows), folder.root / "a.parquet")
        folder.run()
    with closing(sqlite3.connect(folder.root / "a.db")) as database:
        found = database.execute("select id, line, price, typeof(share) from t order by 1, 2").fetchall()
    assert found == [(1, 0, 12.5, "real"), (2, 0, 7.25, "real"), (2, 1, 7.25, "real")]


@pytest.mark.slow
def test_the_check_refuses_writes_that_would_lose_earlier_rows(folder):
    folder.write("in/a.txt", "a")
    folder.pipeline("""
        steps:
          - {id: new, read: {path: in, only: new}}
          - {id: fixed, write: out.csv}
          - {id: own, write: "{{ run.id }}.csv"}
          - {id: all, input: [], write: {sql: "sqlite:///a.db", table: t, key: path, prune: true}}
          - {id: keyless, write: {sql: "sqlite:///a.db", table: t, prune: [path]}}
    """)
    done = folder.wf("check", exits=2)
    assert re.findall(r'step "(\w+)"', done.stdout + done.stderr) == ["fixed", "all", "keyless"]
    folder.pipeline("""
        inputs: {day: string}
        partitions: {daily: 2026-01-01, input: day}
        steps:
          - {id: all, input: [], write: {sql: "sqlite:///a.db", table: t, key: id, prune: true}}
          - {id: own, write: {sql: "sqlite:///a.db", table: "t{{ inputs.day }}", key: id, prune: true}}
    """)
    done = folder.wf("check", exits=2)
    assert re.findall(r'step "(\w+)"', done.output) == ["all"] and 'prune: {day: "{{ inputs.day }}"}' in done.output


async def test_only_new_files_are_read_until_a_run_is_confirmed(runner, folder):
    async def texts(run, *, succeeds=True, trial=False, **options):
        reader = runner(read={"path": "in", "only": "new", **options}, run=run, trial=trial)
        rows = await perform(reader)
        if succeeds:
            confirm(reader.services, RunRecord(run, reader.context.pipeline, 0), ())
        return [row["text"] for row in rows]

    for name in "abc":
        folder.write(f"in/{name}.txt", name)
    folder.write("in/d.txt", b"\0\0\0")
    assert await texts("1", trial=True) == await texts("2", succeeds=False) == ["a", "b", "c"]
    assert await texts("3", succeeds=False) == ["a", "b", "c"]
    assert await texts("3", max_files=1) == ["a"]
    assert await texts("4", max_files=1) == ["b"]
    folder.write("in/a.txt", "a")
    folder.write("in/b.txt", "changed")
    assert await texts("5") == ["changed", "c"]
    assert await texts("6") == []
    reader = runner(read={"path": "in", "only": "new"})
    await perform(reader)
    assert reader.context.observer.said == ["Skipped as binary: in/d.txt."]


def test_files_that_arrive_do_not_change_the_task_of_only_new(runner, folder):
    reader = runner(read={"path": "in", "only": "new"})
    folder.write("in/a.txt", "a")
    first = reader.prepare({})
    folder.write("in/b.txt", "b")
    assert reader.prepare({}) == first


async def test_a_document_is_parsed_once_unless_it_changes_or_holds_a_secret(runner, folder, monkeypatch):
    async def read():
        parsed.clear()
        reader = runner(read="in")
        reader.services.secrets.add("test-only-secret")
        return [row["text"] for row in await perform(reader)], sorted(parsed)

    parsed, isolated = [], cache.isolated
    monkeypatch.setattr(cache, "isolated", lambda *given: parsed.append(given[1].stem) or isolated(*given))
    for name, text in (("a", "one"), ("b", "two"), ("c", "test-only-secret")):
        folder.write(f"in/{name}.pdf", pdf(text))
    assert await read() == (["one", "two", "test-only-secret"], ["a", "b", "c"])
    folder.write("in/b.pdf", pdf("new"))
    assert await read() == (["one", "new", "test-only-secret"], ["b", "c"])
    folder.write(".wf/parsed.db", "damaged" * 100)
    assert await read() == (["one", "new", "test-only-secret"], ["a", "b", "c"])


@pytest.mark.parametrize("name", ["a.csv", "a.txt"])
async def test_data_that_holds_a_secret_which_is_a_plain_word_is_refused(runner, folder, name):
    folder.write(name, "text\nI forgot my password\n")
    reader = runner(read=name)
    reader.services.secrets.add("password", "PHRASE")
    with pytest.raises(StepError, match="the value of PHRASE"):
        await perform(reader)


async def test_a_table_is_written_once_and_never_in_a_trial(runner, folder):
    write, rows = {"sql": "sqlite:///out/shop.db", "table": "t"}, [{"n": 1}, {"n": 1}]
    assert await perform(runner(write=write, trial=True), input=rows) == 2
    assert not (folder.root / "out").exists()
    for run in ("first", "first", "second"):
        assert await perform(runner(write=write, run=run), input=rows) == 2
    assert await perform(runner(read={"sql": write["sql"], "query": "select count(*) n from t"})) == [{"n": 4}]


async def test_equal_items_each_add_their_rows(runner):
    writer = runner(write={"sql": "sqlite:///a.db", "table": "t"})
    for place in ("a.0", "a.1", "a.0"):
        await writer.run(writer.prepare({"input": 1}), Attempt({}, "key", position=Position(place=place)))
    assert len(await perform(runner(read={"sql": "sqlite:///a.db"}))) == 2


async def test_a_database_named_by_data_stays_in_the_project(runner):
    with pytest.raises(ItemError, match="cannot leave the project"):
        await perform(
            runner(write={"sql": "sqlite:///{{ item }}", "table": "t"}, trusted=False), item="../a", input=[1]
        )


@pytest.mark.slow
async def test_a_write_does_not_record_its_password(runner, folder, postgres_url):
    folder.write(".env", "DB_KEY=test-only-password")
    writer = runner(write={"sql": postgres_url.replace("test-only-password", "{{ secrets.DB_KEY }}"), "table": "t"})
    task, attempt = writer.prepare({"input": [1]}), Attempt({}, "key")
    assert await writer.run(task, attempt) == 1
    assert "test-only-password" not in json.dumps([task, attempt.invocation])
