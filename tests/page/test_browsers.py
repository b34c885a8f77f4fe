"""The page in Chromium and in Firefox."""

import json
import threading

import pytest
from click.testing import CliRunner

from tests.page.browsers import Chromium, firefox
from tests.support.chat_server import Response
from tests.support.pets import LABEL, SCORE, answer, write_pets
from tests.support.project import wait_for
from wf_defs.cli import wf as commands
from wf_defs.engine.runs.storage import open_storage
from wf_defs.review import comparisons

pytestmark = pytest.mark.slow
MARKUP = "</script><!--<script></pre><img src=x.png><b id=made>{{ 1 }} & é😀" + "wide" * 40
DESKTOP, PHONE = (1300, 800), (360, 700)


@pytest.fixture(scope="module")
def chromium_page(browser):
    return Chromium(browser)


@pytest.fixture(scope="module")
def firefox_page(tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("firefox")) as page:
        yield page


@pytest.fixture(params=["chromium", "firefox"])
def page(request):
    opened = request.getfixturevalue(f"{request.param}_page")
    opened.resize(*DESKTOP)
    yield opened
    assert opened.evaluate("errors") == []
    opened.goto("about:blank")


def aside(work, *args, **options):
    """Playwright has an event loop on this thread, beside which no run starts."""
    thread = threading.Thread(target=work, args=args, kwargs=options)
    thread.start()
    return thread


def lists(page, *indices):
    page.shows("td.index", *map(str, indices))


def read_every_screen(page):
    lists(page, *range(100))
    page.click("#pager a", "Next")
    page.shows("#count", "101–120 of 120")
    page.click("[data-show=wrong]")
    lists(page, 6, 7, 9)
    page.click(".value", "cat")
    lists(page, 6, 7)
    page.evaluate("history.go(-2)")
    page.shows(".chip[aria-current]", "All120")
    page.click("th a", "id")
    page.click("th[aria-sort] a")
    lists(page, *range(119, 19, -1))
    page.fill("#search", '"item 11"')
    lists(page, 11)
    page.fill("#search", '"NO JSON" <img')
    page.shows("mark", "<img", "no JSON")
    lists(page, 9)
    page.evaluate("history.back()")
    page.shows("#count", "1–100 of 120")
    assert page.evaluate("document.getElementById('search').value") == ""
    page.click(".tabs a", "Confusions")
    page.click(".matrix a[title='Wanted dog, got cat']")
    lists(page, 6, 7)
    page.click("tr[data-item='7']")
    page.shows(".turn pre", "Row 7", json.dumps({"pet": "cat", "legs": 4}))
    assert MARKUP in page.texts("#drawer dd") and page.evaluate("document.querySelector('img, #made')") is None
    page.resize(*PHONE)
    for link, text, then in [
        (".icon", "×", ".rows"),
        (".tabs a", "Confusions", ".matrix"),
        (".tabs a", "Side by side", ".lead"),
        ("#steps a", "quality", ".matrix"),
        ("#steps a", "Overview", ".graph"),
        ("#steps a", "Comparison", ".plot"),
        (".logo", "", ".run"),
    ]:
        page.click(link, text)
        page.has(then)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE[0], text
        if then == ".lead":
            lists(page, 6, 7, 9)
    page.resize(*DESKTOP)
    assert page.evaluate("errors") == []


def test_the_served_page_and_the_report_read_alike(pets, served, page, monkeypatch):
    write_pets(pets, range(120), note=MARKUP)
    aside(pets.run, overrides={"label.agent": "big"}).join()
    aside(pets.run).join()
    with open_storage(pets.root) as storage:
        small, big = (line["run_id"] for line in storage.journal.runs())
    figures = {"count": 120, "accuracy": 0.9, "low": 0.8, "high": 0.95, "cost_usd": 0.1, "set": {"a.b": MARKUP}}
    figures |= {"better": 0, "worse": 0, "p_value": 1, "error": None}
    comparisons.keep(pets.root, "main", [{**figures, "run_id": run} for run in (big, small)])

    page.goto(served.link.partition("#")[0])
    page.has("[role=alert]", "Open the link")
    page.goto(served.link)
    page.click(".run a")
    assert "token" not in page.evaluate("location.href")
    read_every_screen(page)

    monkeypatch.chdir(pets.root)
    CliRunner().invoke(commands, ["report", "-o", "page.html", "--against", big], catch_exceptions=False)
    page.goto((pets.root / "page.html").as_uri())
    read_every_screen(page)


def test_rows_are_corrected_by_keyboard(pets, served, page):
    aside(pets.run).join()
    page.goto(f"{served.link}&run=latest&show=wrong")
    lists(page, 6, 7, 9)
    page.press("j")
    page.shows("#drawer h2", "Row 6")
    page.press("2", "c")
    page.shows("#drawer h2", "Row 9")
    page.press("2", "c")
    page.has("[role=alert]", "legs")
    page.fill("textarea", ["3", "Enter"])
    page.shows("td.badges .badge", "corrected", "confirmed", "failed", "corrected")
    page.press("k", "u")
    page.shows("[data-show=reviewed] b", "2")
    with open_storage(pets.root) as storage:
        kept = [each.output for each in storage.journal.corrections.of("main", "label")]
    assert sorted((each["pet"], each["legs"]) for each in kept) == [("dog", 3), ("dog", 4)]


@pytest.mark.parametrize("page", ["chromium"], indirect=True)
def test_a_live_run_is_followed_to_its_approval(pets, server, served, page):
    pets.configure(main={"price": {"input": 1e6, "output": 0}}, providers={"free": pets.folder.main})
    server.respond = lambda call: Response(json.dumps(answer(call)), delay=6) if "Row 8" in call.text else answer(call)
    ending = "  - {id: draft, agent: free, prompt: Row 1}\n  - {id: sign, approve: 'Send it?'}\n"
    running = aside(pets.run, LABEL + SCORE + ending, ends="waiting")
    wait_for(lambda: len(server.calls) == 10)
    page.goto(f"{served.link}&run=latest&step=label")
    page.shows("[data-show=not_run] b", "1")
    page.click(".note a", "Waiting for approval")
    running.join()
    page.has(".gate .turn pre", '"cat"')
    page.has("#top", "at least $")
    colour = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(colour)
    page.page.emulate_media(color_scheme="dark")
    assert page.evaluate(colour) != light
    page.fill(".gate input", "--Not yet")
    page.click(".gate button", "Reject")
    page.has(".note.bad", "Rejected: --Not yet")
    page.shows("#top .badge", "failed")


@pytest.mark.parametrize("page", ["chromium"], indirect=True)
def test_a_quote_is_marked_in_its_source_and_corrected_as_text(wf, server, served, page):
    server.respond = lambda call: {"law": "ohio LAW"}
    wf.write(
        "r.jsonl",
        json.dumps({"page": 2, "text": "😀 <b>" + "Other. " * 20_000 + "Ohio law holds. " * 2 + "x " * 60_000}),
    )
    steps = "[{id: r, read: r.jsonl}, {id: a, for_each: steps.r.output, prompt: Hi, fields: {law: quote}}]"
    aside(wf.run, f"steps: {steps}").join()
    page.goto(f"{served.link}&run=latest&step=a&item=0")
    page.shows(".quote mark", "Ohio law")
    page.shows(".quote figcaption", "law, page 2")
    page.has(".quote blockquote", "Other. Ohio law holds.")
    page.fill("textarea", [*"Iowa", "Enter"])
    page.has("[role=alert]", "not in the text")
    page.fill("textarea", [*"holds", "Enter"])
    page.shows("td.badges .badge", "corrected")
