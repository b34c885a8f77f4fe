"""`cascade` in a run. The test server embeds by words, so a row's team can be learnt from its topic."""

import contextlib
import json
import random
import re

import pytest

from tests.support.batch_server import BatchServer
from tests.support.chat_server import Response
from wf_defs.engine.runs.options import Options
from wf_defs.execution.launch import start
from wf_defs.spec.project import load_project
from wf_resources.providers.hosted.provider import HostedProvider
from wf_resources.storage.corrections import Correction, Corrections, Given

TOPICS = {"billing": ["invoice", "refund"], "tech": ["crash", "login"], "sales": ["quote", "demo"]}
PIPELINE = """
steps:
  - {id: rows, read: rows.json}
  - id: ask
    for_each: steps.rows.output
    prompt: "Which team?\\n<<{{ item.text }}>>\\nThink well."
    fields: {team: [billing, tech, sales], urgent: boolean}
    cascade: {agree: 95%, embedding: main}
"""
COUNT = 500


def tickets(count=COUNT):
    chance = random.Random(1)
    topics = [word for words in TOPICS.values() for word in words]
    return [{"id": n, "text": f"{f'{chance.choice(topics)} ' * 3}w{n}"} for n in range(count)]


def answer(text):
    team = next(team for team, words in TOPICS.items() if text.split()[0] in words)
    return {"team": team, "urgent": "crash" in text}


def asked(server):
    return [re.search("<<(.*)>>", call.text)[1] for call in server.calls if call.route != "embeddings"]


def embedded(server):
    return [text for call in server.calls if call.route == "embeddings" for text in call.body["input"]]


def agreement(result, rows):
    return sum(got == answer(row["text"]) for got, row in zip(result["output"], rows, strict=True)) / len(rows)


@pytest.fixture
def server():
    with BatchServer() as running:
        yield running


@pytest.fixture(autouse=True)
def model(wf, server, monkeypatch):
    # A cascade's draws follow its questions, which name the server's address, and that has another port each time.
    monkeypatch.setattr(HostedProvider, "identity", lambda self, model: ["openai", "http://localhost", model])

    def respond(call):
        return None if call.route == "embeddings" else answer(re.search("<<(.*)>>", call.text)[1])

    server.respond = respond
    wf.write("rows.json", json.dumps(tickets()))


def test_most_rows_are_learnt_and_nothing_is_sent_twice(wf, server):
    rows, result = tickets(), wf.run(PIPELINE)
    note, calls = result["steps"]["ask"]["cascade"], len(server.calls)
    assert agreement(result, rows) >= 0.95 and "With 95% confidence, at least 95%" in note["summary"]
    assert note["asked"] == len(asked(server)) == COUNT - note["learnt"] < COUNT / 2
    assert sorted(embedded(server)) == sorted(row["text"] for row in rows)
    assert result["usage"]["calls"] == calls
    attempts = [each for each in wf.attempts(result, "ask") if each["item"] is not None]
    assert {rows[each["item"]]["text"] for each in attempts if each["by"] != "cascade"} == set(asked(server))

    wf.write("rows.json", json.dumps(rows[::-1]))
    assert wf.run()["output"] == result["output"][::-1] and len(server.calls) == calls

    wf.write("rows.json", json.dumps(tickets(COUNT + 5)))
    assert wf.run()["output"][:COUNT] == result["output"] and len(server.calls) == calls + 5

    wf.edit("cascade: {agree: 95%, embedding: main}", "")
    assert "cascade" not in wf.run()["steps"]["ask"] and len(asked(server)) == COUNT + 5


def test_a_run_that_is_stopped_again_and_again_sends_what_a_calm_one_does(wf, server):
    calm = wf.run(PIPELINE)
    sent, server.calls[:] = sorted(asked(server)), []
    wf.root.joinpath(".wf").rename(wf.root / "calm")
    wf.run(f"{PIPELINE}budget: {{calls: 1}}", ends="failed")
    for before, limit in [(1, 60), (60, 110)]:
        wf.edit(f"calls: {before}", f"calls: {limit}")
        wf.resume(ends="failed")
    wf.edit("calls: 110", "calls: 1000")
    assert wf.resume()["output"] == calm["output"] and sorted(asked(server)) == sent


def test_what_was_learnt_is_told_and_is_kept_until_the_last_run_goes(wf, server):
    wf.pipeline(PIPELINE)
    assert "ask: The model was asked about" in wf.folder.wf("run", "main").stderr
    wf.run()
    calls = len(server.calls)
    wf.folder.wf("clean", "--keep", "1")
    assert wf.run()["usage"]["calls"] == len(server.calls) - calls == 0
    wf.folder.wf("clean", "--keep", "0")
    assert not list(wf.root.glob(".wf/vectors*")) + list(wf.root.glob(".wf/cascades*"))


def test_with_batch_there_are_few_rounds_and_no_line_goes_twice(wf, server):
    server.holds = True
    wf.pipeline(f"{PIPELINE}    batch: true")
    start(load_project(wf.root), "main", Options(), detach=True)
    assert [len(batch.lines) for batch in server.batches] == [100]
    server.holds = False
    result = wf.resume()
    lines = sum(len(batch.lines) for batch in server.batches)
    assert lines == result["steps"]["ask"]["cascade"]["asked"] < 0.6 * COUNT and len(server.batches) <= 8
    assert agreement(result, tickets()) >= 0.95


def test_a_fresh_run_is_what_the_next_one_repeats(wf, server):
    fresh, calls = wf.run(PIPELINE, fresh=True), len(server.calls)
    assert wf.run()["output"] == fresh["output"] and len(server.calls) == calls


def test_embedding_is_given_up_when_the_run_is_out_of_time(wf, server):
    server.respond = lambda call: Response(delay=30)
    wf.run(f"{PIPELINE}timeout: 1s", ends="timed_out")
    assert not asked(server)


def test_answers_on_record_teach(wf, server):
    wf.run(PIPELINE, limit=150)
    assert len(asked(server)) == 150 and not embedded(server)
    result = wf.run()
    assert agreement(result, tickets()) >= 0.95 and len(asked(server)) < 150 + 100


def test_equal_prompts_at_temperature_0_are_learnt_or_asked_together(wf, server):
    wf.configure(agents={"cold": {"provider": "main", "temperature": 0}})
    rows = tickets() + tickets(200)
    wf.write("rows.json", json.dumps(rows))
    result = wf.run(f"{PIPELINE}agent: cold")
    note = result["steps"]["ask"]["cascade"]
    assert result["output"][COUNT:] == result["output"][:200] and agreement(result, rows) >= 0.95
    assert len(set(asked(server))) == len(asked(server)) < COUNT / 2
    assert note["asked"] == sum(row["text"] in asked(server) for row in rows) == len(rows) - note["learnt"]


def test_rows_that_are_left_out_or_fail_keep_their_places(wf, server):
    respond = server.respond
    server.respond = lambda call: "oops" if call.route != "embeddings" and "00>>" in call.text else respond(call)
    more = "    where: item.id % 10 != 5\n    tolerate: 5\n    expect: [output.team != 'sales' or item.id != 7]\n"
    result = wf.run(PIPELINE + more)
    note = result["steps"]["ask"]["cascade"]
    assert result["output"][5::10] == [None] * 50 and note["asked"] + note["learnt"] == 450 and note["learnt"] > 200


def test_a_guess_that_is_not_allowed_for_its_row_is_asked_about(wf, server):
    teams = "\"{{ ['billing'] if item.id < 20 else ['billing', 'tech', 'sales'] }}\""
    respond = server.respond
    narrow = {"team": "billing", "urgent": False}
    server.respond = lambda call: narrow if call.schema and "tech" not in json.dumps(call.schema) else respond(call)
    result = wf.run(PIPELINE.replace("[billing, tech, sales]", teams))
    assert {row["team"] for row in result["output"][:20]} == {"billing"} and result["steps"]["ask"]["cascade"]["learnt"]


def test_too_few_rows_are_all_asked_about(wf, server):
    wf.write("rows.json", json.dumps(tickets(30)))
    note = wf.run(PIPELINE)["steps"]["ask"]["cascade"]
    assert (note["asked"], note["learnt"], embedded(server)) == (30, 0, []) and "too few" in note["summary"]


def test_a_preview_gives_an_upper_bound(wf, server):
    result = wf.run(PIPELINE, preview=True)
    assert result["usage"]["calls"] == COUNT and "upper bound" in str(result["warnings"]) and not server.calls


def test_a_text_that_cannot_be_made_stops_the_step_before_any_question(wf, server):
    result = wf.run(PIPELINE.replace("embedding: main", "embedding: main, text: '{{ 1 // item.id }}'"), ends="failed")
    assert "`text` of `cascade` cannot be made for item 0" in str(result["errors"]) and not server.calls


def test_a_score_asks_the_model_about_a_corrected_row(wf, server):
    rows = [{**row, "want": answer(row["text"])["team"]} for row in tickets()]
    wf.write("rows.json", json.dumps(rows))
    wrong = Correction(row="", output={"team": "tech", "urgent": True}, given=Given(read=("id",), item={"id": 1}))
    with contextlib.closing(Corrections(wf.root)) as corrections:
        corrections.change("main", "ask", None, [wrong])
    result = wf.run(PIPELINE + "    merge: true\n  - {id: score, score: {got: team, want: want}}\n")
    assert result["steps"]["ask"]["output"][1]["team"] == "tech" != rows[1]["want"] and rows[1]["text"] in asked(server)
    assert result["output"]["corrected"] == 1 and 1 not in result["output"]["wrong"]
