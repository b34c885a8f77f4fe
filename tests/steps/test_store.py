import itertools
import json
from types import SimpleNamespace

import pytest

from tests.support.chat_server import Response
from tests.support.contexts import step_context
from wf_defs.spec.config import Config
from wf_defs.spec.shapes.fields import schema_of_fields
from wf_defs.spec.steps import StoreStep
from wf_defs.spec.templating.placeholder import Placeholder
from wf_defs.steps.base import Attempt, Services
from wf_defs.steps.data.store import StoreRunner, open_stores, save
from wf_resources.errors import ItemError
from wf_resources.secrets import Secrets

A, B = {"id": "a", "text": "bread"}, {"id": "b", "text": "kites"}
CONFIG = Config(
    stores={
        "notes": {"key": "id", "schema": schema_of_fields({"id": "string", "text": "string"})},
        "settings": {"singleton": True},
    }
)


@pytest.fixture
def start(tmp_path):
    numbers, opened = itertools.count(), []

    def start(preview=False, trial=False):
        secrets, warnings = Secrets(tmp_path), []
        secrets.add("a-secret-value")
        opened.append(stores := open_stores(tmp_path, CONFIG, secrets))
        services, observer = (
            Services(tmp_path, CONFIG, secrets, {}, None, stores),
            SimpleNamespace(warn=warnings.append),
        )
        context = step_context(services, observer=observer, run_id=f"run{next(numbers)}", preview=preview, trial=trial)

        async def step(given=None, **action):
            runner, scope = StoreRunner(StoreStep(id="s", store={"name": "notes", **action}), context), {"input": given}
            return await runner.run(runner.prepare(scope), Attempt(scope, str(next(numbers))))

        return SimpleNamespace(step=step, context=context, warnings=warnings)

    yield start
    for each in opened:
        each.close()


async def test_data_keys_and_the_query_default_to_the_input(start):
    step = start().step
    assert await step([B, A], op="create") == [A, B]
    assert await step({"text": "sails"}, op="upsert", key="c") == [{"id": "c", "text": "sails"}]
    assert await step("kite", op="search") == [B]
    assert await step(1, op="read", limit="{{ input }}") == [A]
    assert await step([A, "c", "gone"], op="delete") == [A, {"id": "c", "text": "sails"}]
    assert await step(op="read") == [B]


async def test_a_singletons_output_is_its_record(start):
    step = start().step
    assert await step(name="settings") is None
    assert await step({"a": 1}, name="settings", op="upsert") == {"a": 1}
    assert await step("unused", name="settings", op="delete") == {"a": 1}


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({"op": "delete"}, 'has no "id"'),
        ({"op": "delete", "where": "{{ input }}"}, "one or more fields"),
        ({"op": "delete", "key": "{{ none }}"}, "cannot be a key"),
        ({"op": "delete", "where": {"txet": None}}, 'Did you mean "text"'),
        ({"op": "upsert", "key": "a", "data": B}, "another"),
        ({"op": "read", "limit": "{{ 0 }}"}, "above zero"),
    ],
)
async def test_an_unclear_request_touches_nothing(start, action, message):
    step = start().step
    await step(A, op="create")
    with pytest.raises(ItemError, match=message):
        await step({}, **action)
    assert await step() == [A]


async def test_save_to_leaves_out_failed_items_and_secrets(start):
    run = start()
    await save(run.context, "notes", [None, {**B, "_error": "cut"}, {"id": "a", "text": "a-secret-value"}], "token")
    assert await run.step() == [{"id": "a", "text": "***"}]
    assert "2 of 3" in run.warnings[0]


@pytest.mark.parametrize("mode", ["preview", "trial"])
async def test_a_preview_or_trial_changes_only_a_copy(start, mode):
    await start().step(A, op="create")
    run = start(**{mode: True})
    await save(run.context, "notes", B, "token")
    await run.step({"text": "x"}, op="update", key="b")
    assert await run.step() == [A, {"id": "b", "text": "x"}]
    assert await start().step() == [A]
    assert bool(run.warnings) == (mode == "trial")


async def test_a_preview_fails_on_a_bad_record_only_if_it_cannot_be_simulated(start):
    run = start(preview=True)
    example = [{"id": "text", "text": "text"}]
    assert await run.step(Placeholder(), op="create") == example
    assert await run.step("text", op="search") == example
    assert not run.warnings
    assert await run.step({"id": "text"}, op="update") == example
    assert "no record with the key" in run.warnings[0]
    with pytest.raises(ItemError, match="required"):
        await run.step(op="create", data={"id": "a"})


def test_a_store_embeds_through_the_provider_that_it_names(wf, server):
    wf.configure(stores={"notes": {"embedding": {"provider": "main", "model": "vectors"}}})
    add, find = {"name": "notes", "op": "create", "data": [A, B]}, {"name": "notes", "query": "kites"}
    assert wf.run(json.dumps({"steps": [{"id": "add", "store": add}, {"id": "find", "store": find}]}))["output"] == [
        B,
        A,
    ]
    assert [(call.body["model"], len(call.body["input"])) for call in server.calls] == [("vectors", 2), ("vectors", 1)]


async def test_records_that_differ_do_not_replace_each_other(start):
    run, other = start(), {**A, "text": "buns"}
    with pytest.raises(ItemError, match='Two records that differ have the key "a"'):
        await run.step([A, B, other], op="upsert")
    assert await run.step([A, B, A], op="upsert") == [A, B]
    each = StoreRunner(StoreStep(id="s", for_each="input", store={"name": "notes", "op": "upsert"}), run.context)
    for item in (A, B, A):
        each.prepare({"item": item})
    with pytest.raises(ItemError, match='Two records that differ have the key "a"'):
        each.prepare({"item": other})


def test_a_record_that_is_too_long_to_embed_is_found_by_its_start(wf, server):
    too_long = Response("The maximum context length is 8192 tokens.", status=400)
    server.respond = lambda call: too_long if max(map(len, call.body["input"])) > 5000 else None
    wf.configure(stores={"long": {"key": "id", "embedding": {"provider": "main"}}})
    wf.write("rows.json", json.dumps([{"id": "a", "text": "lunch"}, {"id": "b", "text": "parking " + "語" * 16_000}]))
    result = wf.run("""
        steps:
          - {id: rows, read: rows.json}
          - {id: add, store: {name: long, op: upsert}}
          - {id: find, store: {name: long, query: parking}}
    """)
    assert [row["id"] for row in result["output"]] == ["b", "a"] and "only its start" in result["warnings"][0][
        "message"
    ]
