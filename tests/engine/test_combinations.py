"""Features that each have their own tests, used together."""

import json
import re

import pytest

from tests.learning.test_cascade_step import answer, tickets
from tests.support.batch_server import BatchServer


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("wf_resources.providers.batches.courier._SETTLING_S", 0)
    with BatchServer() as running:
        yield running


def test_a_quote_that_is_not_found_is_repaired_in_a_further_batch(wf, server):
    server.respond = lambda call: {"said": "LATE  fee" if len(call.turns) > 1 else "no such words"}
    ask = "prompt: '{{ item.text }}', fields: {said: quote}, batch: true"
    first = wf.run(f"steps: [{{id: a, for_each: [{{text: A late fee applies.}}], {ask}}}]")["output"]
    assert first == [{"said": {"text": "late fee", "start": 2, "end": 10, "page": None}}] and server.sizes == [1, 1]
    assert wf.run()["output"] == first and server.sizes == [1, 1]


def test_a_cascade_learns_from_the_row_and_not_from_its_examples(wf, server):
    def respond(call):
        return None if call.route == "embeddings" else answer(re.findall("<<(.*)>>", call.text)[-1])

    server.respond, rows = respond, tickets(560)
    wf.write("rows.json", json.dumps(rows[:500]))
    wf.write("known.json", json.dumps([{**row, **answer(row["text"])} for row in rows[500:]]))
    result = wf.run("""
        steps:
          - {id: known, read: known.json}
          - {id: rows, read: rows.json}
          - id: ask
            for_each: steps.rows.output
            prompt: "Which team? <<{{ item.text }}>>"
            examples: {from: "{{ steps.known.output }}", by: text}
            fields: {team: [billing, tech, sales], urgent: boolean}
            cascade: {agree: 95%, embedding: main}
    """)
    assert len(result["output"]) == 500
    embedded = [text for call in server.calls if call.route == "embeddings" for text in call.body["input"]]
    assert embedded and all(len(re.findall(r"w\d+", text)) <= 1 for text in embedded)
