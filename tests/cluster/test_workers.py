"""Runs on two workers. All in one module, since they share one cluster."""

import contextlib
import json
import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import psycopg2
import pytest
import s3fs

import wf_defs
from tests.support.chat_server import Response
from tests.support.project import statuses, wait_for
from tests.support.servers import PASSWORD, free_port
from wf_defs import UsageError
from wf_defs.engine.runs.options import Options
from wf_defs.engine.runs.storage import open_storage
from wf_defs.execution.cleaning import clean
from wf_defs.execution.instance import open_instance
from wf_defs.execution.launch import start
from wf_defs.spec.project import load_project

pytestmark = pytest.mark.slow


def echoes(count):
    return [f"echo: question {number}" for number in range(count)]


def test_materialize_hands_its_steps_to_workers(cluster):
    cluster.write("place.py", "import os\ndef where(_): return os.path.dirname(__file__)\n")
    cluster.pipeline("""
        steps:
          - {id: ask, for_each: range(40) | list, prompt: "materialize {{ item }}", expect: output != ''}
          - {id: place, python: "place:where"}
    """)
    job = wf_defs.load_definitions(cluster.home.root).resolve_implicit_global_asset_job_def()
    result = job.execute_in_process()
    ask, place = (event.materialization.metadata for event in result.get_asset_materialization_events())
    assert ask["calls"].value == len(cluster.server.calls) == 40
    assert place["preview"].value in [str(folder.root) for folder in cluster.workers]
    assert [check.passed for check in result.get_asset_check_evaluations()] == [True]


def test_a_pipeline_runs_with_no_shared_folder_and_is_reused(cluster):
    cluster.configure({"stores": {"notes": {"key": "id"}}})
    cluster.home.write("rows.jsonl", "".join(f'{{"id": {n}, "text": "a\\u0000{n}"}}\n' for n in range(60)))
    cluster.write("place.py", "import os\ndef where(_): return os.path.dirname(__file__)\n")
    cluster.pipeline("""
        steps:
          - {id: rows, read: rows.jsonl}
          - {id: ask, for_each: steps.rows.output, prompt: "{{ item.text }}", merge: reply, save_to: notes}
          - {id: save, write: out.json}
          - {id: place, python: "place:where"}
          - id: again
            repeat: {max: 1, until: round == 1, steps: [{id: count, template: "{{ stores.notes.data | length }}"}]}
    """)
    result = cluster.run(fresh=False)
    assert (result["status"], result["output"]) == ("succeeded", 60), result["errors"]
    assert result["steps"]["place"]["output"] in [str(folder.root) for folder in cluster.workers]
    assert result["steps"]["ask"]["artifact"]["uri"].startswith("s3://artifacts/wf/")
    saved = json.loads((cluster.home.root / "out.json").read_text())
    assert [row["reply"] for row in saved] == [f"echo: a\0{n}" for n in range(60)]
    cluster.worker_that_logged(f"{result['run_id'][:8]} of main: 30 items of step ask")

    elsewhere = cluster.folders[1]
    assert elsewhere.json("show", "latest", "ask", "--item", "7")["attempts"][0]["prompt"] == "a\x007"
    assert cluster.run(fresh=False)["usage"]["reused"] == len(cluster.server.calls) == 60


def test_equal_prompts_are_paid_once_at_temperature_0_and_else_are_samples(cluster):
    cluster.configure({"agents": {"exact": {"provider": "main", "temperature": 0}}})
    cluster.server.respond = lambda call: f"reply {call.number}"
    cluster.pipeline("""
        steps:
          - {id: exact, agent: exact, for_each: range(120) | list, prompt: "exact {{ item % 40 }}"}
          - {id: samples, needs: [], for_each: range(40) | list, prompt: sample}
    """)
    steps = cluster.run()["steps"]
    assert Counter(call.text.split()[0] for call in cluster.server.calls) == {"exact": 40, "sample": 40}
    assert steps["exact"]["output"] == steps["exact"]["output"][:40] * 3
    assert len(set(steps["samples"]["output"])) == 40


def test_an_item_that_fails_in_a_shard_is_not_tried_again(cluster):
    cluster.server.respond = lambda call: "" if call.text in ("question 2", "question 3") else None
    cluster.ask_many(40, "retries: 1\ntolerate: 2")
    result = cluster.run()
    assert result["output"] == [None if n in (2, 3) else echo for n, echo in enumerate(echoes(40))]
    assert len(cluster.server.calls) == 42
    assert "2 of 40 items failed" in result["warnings"][0]["message"]


@pytest.mark.parametrize(("provider", "step"), [({"concurrency": 5}, "concurrency: 20"), ({}, "concurrency: 5")])
def test_concurrency_holds_across_workers(cluster, provider, step):
    cluster.configure(**provider)
    cluster.server.latency = 0.2
    cluster.ask_many(60, step)
    result = cluster.run()
    assert result["output"] == echoes(60)
    cluster.worker_that_logged(f"{result['run_id'][:8]} of main: 30 items")
    assert cluster.server.peak == 5


def test_the_coordinator_sees_the_progress_of_all_shards(cluster):
    cluster.server.respond = lambda call: Response("late", delay=2) if call.text == "question 39" else None
    cluster.ask_many(40)
    runs = []
    with ThreadPoolExecutor() as pool:
        options = Options(fresh=True)
        running = pool.submit(start, load_project(cluster.home.root), "main", options, lambda run, _: runs.append(run))
        progress = wait_for(lambda: runs and runs[0].progress.get("ask"))
        wait_for(lambda: progress.done == 39 or running.done())
        assert not running.done()
    assert (progress.done, progress.total, progress.usage.calls) == (40, 40, 40)


def test_a_budget_holds_across_workers_and_a_resume_goes_on(cluster):
    cluster.configure(concurrency=4)
    cluster.server.latency = 0.1
    cluster.ask_many(80, top="budget: {calls: 50}")
    assert "budget is spent" in cluster.run()["errors"][0]["message"]
    assert len(cluster.server.calls) == 50
    cluster.ask_many(80, top="budget: {calls: 80}")
    assert cluster.resume()["output"] == echoes(80)
    assert len(cluster.server.calls) == 80


@pytest.mark.parametrize("fatal", ["question 20", "question 21"], ids=["the op's", "another"])
def test_an_error_that_stops_one_shard_stops_all(cluster, fatal):
    cluster.configure(concurrency=4)
    cluster.server.latency = 0.1
    quota = Response("No credit.", status=429, code="insufficient_quota")
    cluster.server.respond = lambda call: quota if call.text == fatal else None
    cluster.ask_many(1000)
    result = cluster.run()
    assert "No credit" in result["errors"][0]["message"]
    assert result["usage"]["calls"] == len(cluster.server.calls) - 1 < 400


@pytest.mark.parametrize("victim", ["step ask", "100 items"], ids=["the op's", "a shard's"])
def test_a_killed_worker_loses_no_committed_answer(cluster, victim):
    cluster.configure(concurrency=4)
    cluster.server.latency = 0.1
    cluster.ask_many(200)
    logs = {folder: len(worker.log.read_text()) for folder, worker in cluster.workers.items()}
    with ThreadPoolExecutor() as pool:
        running = pool.submit(cluster.run)
        wait_for(lambda: {"question 20", "question 21"} <= {call.text for call in cluster.server.calls})
        cluster.kill(next(f for f, w in cluster.workers.items() if f": {victim}" in w.log.read_text()[logs[f] :]))
        result = running.result()
    assert result["output"] == echoes(200), result["errors"]
    assert result["usage"]["calls"] == 200 >= len(cluster.server.calls) - 4


def test_ctrl_c_lets_a_worker_finish_its_step(cluster):
    cluster.server.latency = 2
    cluster.ask_many(1)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(cluster.run)
        wait_for(lambda: cluster.server.calls)
        leaving = list(cluster.workers.values())
        for worker in leaving:
            os.killpg(worker.pid, signal.SIGINT)
        cluster.workers.clear()
        result = running.result()
    for worker in leaving:
        worker.wait()
    assert result["output"] == echoes(1), result["errors"]
    assert len(cluster.server.calls) == 1


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, "canceled"), (signal.SIGKILL, "interrupted")])
def test_workers_stop_spending_when_the_run_is_ended(cluster, ending, status):
    cluster.configure(concurrency=4)
    cluster.server.latency = 0.1
    cluster.ask_many(400)
    process = cluster.home.start("wf", "run", "main", "--fresh")
    wait_for(lambda: {"question 4", "question 5"} <= {call.text for call in cluster.server.calls})
    with pytest.raises(UsageError, match="running"):
        cluster.resume()
    process.send_signal(ending)
    process.wait()
    wait_for(lambda: time.monotonic() - cluster.server.calls[-1].time > 1.5)
    assert len(cluster.server.calls) < 300
    with open_storage(cluster.folders[2].root) as storage:
        assert storage.journal.runs()[0]["status"] == status
    cluster.server.latency = 0
    assert cluster.resume()["output"] == echoes(400)
    assert len(cluster.server.calls) <= 404


def test_a_timeout_stops_the_workers(cluster):
    cluster.server.latency = 60
    cluster.ask_many(100, top="timeout: 2s")
    assert cluster.run()["status"] == "timed_out"
    assert len(cluster.server.calls) <= 16


def test_an_edited_function_is_used_and_another_version_is_refused(cluster):
    cluster.pipeline("steps: [{id: pick, python: 'choice:pick'}]")
    for answer in ("old", "newer"):
        cluster.write("choice.py", f"def pick(_): return {answer!r}\n")
        assert cluster.run()["output"] == answer
    cluster.home.pipeline("steps: [{id: pick, python: 'choice:pick', retries: 1}]")
    assert 'its copy of pipeline "main"' in cluster.run()["errors"][0]["message"]


def test_a_worker_with_another_release_of_wf_refuses(cluster, monkeypatch):
    cluster.ask_many(1)
    monkeypatch.setattr("wf_defs.execution.cluster.member.metadata", mock.Mock(version=lambda _: "0.0.0"))
    assert "the version of wf must be the same" in cluster.run()["errors"][0]["message"]
    assert not cluster.server.calls


def test_a_forgiven_failure_on_a_worker_lets_the_run_succeed(cluster):
    cluster.pipeline("""
        steps:
          - {id: bad, run: exit 3, continue_on_error: true}
          - {id: after, template: "{{ steps.bad.status }}"}
    """)
    result = cluster.run()
    assert (result["status"], result["output"]) == ("succeeded", "failed")
    with open_instance(cluster.home.root) as instance:
        assert instance.get_run_by_id(result["run_id"]).is_success


def test_a_run_that_no_worker_takes_says_so(cluster, monkeypatch):
    monkeypatch.setattr("wf_defs.execution.cluster.coordinator._NO_WORKER_S", 0.5)
    monkeypatch.setenv("TEST_QUEUE", cluster.variables["TEST_QUEUE"].removesuffix("0") + "1")
    cluster.ask_many(1)
    result = cluster.run()
    assert statuses(result) == {"ask": "failed"}
    assert "Start one with `wf worker`" in result["errors"][0]["message"]


def test_an_unreachable_queue_is_named_without_its_password(cluster, monkeypatch):
    url = f"redis://:{PASSWORD}@127.0.0.1:{free_port()}"
    monkeypatch.setenv("TEST_QUEUE", url)
    cluster.ask_many(1)
    assert f"The queue at {url.replace(PASSWORD, '***')} failed" in cluster.run()["errors"][0]["message"]


@pytest.mark.parametrize("command", ["dg launch --job main", "dagster job execute -m wf_defs.definitions -j main"])
def test_dagsters_own_command_uses_the_workers_and_no_password_is_stored(cluster, command, tmp_path):
    home, database = cluster.home, cluster.variables["TEST_DATABASE"]
    cluster.ask_many(2, "reuse: false")
    home.write("dagster.yaml", "telemetry: {enabled: false}\nstorage: {postgres: {postgres_url: {env: TEST_DAGSTER}}}")
    home.write("dg.toml", 'directory_type = "project"\n[project]\nroot_module = "wf_defs"')
    variables = {"TEST_DAGSTER": database.replace("postgresql:", "postgresql+psycopg2:"), "HOME": str(tmp_path)}
    try:
        with mock.patch.dict(home.env, variables, DAGSTER_DISABLE_TELEMETRY="1"):
            home.execute(*command.split())
    finally:
        (home.root / "dagster.yaml").unlink()
    assert len(cluster.server.calls) == 2
    assert cluster.run()["success"]

    stored = [path.read_bytes() for path in home.root.parents[1].rglob("*") if path.is_file()]
    with contextlib.closing(psycopg2.connect(database)) as connection, connection.cursor() as cursor:
        cursor.execute("select tablename from pg_tables where schemaname = 'public'")
        for (table,) in cursor.fetchall():
            cursor.execute(f'select * from "{table}"')
            stored.append(repr(cursor.fetchall()).encode())
    everything = b"".join(stored)
    assert b"in celery worker" in everything
    assert PASSWORD.encode() not in everything


def test_clean_drops_runs_from_the_database_and_the_bucket(cluster):
    cluster.ask_many(1)
    run_id = cluster.run()["run_id"]
    bucket = s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
    assert bucket.glob(f"artifacts/wf/{run_id}/**/*.json")
    assert clean(cluster.folders[1].root, [run_id], keep_answers=False).runs == 1
    assert not bucket.glob(f"artifacts/wf/{run_id}/**/*.json")
    with open_storage(cluster.home.root) as storage, open_instance(cluster.home.root) as instance:
        assert run_id not in [line["run_id"] for line in storage.journal.runs()]
        assert not instance.has_run(run_id)


def test_a_blocks_items_are_shared_out_and_wait_for_their_answers(cluster):
    cluster.server.latency = 0.05
    cluster.pipeline("""
        steps:
          - id: each
            for_each: range(40)
            tolerate: 1
            steps:
              - {id: ask, prompt: "question {{ item }}", expect: item != 7, retries: 0}
              - {id: gate, if: item is divisibleby 13, approve: "Keep {{ item }}?"}
            output: "{{ steps.ask.output }}"
    """)
    result = cluster.run()
    assert result["steps"]["each"]["items"] == {"succeeded": 35, "failed": 1, "waiting": 4}, result["errors"]
    cluster.worker_that_logged(f"{result['run_id'][:8]} of main: 20 items of step each")
    result = wf_defs.resume_run(project=cluster.home.root, approve=True)
    assert result["output"] == [*echoes(7), None, *echoes(40)[8:]] and len(cluster.server.calls) == 40


def test_a_long_list_goes_through_s3_as_a_stream(cluster):
    cluster.home.write("rows.jsonl", "".join(f'{{"n": {n}, "text": "{"x" * 100_000}"}}\n' for n in range(100)))
    cluster.pipeline("""
        steps:
          - {id: rows, read: rows.jsonl}
          - {id: ask, for_each: steps.rows.output, prompt: "question {{ item.n }}", merge: reply}
    """)
    result = cluster.run()
    assert [row["reply"] for row in result["output"]] == echoes(100)
    assert len(s3fs.S3FileSystem().glob(f"artifacts/wf/{result['run_id']}/artifacts/*.rows")) == 3


def test_a_file_that_one_worker_read_and_another_revised_is_not_revised_twice(cluster, tmp_path):
    (tmp_path / "data.txt").write_text("old")
    for folder in cluster.folders:
        (folder.root / "mounted").symlink_to(tmp_path)
    cluster.pipeline("""
        steps:
          - {id: load, run: 'cat "$WF_PROJECT/mounted/data.txt"'}
          - {id: revise, run: 'echo "$(cat)!" > "$WF_PROJECT/mounted/data.txt"'}
          - {id: gate, approve: "Sure?"}
    """)
    assert cluster.run()["status"] == "waiting"
    assert cluster.resume()["steps"]["load"]["output"] == "old"
    (tmp_path / "data.txt").write_text("new")
    assert cluster.resume()["steps"]["load"]["output"] == "new"
    assert (tmp_path / "data.txt").read_text() == "new!\n"
