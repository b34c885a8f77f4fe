"""Runs a throwaway project's pipelines in this process, which takes a tenth of the time of `wf run`."""

import json

import pytest

from tests.support import plain
from wf_defs import resume_run, run_pipeline
from wf_defs.engine.runs.options import Options, Resume
from wf_defs.engine.runs.result import Result
from wf_defs.engine.runs.storage import open_storage

_PLAIN = ("engine", "steps", "review", "stores", "sinks", "providers", "learning", "matching", "agents", "page")

TOOLS = """
    import json, pathlib, time

    HERE = pathlib.Path(__file__).parent

    def note(value):
        with (HERE / "notes.jsonl").open("a") as notes:
            notes.write(json.dumps(value) + "\\n")
        return value

    def check(value):
        note(value)
        if (HERE / f"broken-{value}").exists():
            raise ValueError(f"{value} is broken")
        return value

    def nap(seconds):
        time.sleep(seconds)
"""


class Runs:
    """Each method that runs something asserts the status that it `ends` with, and returns the result.

    The project has a module `tools`: `note` adds its value to `notes`, and `check` also fails on a broken one.
    """

    def __init__(self, folder):
        self.folder, self.root = folder, folder.root
        self.write, self.pipeline = folder.write, folder.pipeline
        self.write("tools.py", TOOLS)

    def configure(self, main=(), providers=(), **settings):
        self.folder.configure(providers={"main": self.folder.main | dict(main), **dict(providers)}, **settings)

    def run(self, text=None, *, ends="succeeded", **options):
        if text:
            self.pipeline(text)
        return _ended(self._start(**options), ends)

    def resume(self, *, ends="succeeded", **options):
        return _ended(self._resume(**options), ends)

    def _start(self, **options):
        return run_pipeline("main", project=self.root, **options)

    def _resume(self, **options):
        return resume_run(project=self.root, **options)

    def edit(self, old, new, file="pipelines/main.yaml"):
        text = (self.root / file).read_text()
        assert old in text
        (self.root / file).write_text(text.replace(old, new))

    def spoil(self, value):
        self.write(f"broken-{value}", "")

    def mend(self, value):
        (self.root / f"broken-{value}").unlink()

    @property
    def notes(self):
        path = self.root / "notes.jsonl"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def attempts(self, result, step, item=None):
        with open_storage(self.root) as storage:
            return list(Result(storage, storage.journal.run(result["run_id"])).attempts(step, item))

    def events(self, result):
        with open_storage(self.root) as storage:
            return list(storage.journal.events(result["run_id"]))


class PlainRuns(Runs):
    """With no Dagster run around the engine."""

    def _start(self, only=(), **options):
        options = {name: value for name, value in options.items() if value is not None}
        return plain.start(self.root, "main", Options(only=[only] if isinstance(only, str) else list(only), **options))

    def _resume(self, run="latest", **options):
        return plain.resume(self.root, Resume(run, **options))


def outputs(result):
    return {name: step["output"] for name, step in result["steps"].items()}


def _ended(result, status):
    assert result["status"] == status, result["errors"] or result["message"]
    return result


@pytest.fixture(scope="session")
def shared_dagster_home(tmp_path_factory):
    """Making an instance, or an event log for each run, costs more than the run."""
    home = tmp_path_factory.mktemp("dagster")
    log = {"module": "dagster._core.storage.event_log", "class": "ConsolidatedSqliteEventLogStorage"}
    settings = {"telemetry": {"enabled": False}, "event_log_storage": {**log, "config": {"base_dir": str(home)}}}
    (home / "dagster.yaml").write_text(json.dumps(settings))
    return home


@pytest.fixture
def wf(project, server, shared_dagster_home, monkeypatch, request):
    """`project`, run in this process. The tests of the engine and of its steps need no Dagster around it."""
    monkeypatch.setenv("TEST_API_KEY", server.key)
    monkeypatch.setenv("DAGSTER_HOME", str(shared_dagster_home))
    is_plain = request.path.parent.name in _PLAIN and "jobs" not in request.fixturenames
    return (PlainRuns if is_plain else Runs)(project)
