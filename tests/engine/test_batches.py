"""`batch: true`: half the price, and no line is submitted twice."""

import os
import signal
import sqlite3
import sys
from collections import Counter
from contextlib import closing

import dagster as dg
import pytest

from tests.support.batch_server import DROP, Batch, BatchServer
from tests.support.chat_server import Response
from tests.support.project import wait_for
from wf_defs import UsageError, load_definitions
from wf_defs.engine.runs.options import Options
from wf_defs.execution.launch import start
from wf_defs.spec.project import load_project

ASK = "{id: ask, for_each: range(6), prompt: 'row {{ item }}', batch: true}"
PIPELINE = f"steps: [{ASK}]"
ECHOES = [f"echo: row {n}" for n in range(6)]
PRICE = {"price": {"input": 1e6, "output": 1e6}}
WIRES = {"chat": {}, "responses": {"api": "responses"}, "messages": {"type": "anthropic"}}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("wf_resources.providers.batches.courier._SETTLING_S", 0)
    monkeypatch.setattr("wf_defs.engine.crews.batching._FIRST_WAIT_FOR_ROOM_S", 0.01)
    with BatchServer() as running:
        yield running


@pytest.fixture(params=["chat", "messages"])
def vendor(request, wf):
    wf.configure(WIRES[request.param])


def detach(wf, text=PIPELINE):
    wf.pipeline(text)
    return start(load_project(wf.root), "main", Options(), detach=True)


def once(what, response):
    pending = [response]
    return lambda now: pending.pop() if now == what and pending else None


@pytest.mark.parametrize("wire", WIRES)
def test_a_batch_costs_half_leaves_no_file_and_shares_its_answers(wf, server, wire):
    wf.configure(WIRES[wire] | PRICE)
    server.expiry = lambda batch: 4 if len(batch.lines) == 6 else None
    server.respond = lambda call: f"{call.text}\u2028"
    result = wf.run(PIPELINE)
    usage = result["usage"]
    assert result["output"] == [f"row {n}\u2028" for n in range(6)] and server.sizes == [6, 2] and not server.files
    assert (usage["calls"], usage["cost_usd"]) == (6, (usage["input_tokens"] + usage["output_tokens"]) / 2)
    assert wf.run(PIPELINE.replace("true", "false"))["usage"]["reused"] == len(server.calls) == 6


def test_a_batchs_lines_are_the_requests_that_would_be_sent_directly(wf, server, vendor):
    wf.pipeline(PIPELINE.replace("batch", "system: Be brief., fields: {n: integer}, batch"))
    wf.run(limit=2)
    assert not server.batches
    wf.run(fresh=True)
    assert all(direct.body in [line.body for line in server.calls[2:]] for direct in server.calls[:2])


def test_bad_replies_are_repaired_in_further_batches_as_often_as_retries_says(wf, server, vendor):
    server.respond = lambda call: "" if "row 0" in call.text else "no" if call.text == "row 1" else {"n": 1}
    result = wf.run(PIPELINE.replace("batch", "fields: {n: integer}, tolerate: 1, batch"))
    assert result["output"] == [None, *[{"n": 1}] * 5] and server.sizes == [6, 2, 1]
    assert [each["number"] for each in wf.attempts(result, "ask", 0)] == [1, 2, 3]


def test_repairs_that_do_not_help_are_not_sent_for_every_row(wf, server):
    server.respond = lambda call: "no"
    result = wf.run(PIPELINE.replace("6", "300").replace("batch", "fields: {n: integer}, batch"), ends="failed")
    assert "the step was stopped" in result["errors"][0]["message"] and server.sizes == [300, 50, 50]


def test_a_line_that_is_refused_fails_alone_and_one_that_met_a_fault_goes_again(wf, server, vendor):
    faults = {"row 0": Response("Too odd.", status=400), "row 1": Response(status=500)}
    server.respond = lambda call: faults.pop(call.text, None)
    result = wf.run(PIPELINE.replace("batch", "tolerate: 1, batch"))
    assert result["output"] == [None, *ECHOES[1:]] and server.sizes == [6, 1]


def test_a_parameter_that_the_model_refuses_is_adapted(wf, server):
    wf.configure(agents={"short": {"provider": "main", "max_tokens": 9}})
    refusal = Response(status=400, code="unsupported_parameter", param="max_tokens")
    server.respond = lambda call: refusal if "max_tokens" in call.body else None
    assert wf.run(PIPELINE.replace("batch", "agent: short, batch"))["output"] == ECHOES


def test_lines_that_keep_expiring_are_given_up(wf, server):
    server.expiry = lambda batch: 0
    assert "answered no line" in wf.run(PIPELINE, ends="failed")["errors"][0]["message"]


def test_so_is_what_only_the_message_of_a_refusal_names(wf, server):
    refusal = Response("The system role is not supported.", status=400, param="messages")
    server.respond = lambda call: refusal if call.body["messages"][0]["role"] == "system" else "fine"
    assert wf.run("steps: [{id: a, system: Be brief., prompt: hi, batch: true}]")["output"] == "fine"


def test_batches_keep_to_the_vendors_limits_and_wait_for_room(wf, server, monkeypatch):
    monkeypatch.setattr("wf_resources.providers.batches.openai.OpenAIBatches.most_lines", 4)
    server.most_queued = 2
    assert wf.run(PIPELINE)["output"] == ECHOES and server.sizes == [2, 2, 2]


def test_a_queue_that_others_have_filled_is_waited_for(wf, server):
    full = [Response(status=400, code="token_limit_exceeded")] * 6
    server.meddle = lambda what: full.pop() if what == "before create" and full else None
    assert wf.run(PIPELINE)["output"] == ECHOES and server.sizes == [6] and not server.files


def test_a_job_of_many_times_the_queue_is_seldom_turned_down(wf, server):
    server.most_queued = 2
    wf.run(PIPELINE.replace("6", "32"))
    assert server.sizes == [2] * 16 and len(server.batches) <= 24


def test_a_resume_after_a_top_up_sends_only_what_was_refused(wf, server):
    server.respond = lambda call: Response(status=429, code="insufficient_quota") if call.number % 3 == 1 else None
    assert wf.run(PIPELINE, ends="failed")["usage"]["calls"] == 4
    server.respond = lambda call: None
    assert wf.resume()["output"] == ECHOES and server.sizes == [6, 2]


def test_a_later_leg_knows_what_the_vendor_has_refused(wf, server):
    def respond(call):
        name = next((name for name in ("max_tokens", "temperature") if name in call.body), None)
        server.holds = name == "max_tokens"
        return name and Response(status=400, code="unsupported_parameter", param=name)

    wf.configure(agents={"short": {"max_tokens": 9, "temperature": 0}})
    server.respond = respond
    detach(wf, PIPELINE.replace("batch", "agent: short, batch"))
    server.holds = False
    assert wf.resume()["output"] == ECHOES and server.sizes == [6, 6, 6]


def test_a_batch_is_not_over_until_its_results_are_named(wf, server, monkeypatch):
    status, late = server._status, [{"output_file_id": None}] * 3
    monkeypatch.setattr(server, "_status", lambda batch: status(batch) | (late.pop() if late else {}))
    assert wf.run(PIPELINE)["output"] == ECHOES and server.sizes == [6]


def test_azure_takes_a_batch_at_its_resource_once_the_file_is_in(wf, server):
    script = (
        f"f = open('runs', 'a'); print('{server.key[:5]}' + ('{server.key[5:]}' if f.tell() else '')); f.write('x')"
    )
    key = {"command": [sys.executable, "-c", script]}
    wf.configure({"base_url": f"{server.url}/deployments/mine?api-version=1", "api_key": key})
    server.takes_files_in = True
    assert wf.run(PIPELINE)["output"] == ECHOES and {call.body["model"] for call in server.calls} == {"mine"}


def test_no_run_sends_a_call_that_is_in_a_batch(wf, server, vendor):
    server.holds = True
    first = detach(wf)
    detach(wf, PIPELINE.replace("true", "false").replace("6", "7"))
    assert server.sizes == [6] and [call.text for call in server.calls] == ["row 6"]
    server.holds = False
    assert wf.resume()["output"] == [*ECHOES, "echo: row 6"]
    wf.pipeline(PIPELINE)
    assert wf.resume(run=first)["usage"]["reused"] == 6 and server.sizes == [6]


@pytest.mark.parametrize("when", ["before create", "after create", "after upload", "before status", "before results"])
def test_a_dropped_connection_sends_no_line_twice(wf, server, vendor, when):
    server.meddle = once(when, DROP)
    assert wf.run(PIPELINE)["output"] == ECHOES and server.sizes == [6]


def test_anothers_batch_of_the_same_size_is_not_taken_for_a_lost_one(wf, server):
    wf.configure(WIRES["messages"])
    body = {"model": "m", "messages": [{"role": "user", "content": "foreign"}]}
    server.batches.append(Batch("foreign", [{"custom_id": str(n), "params": body} for n in range(6)]))
    server.meddle = once("after create", DROP)
    assert wf.run(PIPELINE)["output"] == ECHOES and server.sizes == [6, 6]


@pytest.mark.parametrize("budget", ["calls: 4", "usd: 400"])
def test_the_budget_is_reserved_on_submission(wf, server, budget):
    wf.configure(PRICE)
    server.holds = True
    detach(wf, f"{{budget: {{{budget}}}, steps: [{ASK}]}}")
    assert server.sizes == [4]
    server.holds = False
    if "calls" in budget:
        assert "budget is spent" in wf.resume(ends="failed")["errors"][0]["message"] and server.sizes == [4]
        wf.edit("calls: 4", "calls: 6")
    assert wf.resume()["output"] == ECHOES and server.sizes == [4, 2]


@pytest.mark.parametrize(
    ("when", "response", "says"),
    [
        ("before create", Response(status=404), "has no batch API"),
        ("before create", Response(status=429, code="insufficient_quota"), "Add credit"),
        ("before status", Response(status=404), "if the key has changed"),
    ],
)
def test_what_keeps_a_batch_from_being_used_is_named(wf, server, vendor, when, response, says):
    server.meddle = once(when, response)
    assert says in wf.run(PIPELINE, ends="failed")["errors"][0]["message"]
    assert wf.resume()["output"] == ECHOES and server.sizes == [6]


def test_calls_that_an_edit_made_needless_are_told_of(wf, server):
    server.holds = True
    detach(wf)
    server.holds = False
    wf.edit("range(6)", "range(4)")
    (warning,) = wf.resume()["warnings"]
    assert "2 of the calls in batch" in warning["message"] and not wf.run(PIPELINE)["warnings"]
    assert server.sizes == [6]


def test_a_cancel_keeps_what_was_paid_for(wf, server, vendor):
    server.holds = True
    detach(wf)
    assert "6 calls, 0 done" in wf.folder.wf("batches").stdout
    wf.folder.wf("batches", "--cancel")
    assert wf.folder.json("runs")[0]["status"] == "canceled"
    server.holds = False
    assert wf.resume()["output"] == ECHOES and server.sizes == [6, 4]


def test_a_batch_that_was_canceled_at_the_vendor_is_not_sent_again_unasked(wf, server):
    server.holds = True
    detach(wf)
    server.end(server.batches[0], 2, "cancelled")
    result = wf.resume(ends="failed")
    assert "was canceled" in result["errors"][0]["message"] and (result["usage"]["calls"], server.sizes) == (2, [6])


@pytest.mark.slow
def test_a_run_that_dagster_launched_ends_and_its_sensor_goes_on(wf, server, jobs):
    server.holds = True
    wf.pipeline(PIPELINE)
    jobs.launch(ends="CANCELED")
    sensor = load_definitions(wf.root).resolve_sensor_def("main__batches")
    assert list(sensor(dg.build_sensor_context()) or ()) == []
    server.holds = False
    [request] = sensor(dg.build_sensor_context())
    jobs.launch(**request.run_config)
    assert wf.folder.json("show")["output"] == ECHOES and server.sizes == [6]


@pytest.mark.slow
@pytest.mark.parametrize("wire", ["chat", "messages"])
def test_a_run_that_is_killed_at_each_stage_submits_no_line_twice(wf, server, wire):
    wf.configure(WIRES[wire])
    wf.pipeline(PIPELINE)
    server.expiry = lambda batch: 4 if len(batch.lines) == 6 else None
    stages = ["after upload"] * (wire == "chat") + ["after create", "after results", "before remove", "after create"]
    for number, stage in enumerate(stages):
        reached = []
        server.meddle = lambda what, stage=stage, reached=reached: (
            (reached.append(what) or Response(status=500, delay=2)) if what == stage else None
        )
        process = wf.folder.start("wf", *(["resume"] if number else ["run", "main"]))
        wait_for(lambda: reached or process.poll() is not None)  # noqa: B023
        os.killpg(process.pid, signal.SIGKILL)
        assert process.wait() == -signal.SIGKILL, process.log.read_text()
    server.meddle = lambda what: None
    assert wf.resume()["output"] == ECHOES and server.sizes == [6, 2]
    assert set(Counter(call.text for call in server.calls).values()) == {1}


@pytest.mark.parametrize(
    ("step", "says"),
    [
        ("{id: a, prompt: x, batch: true, tools: ['tools:note']}", "does not go with `tools`"),
        ("{id: a, for_each: [1], steps: [{id: b, prompt: x, batch: true}]}", "needs all rows at once"),
        ("{id: a, prompt: x, batch: true, agent: here}", "has no batches"),
    ],
)
def test_a_batch_that_cannot_work_is_refused(wf, step, says):
    wf.configure(providers={"here": {"type": "local"}})
    with pytest.raises(UsageError, match=says):
        wf.run(f"steps: [{step}]")


def test_an_open_batch_is_collected_after_the_journal_is_migrated(wf, server):
    server.holds = True
    detach(wf)
    with closing(sqlite3.connect(wf.root / ".wf/journal.db")) as journal:
        journal.executescript("DROP TABLE wf_outcomes; DROP TABLE wf_step_ids; UPDATE wf_formats SET version = 2")
    server.holds = False
    assert wf.resume()["output"] == ECHOES and server.sizes == [6]


def test_choices_go_in_a_batch(wf, server):
    server.respond = lambda call: {"choice": 1}
    choose = "prompt: Hi, choose: {from: '{{ steps.r.output }}', by: n}, batch: true"
    steps = f"[{{id: r, template: [{{n: a}}, {{n: b}}]}}, {{id: c, for_each: steps.r.output, {choose}}}]"
    assert wf.run(f"steps: {steps}")["output"] == [None, {"n": "a"}] and len(server.batches) == 1
