"""`examples` with `from`, and `choose`."""

import json
import random
import re

import numpy as np
import pytest
from click.testing import CliRunner

from tests.support import chat_server
from wf_defs.cli import wf as commands
from wf_resources.errors import UsageError
from wf_resources.likeness import Likeness, plain_text

GOLD = [("1", "charged twice", "Billing", "yes"), ("2", "app crashes", "bug", "no"), ("3", "app crashed", "", "")]
START = "steps:\n  - {id: gold, read: gold.csv}\n  - {id: rows, read: rows.jsonl}\n"
EACH = "for_each: steps.rows.output, key: id"
ASK = "prompt: 'Q: {{ item.text }}'"
FIELDS = "fields: {team: [billing, bug], urgent: boolean}"
FROM = "{from: '{{ steps.gold.output }}', by: text"


@pytest.fixture
def job(wf, monkeypatch):
    wf.write("gold.csv", "id,text,team,urgent\n" + "".join(",".join(row) + "\n" for row in GOLD))
    rows = [{"id": 7, "text": "the app crashed"}, {"id": 8, "text": "App crashes!"}, {"id": 1, "text": "twice"}]
    wf.write("rows.jsonl", "\n".join(map(json.dumps, rows)))
    monkeypatch.chdir(wf.root)
    return wf


def correct(item, change):
    CliRunner().invoke(commands, ["correct", "latest", "a", "--item", item, "--set", change], catch_exceptions=False)


def shown(server, text):
    (*before, _) = next(
        call for call in reversed(server.calls) if call.body["messages"][-1]["content"] == f"Q: {text}"
    ).body["messages"]
    return [turn["content"] for turn in before if turn["role"] != "system"]


@pytest.mark.parametrize("seed", range(3))
def test_the_order_is_that_of_scikit_learn(seed):
    from sklearn.feature_extraction.text import TfidfVectorizer

    chance = random.Random(seed)
    texts = ["".join(chance.choices("abcdé -字", k=chance.randrange(30))) for _ in range(300)]
    weights = TfidfVectorizer(analyzer=lambda t: re.findall("(?=(...))", f" {plain_text(t)} "), binary=True)
    matrix, index = weights.fit_transform(texts), Likeness(texts)
    for query in texts[:30]:
        cosines = (matrix @ weights.transform([query]).T).toarray()[:200, 0]
        cosines[3] = -1
        found = index.nearest(query, 5, before=200, without=[3])
        assert cosines[found] == pytest.approx(np.sort(cosines)[::-1][:5], abs=1e-5)
    assert Likeness([]).nearest("a", 3) == [] and Likeness(["", "b"]).nearest("", 3) == [0, 1]


@pytest.mark.parametrize("in_block", [False, True])
def test_labelled_rows_are_shown_nearest_last_but_never_to_themselves(job, server, in_block):
    server.respond = lambda call: {"team": "bug", "urgent": False}
    ask = f"{ASK}, {FIELDS}, examples: {FROM}}}"
    job.run(
        START + (f"  - {{id: b, {EACH}, steps: [{{id: a, {ask}}}]}}" if in_block else f"  - {{id: a, {EACH}, {ask}}}")
    )
    billing = ["Q: charged twice", '{"team":"billing","urgent":true}']
    bug = ["Q: app crashes", '{"team":"bug","urgent":false}']
    assert [shown(server, text) for text in ("the app crashed", "App crashes!", "twice")] == [
        billing + bug,
        billing,
        bug,
    ]
    assert job.run()["usage"]["calls"] == 0 and job.run(preview=True, fresh=True)["usage"]["calls"] == 3


def test_a_score_tells_how_the_nearest_examples_own_answer_would_do(job, server):
    server.respond = lambda call: {"team": "billing", "urgent": False}
    job.write(
        "rows.jsonl", "\n".join(json.dumps({"id": t, "text": t, "want": "bug"}) for t in ("crash", "app", "twice"))
    )
    ask = f"  - {{id: a, {EACH}, {ASK}, {FIELDS}, examples: {FROM}}}, merge: true}}\n"
    result = job.run(START + ask + "  - {id: s, score: {got: team, want: want}}")
    assert (result["output"]["accuracy"], result["output"]["nearest"]) == (0, 2 / 3)
    assert "67% against 0%" in str(result["warnings"])


def test_a_correction_becomes_an_example(job, server):
    server.respond = lambda call: "model"
    job.run(START + f"  - {{id: a, {EACH}, {ASK}, examples: {{from: corrections, by: text}}}}")
    correct("0", "answer=mine")
    job.run()
    assert shown(server, "twice") == ["Q: the app crashed", "mine"]


def test_the_chosen_row_is_given_whole_and_can_be_corrected(job, server):
    server.respond = lambda call: {"choice": 0 if "Q: twice" in call.text else 1}
    first = job.run(START + f"  - {{id: a, {EACH}, {ASK}, choose: {FROM}, limit: 2}}, merge: same}}")
    assert [row["same"] and row["same"]["id"] for row in first["output"]] == ["3", "2", None]
    assert any('crashed\n\n1. {"text":"app crashed"}\n2. {"text":"app crashes"}\n\n' in c.text for c in server.calls)
    correct("2", "id=1")
    correct("1", "id=")
    job.edit("crashed,,", "crashed,new,", "gold.csv")
    again = job.run()
    assert [row["same"] and row["same"]["team"] for row in again["output"]] == ["new", None, "Billing"]
    assert again["usage"]["calls"] == 0 and job.run(preview=True, fresh=True)


def test_in_its_own_list_a_row_is_offered_only_earlier_ones(job, server):
    server.respond = lambda call: {"choice": 2 if "cannot be used" not in call.text else 1}
    result = job.run(START + f"  - {{id: a, {EACH}, {ASK}, choose: {FROM.replace('gold', 'rows')}}}}}")
    assert [row and row["id"] for row in result["output"]] == [None, 7, 8] and len(server.calls) == 3


@pytest.mark.parametrize(
    ("some", "offered"), [("reverse | list", [[1], [1, 8]]), ("rejectattr('id', 'eq', 8) | list", [[8], [7, 8]])]
)
def test_nor_is_it_offered_itself_where_that_list_is_sorted_or_filtered(job, server, some, offered):
    server.respond = lambda call: {"choice": 0}
    choose = "{from: '{{ steps.rows.output }}', by: id}"
    job.run(START + f'  - {{id: a, for_each: "steps.rows.output | {some}", {ASK}, choose: {choose}}}')
    lists = [sorted(map(int, re.findall(r'"id":(\d)', call.text))) for call in server.calls]
    assert sorted(lists) == sorted(offered)


def test_with_an_embedding_meaning_counts_and_is_paid_for_once(job, server, monkeypatch):
    server.respond = lambda call: {"choice": 1}
    monkeypatch.setattr(chat_server, "vector", lambda text: [1, 0] if text in ("charged twice", "money") else [0, 1])
    job.write("rows.jsonl", '{"id": 1, "text": "money"}')
    job.write("gold.csv", "text\napp crashes\ncharged twice\n")
    choose = FROM + ", embedding: {provider: main, model: e}}"
    result = job.run(START + f"  - {{id: a, {EACH}, {ASK}, choose: {choose}}}")
    assert (result["output"], result["usage"]["calls"]) == ([{"text": "charged twice"}], 2)
    assert job.run()["usage"]["calls"] == 0


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        (f"choose: {FROM}t}}", 'Did you mean "text"'),
        (f"choose: {FROM}}}, merge: true", "merge: match"),
        (f"choose: {FROM}}}, {FIELDS}", "does not go with"),
        ("choose: {from: steps.gold.output, by: text}", "is a template"),
        (f"choose: {FROM.replace('text', 'team')}}}", "Say what to compare"),
        (f"examples: {FROM}}}", "Add `reply`"),
        (f"examples: {FROM}, reply: '{{{{ item.taem }}}}'}}", 'Did you mean "team"'),
        (f"examples: {FROM}, limt: 2}}, {FIELDS}", 'Did you mean "limit"'),
        ("corrections: ../gold.jsonl", "inside the project"),
    ],
    ids=range(9),
)
def test_a_mistake_is_found_before_the_run(job, keys, said):
    with pytest.raises(UsageError, match=said):
        job.run(START + f"  - {{id: a, {EACH}, {ASK}, {keys}}}")


def test_a_choice_comes_back_from_a_sheet(job, server):
    def wf(*words):
        CliRunner().invoke(commands, words, catch_exceptions=False)

    server.respond = lambda call: {"choice": 1}
    job.run(START + f"  - {{id: a, {EACH}, {ASK}, choose: {FROM}}}}}")
    wf("show", "latest", "a", "--rows", "--export", "out.jsonl")
    rows = list(map(json.loads, (job.root / "out.jsonl").read_text().splitlines()))
    rows[0]["id"] = 1
    rows[1].update(dict.fromkeys(("id", "text", "team", "urgent")))
    job.write("out.jsonl", "\n".join(map(json.dumps, rows)))
    wf("correct", "latest", "a", "--import", "out.jsonl")
    assert [row and row["id"] for row in job.run()["output"]] == ["1", None, "1"]
