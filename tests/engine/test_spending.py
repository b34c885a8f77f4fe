"""What all runs have paid, and the project's budget."""

import time

import pytest

from tests.support.batch_server import BatchServer
from tests.support.chat_server import calling
from wf_defs import UsageError
from wf_defs.engine.runs.options import Options
from wf_defs.engine.runs.storage import open_storage
from wf_defs.execution.cleaning import clean
from wf_defs.execution.launch import start
from wf_defs.spec.project import load_project

PRICE = {"price": {"input": 1e6, "output": 1e6}, "concurrency": 1}


@pytest.fixture
def server():
    with BatchServer() as running:
        running.respond = lambda call: "ok"
        yield running


def rows(name, more=""):
    return f"steps: [{{id: a, for_each: range(4), prompt: '{name} {{{{ item }}}}', {more}}}]"


def test_the_ledger_has_what_was_paid_and_outlasts_a_clean(wf, server):
    wf.configure(PRICE, agents={"big": {"model": "large"}})
    wf.run(rows("row"), preview=True)
    first, again = wf.run(), wf.run()
    server.respond = lambda call: "ok" if call.results else calling("note", value=1)
    other = wf.run("steps: [{id: a, prompt: hi, agent: big, tools: ['tools:note']}]")
    clean(wf.root, [each["run_id"] for each in (first, again, other)], keep_answers=False)
    figures = ("calls", "input_tokens", "output_tokens", "cost_usd")
    assert wf.folder.json("spend", "--by", "model") == [
        {"name": name, **{figure: result["usage"][figure] for figure in figures}}
        for name, result in (("large", other), ("test", first))
    ]
    assert "≥$12" in wf.folder.wf("spend").stdout and wf.folder.json("spend", "--since", "2999-01") == []


@pytest.mark.parametrize("limit", [{"calls": 6}, {"tokens": 18}, {"usd": 18}])
def test_the_budget_counts_earlier_runs_and_starts_again_each_period(wf, server, limit, monkeypatch):
    wf.configure(PRICE)
    wf.run(rows("row"))
    wf.configure(PRICE, budget={**limit, "per": "day"})
    assert "project's budget has left" in wf.run(rows("new"), preview=True)["warnings"][-1]["message"]
    assert "project's budget for this day is spent" in wf.run(ends="failed")["errors"][0]["message"]
    wf.resume(ends="failed")
    assert len(server.calls) == 6
    monkeypatch.setattr("wf_resources.journal.spending.day_of", lambda _: f"{time.gmtime().tm_year + 1}-01-01")
    assert wf.resume()["usage"]["calls"] == 4


def test_runs_at_once_share_a_limit_of_calls(folder):
    with open_storage(folder.root) as one, open_storage(folder.root) as other:
        both = [storage.journal.project_spending("month", {"calls": 5}) for storage in (one, other)]
        assert [bool(spending.take_call()) for spending in both * 4] == [False] * 5 + [True] * 3


def test_another_runs_open_batch_counts(wf, server):
    wf.configure(budget={"calls": 6})
    server.holds = True
    wf.pipeline(rows("row", "batch: true"))
    first = start(load_project(wf.root), "main", Options(), detach=True)
    assert wf.run(rows("new"), ends="failed")["usage"]["calls"] == 2
    server.holds = False
    wf.pipeline(rows("row", "batch: true"))
    wf.resume(run=first)
    assert "6 of 6" in wf.run(rows("new"), ends="failed")["errors"][0]["message"]


def test_a_budget_in_dollars_needs_a_price(wf):
    wf.configure(budget={"usd": 5})
    with pytest.raises(UsageError, match=r"budget in wf\.yaml needs a price"):
        wf.run(rows("row"))


def test_a_spent_budget_stops_a_run_that_goes_on_after_errors(wf):
    wf.configure(budget={"calls": 1})
    wf.run(rows("row", "continue_on_error: true"), ends="failed")


def test_the_budget_and_the_ledger_hold_in_postgresql(wf, postgres_url):
    wf.configure(PRICE, budget={"calls": 6, "usd": 99}, storage={"database": postgres_url})
    wf.run(rows("row", "batch: true"))
    wf.run(rows("new"), ends="failed")
    with open_storage(wf.root) as storage:
        assert [(each.calls, each.cost_usd) for each in storage.journal.ledger.sums("day").values()] == [(6, 12)]
