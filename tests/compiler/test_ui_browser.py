"""The UI of one `dagster dev`, in a real browser. With WF_SCREENSHOTS=docs/images it takes the manual's pictures."""

import json
import os
import re
import socket
import time
import urllib.request
from pathlib import Path

import pytest

from tests.support.chat_server import ChatServer, Response
from tests.support.project import Folder, wait_for
from wf_defs.engine.runs.storage import open_storage

pytestmark = pytest.mark.slow

MARKUP = "![x](/pixel.png) <img src=/pixel.png> [x](/pixel.png) **bold**"
TICKETS = """
    id,text
    101,I was charged twice this month
    102,The export button does nothing
    103,Can I get an invoice for March?
    104,The app crashes when I log in
"""
HELD = """
    import pathlib, time

    def wait(_):
        while not pathlib.Path(__file__).with_name("go").exists():
            time.sleep(0.1)
"""
PIPELINES = {
    "triage": """
        description: Sends each support ticket to a team.
        contact: support@example.com
        inputs:
          file: {default: tickets.csv, description: Where the tickets are}
        steps:
          - {id: tickets, read: "{{ inputs.file }}", description: The open tickets}
          - id: label
            description: A team for each ticket
            for_each: steps.tickets.output
            prompt: "Which team should take this ticket? {{ item.text }}"
            fields: {team: [billing, bug], urgent: boolean}
            expect: output.team == 'bug' or not output.urgent
            merge: true
          - {id: save, write: labelled.csv, description: The labelled tickets}
    """,
    "flaky": "steps: [{id: first, prompt: markup}, {id: second, prompt: flaky}]",
    "release": """
        inputs: {version: {type: string}}
        steps:
          - {id: notes, prompt: "Notes for {{ inputs.version }}"}
          - {id: sign_off, approve: "Publish {{ inputs.version }}?"}
          - {id: publish, template: "{{ steps.sign_off.output }}"}
    """,
    "paced": "steps: [{id: first, python: 'held:wait'}, {id: rows, for_each: [1, 2], prompt: paced}]",
    "slow": "steps: [{id: wait, prompt: slow}]",
    "regions": """
        partitions: {values: [eu, us], input: region}
        inputs: {region: {type: string}}
        steps: [{id: sales, prompt: "Sales in {{ inputs.region }}"}]
    """,
    "greeting": "steps: [{id: word, prompt: greet}, {id: loud, template: '{{ input | upper }}'}]",
    "chain": "steps: [{id: a, template: x}, {id: b, prompt: 'old {{ input }}'}]",
    "edited": "steps: [{id: a, template: x}]",
}


def respond(call):
    if "ticket" in call.text:
        is_billing = "charged" in call.text or "invoice" in call.text
        return {"team": "billing" if is_billing else "bug", "urgent": "crashes" in call.text}
    return (
        Response("At last.", delay=200) if call.text in ("slow", "late", "paced") else {"markup": MARKUP}.get(call.text)
    )


class Ui:
    def __init__(self, folder, server, port):
        self.folder, self.server, self.url = folder, server, f"http://127.0.0.1:{port}"

    def ask(self, query):
        body, headers = json.dumps({"query": query}).encode(), {"content-type": "application/json"}
        time.sleep(0.3)  # A loop that asked without a pause would take a core from the runs that it waits for.
        try:
            with urllib.request.urlopen(urllib.request.Request(f"{self.url}/graphql", body, headers)) as response:
                return json.load(response)["data"]
        except OSError:
            return None

    def reload(self):
        fields = "... on WorkspaceLocationEntry { locationOrLoadError { ... on PythonError { message stack } } }"
        done = self.ask(f'mutation {{ reloadRepositoryLocation(repositoryLocationName: "wf") {{ {fields} }} }}')
        return done["reloadRepositoryLocation"]["locationOrLoadError"]

    def statuses(self, pipeline):
        time.sleep(0.1)
        with open_storage(self.folder.root) as storage:
            return [run["status"] for run in storage.journal.runs(pipeline)]

    def sent(self, text):
        return sum(text in call.text for call in self.server.calls)


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("ui") / "project")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with ChatServer() as server:
        server.respond = respond
        main = {"type": "openai", "base_url": server.url, "api_key": server.key, "model": "test"}
        folder.configure(providers={"main": {**main, "price": {"input": 2.5, "output": 10}}})
        folder.write("tickets.csv", TICKETS)
        folder.write("held.py", HELD)
        folder.wf("init")
        with (folder.root / "dagster.yaml").open("a") as settings:
            settings.write("run_queue: {dequeue_interval_seconds: 1}\n")
        for name, text in PIPELINES.items():
            folder.pipeline(text, name)
        try:
            folder.start("dagster", "dev", "--port", str(port))
            running = Ui(folder, server, port)
            wait_for(lambda: running.ask("{ version }"))
            yield running
        finally:
            folder.close()


@pytest.fixture(scope="module")
def page(browser, ui):
    context = browser.new_context(base_url=ui.url, viewport={"width": 1440, "height": 900})
    context.set_default_timeout(90_000)
    context.route(re.compile(r"^(?!http://127\.0\.0\.1)"), lambda route: route.abort())
    # Closes the invitation to Dagster's community.
    context.add_init_script("localStorage.setItem('communityNux', '1')")
    yield context.new_page()
    context.close()


def see(page, text):
    page.get_by_text(text).filter(visible=True).first.wait_for()


def see_status(page, status):
    see(page, re.compile(f"^{status}$"))


def launch(page):
    page.get_by_role("button", name="Launch Run").click()
    page.wait_for_url("**/runs/*")


def photograph(page, name, top=0, width=1200, height=900):
    if folder := os.environ.get("WF_SCREENSHOTS"):
        page.wait_for_timeout(3000)
        clip = {"x": 240, "y": top, "width": width, "height": height}
        page.screenshot(path=Path(folder) / f"{name}.png", clip=clip)


def test_a_run_from_the_launchpad_fills_its_assets(page, ui):
    page.goto("/guess/triage/playground")
    see(page, "tickets.csv")
    launch(page)
    see_status(page, "Success")
    assert "crashes when I log in,bug,true" in (ui.folder.root / "labelled.csv").read_text()
    page.goto("/assets/triage/label")
    for text in ("A team for each ticket", "support@example.com", "The export button does nothing", "cost_usd"):
        see(page, text)
    photograph(page, "asset")
    page.get_by_role("tab", name="Lineage").click()
    see(page, re.compile("^tickets$"))
    see(page, "2 / 2 Passed")
    photograph(page, "lineage", top=420, width=1140, height=240)


def test_materialize_does_a_step_and_what_it_needs(page, ui):
    page.goto("/assets/greeting/loud")
    page.get_by_role("button", name="Materialize").first.click()
    page.get_by_role("button", name="Confirm").click()
    wait_for(lambda: "succeeded" in ui.statuses("greeting"))
    page.reload()
    see(page, "ECHO: GREET")
    assert ui.sent("greet") == 1


def test_a_backfill_fills_each_partition(page, ui):
    page.goto("/assets/regions/sales")
    page.get_by_role("button", name="Materialize").first.click()
    page.get_by_role("dialog").get_by_role("button", name="All", exact=True).click()
    page.get_by_role("button", name="Launch backfill").click()
    fields = "... on AssetNode { partitionStats { numMaterialized } }"
    query = f'{{ assetNodeOrError(assetKey: {{path: ["regions", "sales"]}}) {{ {fields} }} }}'
    wait_for(lambda: ui.ask(query)["assetNodeOrError"]["partitionStats"]["numMaterialized"] == 2, 200)
    assert [ui.sent(f"Sales in {region}") for region in ("eu", "us")] == [1, 1]
    selector = '{repositoryLocationName: "wf", repositoryName: "__repository__"}'
    fields = "... on PartitionSet { partitionStatusesOrError { ... on PartitionStatuses { results { runStatus } } } }"
    which = f'repositorySelector: {selector}, partitionSetName: "regions_partition_set"'
    query = f"{{ partitionSetOrError({which}) {{ {fields} }} }}"
    wait_for(lambda: str(ui.ask(query)).count("SUCCESS") == 2)


def test_a_failed_run_shows_its_cause_and_goes_on_from_there(page, ui):
    ui.server.respond = lambda call: Response("No credit.", status=402) if call.text == "flaky" else respond(call)
    run_id = ui.folder.json("run", "flaky", exits=1)["run_id"]
    ui.server.respond = respond
    page.goto(f"/runs/{run_id}")
    see(page, "No credit.")
    assert not page.get_by_text("Stack Trace").count()
    page.get_by_role("button", name="Re-execute").locator("xpath=following::button[1]").click()
    page.get_by_role("menuitem", name="From failure").click()
    see_status(page, "Success")
    assert ui.folder.json("show", run_id)["status"] == "succeeded"
    assert (ui.sent("markup"), ui.sent("flaky")) == (1, 2)
    page.goto("/assets/flaky/first")
    see(page, MARKUP)
    assert not page.locator("[src*=pixel], [href*=pixel]").count()


def test_a_waiting_run_is_approved_by_its_link(page, ui):
    run_id = ui.folder.json("run", "release", "-i", "version=2.0", exits=3)["run_id"]
    page.goto(f"/runs/{run_id}")
    see(page, "Publish 2.0?")
    photograph(page, "approval", top=584, height=306)
    with page.expect_popup() as opened:
        page.get_by_role("link", name=re.compile(r"approve:\+true")).click()
    see(opened.value, run_id[:8])
    opened.value.locator(".CodeMirror").first.click()
    opened.value.keyboard.press("Control+End")
    opened.value.keyboard.insert_text("It's fine")
    launch(opened.value)
    see_status(opened.value, "Success")
    opened.value.close()
    assert ui.folder.json("show", run_id)["output"] == {"approved": True, "note": "It's fine"}
    page.goto("/guess/release/playground")
    see(page, "version")
    assert run_id[:8] not in page.locator(".CodeMirror").first.inner_text()
    assert ui.sent("Notes for") == 1


def test_events_reach_an_open_run_page(page, ui):
    page.goto("/guess/paced/playground")
    launch(page)
    see(page, 'Started execution of step "first"')
    ui.folder.write("go", "")
    see(page, 'Started execution of step "rows"')
    (run,) = (each for each in ui.folder.json("runs") if each["pipeline"] == "paced")
    assert run["status"] == "running"
    ui.ask(f'mutation {{ terminateRun(runId: "{run["run_id"]}") {{ __typename }} }}')
    see_status(page, "Canceled")


def test_terminate_stops_a_run_of_the_command_line(page, ui):
    process = ui.folder.start("wf", "run", "slow")
    wait_for(lambda: ui.sent("slow"))
    run_id = ui.folder.json("runs")[0]["run_id"]
    page.goto(f"/runs/{run_id}")
    page.get_by_role("button", name="Terminate").click()
    page.get_by_role("button", name="Terminate 1 run").click()
    assert process.wait(60) == 130
    see_status(page, "Canceled")


def test_terminate_stops_a_run_of_the_ui_although_its_file_was_edited_before(ui):
    ui.folder.pipeline("steps: [{id: a, template: x}, {id: added, prompt: late}]", "edited")
    selector = '{repositoryLocationName: "wf", repositoryName: "__repository__", jobName: "edited"}'
    fields = "... on LaunchRunSuccess { run { id } }"
    launched = ui.ask(f"mutation {{ launchRun(executionParams: {{selector: {selector}}}) {{ {fields} }} }}")
    run_id = launched["launchRun"]["run"]["id"]
    wait_for(lambda: ui.sent("late"))
    stopped = ui.ask(f'mutation {{ terminateRun(runId: "{run_id}") {{ __typename }} }}')
    assert stopped["terminateRun"]["__typename"] == "TerminateRunSuccess"
    wait_for(lambda: ui.statuses("edited") == ["canceled"])


def test_an_edit_marks_the_asset_of_a_launched_run_as_out_of_date(ui):
    def stale():
        nodes = ui.ask("{ assetNodes { assetKey { path } staleStatus } }")
        return {
            node["assetKey"]["path"][1]: node["staleStatus"]
            for node in nodes["assetNodes"]
            if node["assetKey"]["path"][0] == "chain"
        }

    ui.folder.wf("run", "chain")
    assert stale() == {"a": "FRESH", "b": "FRESH"}
    ui.folder.pipeline(PIPELINES["chain"].replace("old", "new"), "chain")
    ui.reload()
    assert stale() == {"a": "FRESH", "b": "STALE"}


def test_a_reload_shows_edits_and_the_mistakes_of_wf_yaml(ui):
    config = (ui.folder.root / "wf.yaml").read_text()
    ui.folder.configure(provders={})
    error = ui.reload()
    assert error["message"].startswith("wf.yaml:2:") and not error["stack"]
    ui.folder.write("wf.yaml", config)
    ui.folder.pipeline("steps: [{id: fresh, template: x}]", "added")
    assert ui.reload() == {}
    assert {"assetKey": {"path": ["added", "fresh"]}} in ui.ask("{ assetNodes { assetKey { path } } }")["assetNodes"]
