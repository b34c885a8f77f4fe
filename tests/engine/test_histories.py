"""Any history of edits, kills, failures, resumes, approvals, corrections, selections and cleans ends as a first run."""

import contextlib
import itertools
import json
import sqlite3
from collections import Counter
from unittest import mock

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from tests.support.chat_server import Response
from tests.support.project import Folder
from tests.support.runs import PlainRuns
from wf_defs.engine.runs.result import Result
from wf_defs.engine.runs.storage import open_storage
from wf_defs.execution.cleaning import clean, old_runs
from wf_defs.review.sheet import Sheet
from wf_resources.errors import StorageError
from wf_resources.storage.corrections import Correction, Given
from wf_resources.storage.database import Database

ASK = {"agent": "cold", "retries": 0, "fields": {"size": "integer"}}
FATES = st.one_of(st.just(("none", 0)), st.tuples(st.sampled_from(["outage", "refusal", "kill"]), st.integers(0, 12)))
ALWAYS_PASSES = 4


@contextlib.contextmanager
def dying_after(commits):
    """From then on nothing more reaches a database, as after `kill -9`."""
    left = itertools.count(commits, -1)
    is_dead = False

    def guarded(name, counts):
        def method(self, *args):
            nonlocal is_dead
            is_dead = is_dead or (counts and next(left) <= 0)
            if is_dead:
                raise StorageError("Killed.")
            return original(self, *args)

        original = getattr(Database, name)
        return mock.patch.object(Database, name, method)

    with guarded("transaction", True), guarded("writing", False), guarded("query", False):
        yield


class History(RuleBasedStateMachine):
    def __init__(self, root, server, main, form):
        super().__init__()
        root.mkdir()
        folder = Folder(root)
        folder.main = main
        self.wf, self.form, self.numbers = PlainRuns(folder), form, itertools.count(10)
        self.wf.configure(main={"concurrency": 1}, agents={"cold": {"provider": "main", "temperature": 0}})
        self.rows = [{"id": number, "text": text} for number, text in enumerate(["a", "bb", "skip", "cccccc", "bb"])]
        self.word, self.most, self.corrections = "x", 9, {}
        self.paid, self.kills, self.fate, self.calls_left = Counter(), 0, "none", 0
        self.status, self.was_refused, self.is_partial, self.has_failures = None, False, False, False
        server.respond = self.answer

    def answer(self, call):
        self.calls_left -= 1
        if self.calls_left == -1 and self.fate in ("outage", "refusal"):
            self.was_refused |= self.fate == "refusal"
            return Response(status=401 if self.fate == "outage" else 400)
        self.paid[call.text] += 1
        return json.dumps({"size": len(call.text) % 10})

    @initialize()
    def save(self):
        ask = {**ASK, "id": "ask", "prompt": self.word + " {{ item.text }}"}
        ask["expect"] = "output.size <= steps.limits.output.most"
        called = {
            **ASK,
            "id": "ask",
            "prompt": self.word + " {{ inputs.text }}",
            "expect": "output.size <= inputs.most",
        }
        # Round 1 always fails its test, and must stay judged.
        tries = [ask, {"id": "test", "template": "{{ round }}", "expect": "output == 2", "continue_on_error": True}]
        loop = {"id": "loop", "repeat": {"max": 3, "until": "steps.test.status == 'succeeded'", "steps": tries}}
        label = {
            "flat": ask,
            "block": {"steps": [ask]},
            "rounds": {"steps": [loop], "output": "{{ steps.ask.output }}"},
            "call": {"call": "one", "with": {"text": "{{ item.text }}", "most": "{{ steps.limits.output.most }}"}},
        }[self.form]
        each = {"for_each": "steps.rows.output", "where": "item.text != 'skip'", "key": "id", "tolerate": 99}
        table = {"sql": "sqlite:///out.db", "table": "sizes", "key": "id", "prune": True}
        steps = [
            {"id": "limits", "read": "limits.json"},
            {"id": "rows", "read": "rows.jsonl"},
            {**label, **each, "id": "label", "merge": True},
            {"id": "act", "for_each": "steps.label.output", "python": "tools:note", "merge": "seen"}
            | {"input": "{{ [item.id, item.size | default(0)] }}"},
            {"id": "gate", "approve": "Save?"},
            {"id": "file", "input": "{{ steps.act.output }}", "write": "out.json"},
            {"id": "table", "input": "{{ steps.rows.output }}", "write": table},
        ]
        self.wf.write("rows.jsonl", "".join(json.dumps(row) + "\n" for row in self.rows))
        self.wf.write("limits.json", json.dumps({"most": self.most}))
        self.wf.write(
            "pipelines/one.yaml", json.dumps({"inputs": {"text": "string", "most": "integer"}, "steps": [called]})
        )
        self.wf.write("pipelines/main.yaml", json.dumps({"steps": steps}))

    @rule(kind=st.sampled_from(["insert", "delete", "change", "turn", "word", "most"]), number=st.integers(0, 9))
    def edit(self, kind, number):
        index = number % len(self.rows)
        if kind == "insert":
            self.rows.insert(index, {"id": next(self.numbers), "text": "n" * number + "n"})
        elif kind == "delete" and len(self.rows) > 2:
            del self.rows[index]
        elif kind == "change" and self.rows[index]["id"] not in self.corrections:
            self.rows[index]["text"] += "z"
        elif kind == "turn":
            self.rows = self.rows[index:] + self.rows[:index]
        elif kind == "word":
            self.word = "x" * (1 + number % 3)
        elif kind == "most":
            self.most = max(ALWAYS_PASSES, number)
        self.save()

    @rule(number=st.integers(0, 9), size=st.sampled_from([None, 1, 2]))
    def correct(self, number, size):
        row = self.rows[number % len(self.rows)]["id"]
        made = Correction(row="", output={"size": size}, given=Given(read=("id",), item={"id": row}))
        self.corrections = (
            {**self.corrections, row: size} if size else {k: v for k, v in self.corrections.items() if k != row}
        )
        with open_storage(self.wf.root) as storage:
            storage.journal.corrections.change("main", "label", None, [made] if size else [], [made])

    @rule(fate=FATES, only=st.sampled_from([(), (), (), "label", "act"]))
    def run(self, fate, only):
        self.was_refused, self.is_partial = False, bool(only)
        self.leg(fate, lambda: self.wf._start(only=only))

    @precondition(lambda self: self.status in ("failed", "interrupted", "waiting"))
    @rule(fate=FATES)
    def resume(self, fate):
        self.leg(fate, self.wf._resume)

    @precondition(lambda self: self.status == "waiting")
    @rule(fate=FATES)
    def approve(self, fate):
        self.leg(fate, lambda: self.wf._resume(approve=True))

    @precondition(lambda self: self.status == "succeeded" and self.has_failures)
    @rule()
    def recover(self):
        self.was_refused = False
        self.leg(("none", 0), self.wf._resume)

    @precondition(lambda self: self.status)
    @rule()
    def clean(self):
        clean(self.wf.root, old_runs(self.wf.root, age_s=0, keep=1), keep_answers=True)

    def teardown(self):
        if self.status not in (None, "succeeded"):
            self.resume(("none", 0))
            if self.status == "waiting":
                acts = len(self.wf.notes)
                self.approve(("none", 0))
                assert len(self.wf.notes) == acts
            assert self.status == "succeeded"
        good = [times for text, times in self.paid.items() if len(text) % 10 <= ALWAYS_PASSES]
        # A kill loses the call that was in flight, and the one behind it whose commit it prevented.
        assert sum(good) - len(good) <= 2 * self.kills, self.paid

    def leg(self, fate, go):
        self.fate, self.calls_left = fate
        self.kills += self.fate == "kill"
        with (
            contextlib.suppress(StorageError),
            dying_after(fate[1]) if self.fate == "kill" else contextlib.nullcontext(),
        ):
            go()
        with open_storage(self.wf.root) as storage:
            result = Result(storage, storage.journal.find_run("latest", previews=False))
            self.status = result.run.status
            if result.steps["label"].status == "succeeded" and self.status != "interrupted":
                self.check(result)

    def check(self, result):
        output, sheet = result.load(result.artifact("label")), Sheet(self.wf.root, result, "label")
        assert [sheet.row(item, outcome) for item, outcome in sheet] == output
        assert Counter(outcome.status for outcome in sheet.outcomes) == result.steps["label"].counts
        self.has_failures = any("_error" in row for row in output) and not self.is_partial
        wanted = list(map(self.expected, self.rows))
        if self.was_refused or self.is_partial:
            # The provider's refusal of a row is tolerated. Rows that share its prompt share it.
            wanted = [
                {**row, "_error": True} if "400" in got.get("_error", "") else each
                for row, each, got in zip(self.rows, wanted, output, strict=True)
            ]
        assert [{**row, "_error": True} if "_error" in row else row for row in output] == wanted
        if self.status == "succeeded" and not self.is_partial:
            saved = json.loads((self.wf.root / "out.json").read_text())
            seen = [None if "_error" in row else [row["id"], row.get("size", 0)] for row in wanted]
            assert [row.get("seen") for row in saved] == seen
            with contextlib.closing(sqlite3.connect(self.wf.root / "out.db")) as table:
                assert {(row["id"], row["text"]) for row in self.rows} == set(
                    table.execute("SELECT id, text FROM sizes")
                )

    def expected(self, row):
        size = self.corrections.get(row["id"]) or len(f"{self.word} {row['text']}") % 10
        if row["text"] == "skip":
            return row
        return {**row, "size": size} if size <= self.most else {**row, "_error": True}


@pytest.mark.parametrize("form", ["flat", "block", "rounds", "call"])
def test_any_history_ends_as_a_first_run_would(wf, server, tmp_path, form):
    roots = (tmp_path / str(number) for number in itertools.count())
    machine = lambda: History(next(roots), server, wf.folder.main, form)  # noqa: E731
    run_state_machine_as_test(
        machine, settings=settings(max_examples=10, stateful_step_count=12, phases=[Phase.generate])
    )
