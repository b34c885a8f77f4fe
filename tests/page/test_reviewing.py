"""Reviewing at speed in Chromium, also when the server is slow."""

import json
import time

import pytest
from click.testing import CliRunner

from tests.page.browsers import Chromium
from tests.page.test_browsers import aside, lists
from tests.support.chat_server import Response
from tests.support.pets import LABEL, answer, write_pets
from wf_defs.cli import wf as commands
from wf_defs.engine.runs.storage import open_storage
from wf_defs.page.api import Api

pytestmark = pytest.mark.slow
LABELS = [f"card_{n}_balance_not_updated_after_cheque_or_cash_deposit" for n in range(12)]
INTENTS = f"""
steps:
  - {{id: rows, read: rows.jsonl}}
  - {{id: label, for_each: steps.rows.output, key: id, prompt: "{{{{ item.text }}}}",
     fields: {{intent: {LABELS}}}, merge: true}}
  - {{id: quality, score: {{got: intent, want: truth}}}}
"""
CUT_OFF = """[...document.querySelectorAll("#content :is(td, th)")].filter((cell) => {
    const inner = cell.querySelector(".cell") ?? cell, box = cell.closest(".scroll, #content").getBoundingClientRect();
    const isClipped = inner.scrollHeight > inner.clientHeight + 1 || inner.scrollWidth > inner.clientWidth + 1;
    return cell.textContent.includes("card_") && (isClipped || cell.getBoundingClientRect().right > box.right + 1);
}).length"""


@pytest.fixture
def page(browser):
    opened = Chromium(browser)
    opened.resize(1280, 800)
    yield opened
    assert opened.evaluate("errors") == []
    opened.page.close()


@pytest.fixture(params=[0, 0.3], ids=["quick", "slow"])
def delay(request, monkeypatch):
    table = Api._table
    monkeypatch.setattr(Api, "_table", lambda *given: time.sleep(request.param / 3) or table(*given))


@pytest.fixture
def intents(pets, server):
    server.respond = lambda call: {"intent": LABELS[call.body["model"] == "big"]}
    rows = (
        {"id": n, "text": f"Where has my money gone, for the {n}th time? " * 3, "truth": LABELS[n + 2]}
        for n in range(9)
    )
    pets.write("rows.jsonl", "\n".join(map(json.dumps, rows)))
    aside(pets.run, INTENTS).join()
    return pets


def kept(wf):
    with open_storage(wf.root) as storage:
        return {int(each.given.item["id"]): each.output for each in storage.journal.corrections.of("main", "label")}


def test_what_is_typed_ahead_reaches_its_row(intents, served, page, delay):
    page.goto(f"{served.link}&run=latest&step=label&item=0")
    page.has(".review")
    for label in LABELS[2:7]:
        page.press("e", *label, "x", "Backspace", "Enter")
        time.sleep(0.1)
    page.shows("#drawer h2", "Row 5")
    assert kept(intents) == {n: {"intent": LABELS[n + 2]} for n in range(5)}
    page.press("c", "u")
    page.shows("#toast", "Row 5 is as it was")
    page.shows("#drawer h2", "Row 5")
    assert len(kept(intents)) == 5


def test_keys_typed_after_a_refused_answer_are_dropped(intents, served, page, monkeypatch):
    correct = Api.correct
    monkeypatch.setattr(Api, "correct", lambda *given: time.sleep(1) or correct(*given))
    page.goto(f"{served.link}&run=latest&step=label&item=0")
    page.has(".review")
    page.press("e", *"no", "Enter", "Escape", "c")
    page.has("[role=alert]", "not one of")
    assert page.evaluate("[actsOpen, document.activeElement.value]") == [0, "no"] and not kept(intents)


def test_long_labels_are_whole_and_runs_go_by_what_differs(intents, served, page, monkeypatch):
    aside(intents.run, overrides={"label.agent": "big"}).join()
    for screen, sign in [
        ("", ".rows"),
        ("&item=0", ".review"),
        ("&tab=confusions", ".confused"),
        ("&tab=changes", ".lead"),
    ]:
        page.goto(f"{served.link}&run=latest&step=label{screen}")
        page.has(sign)
        assert page.evaluate(CUT_OFF) == 0, screen
    page.shows(".run-name div", "label.agent: as in the file", "label.agent: big")
    with open_storage(intents.root) as storage:
        other = storage.journal.runs()[1]["run_id"]
    monkeypatch.chdir(intents.root)
    CliRunner().invoke(commands, ["report", "-o", "page.html", "--against", other], catch_exceptions=False)
    page.goto(report := (intents.root / "page.html").as_uri())
    page.click(".logo")
    page.has(".run", other[:8])
    assert other[:8] not in str(page.texts("a"))
    page.goto(f"{report}#run={other}")
    page.has("[role=alert]", "does not hold that run")
    page.goto(f"{report}#step=label&q=3th")
    page.shows("#chips b", "1", "1")


def test_the_unreviewed_go_on_past_a_page_and_a_pick_is_kept(pets, served, page, delay):
    write_pets(pets, range(10, 115))
    aside(pets.run, LABEL.replace("legs: integer", "legs: [2, 4]")).join()
    page.goto(f"{served.link}&run=latest&step=label&show=unreviewed&item=99")
    page.has(".review")
    page.press("c")
    page.shows("#drawer h2", "Row 100")
    page.press("1", "j")
    page.shows("#drawer h2", "Row 101")
    assert kept(pets) == {109: {"pet": "dog", "legs": 4}, 110: {"pet": "cat", "legs": 4}}
    page.fill("#search", "109")
    page.shows("#chips b", "1", "1", "0")


def test_rows_that_took_another_try_are_found_with_the_reason(pets, server, served, page):
    faults = {"Row 1": ["No idea."], "Row 2": [Response(status=429, headers={"retry-after-ms": "1"})]}
    server.respond = lambda call: faults[call.text].pop() if faults.get(call.text) else answer(call)
    write_pets(pets, range(4))
    aside(pets.run, LABEL.replace("retries: 0", "retries: 1")).join()
    page.goto(f"{served.link}&run=latest&step=label&item=2")
    page.has(".facts", "429")
    page.click("[data-show=retried]")
    lists(page, 1, 2)


def test_a_block_with_no_answer_yet_offers_its_own_fields_and_names_equal_rows(pets, served, page):
    inner = "{id: ask, prompt: 'Row {{ item.id }}', fields: {pet: [cat, dog]}, retries: 0}"
    aside(pets.run, f"steps: [{{id: label, for_each: [{{id: 9}}, {{id: 9}}], steps: [{inner}]}}]", ends="failed").join()
    page.goto(f"{served.link}&run=latest&step=label&item=0")
    page.shows(".review dt", "pet")
    page.press("2", "c")
    page.shows("#toast", "Row 0 corrected, and so 1 equal row: 1")
    results = []
    aside(lambda: results.append(pets.run()["output"])).join()
    assert results == [[{"pet": "dog"}] * 2]


def test_a_note_outlives_the_answer_to_another_question(pets, served, page):
    aside(pets.run, "steps: [{id: a, for_each: [1, 2], steps: [{id: ok, approve: 'Send?'}]}]", ends="waiting").join()
    page.goto(f"{served.link}&run=latest")
    page.fill(".gate + .gate input", "Later")
    page.click(".gate button", "Approve")
    page.shows(".gate h2", "ok asks about row 1")
    page.shows("#top .badge", "waiting")
    assert page.evaluate("document.querySelector('.gate input').value") == "Later"
