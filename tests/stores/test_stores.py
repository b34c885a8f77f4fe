import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.chat_server import vector
from wf_defs.spec.shapes import Shape
from wf_resources.errors import ItemError, StepError
from wf_resources.providers.embedder import Embedder
from wf_resources.stores import Change, Definition, Receipt, Selection, Stores

SHAPE = Shape({"properties": {"text": {"type": "string"}}})
A, B = {"id": "a", "text": "bakes bread"}, {"id": "b", "text": "flies kites"}


class Embeddings:
    """Knows one thing that words do not: a loaf is bread."""

    def __init__(self):
        self.texts = []

    def identity(self, model):
        return model

    async def embed(self, texts, model, observer):
        self.texts += texts
        return [vector(text.replace("loaf", "bread")) for text in texts]


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def connect(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param == "postgresql" else None
    opened = []

    def connect(key="id"):
        keys = {"notes": key, "other": "id", "settings": None}
        definitions = {name: Definition(name, field, SHAPE.conform) for name, field in keys.items()}
        opened.append(Stores(tmp_path, definitions, lambda: url))
        return opened[-1]

    yield connect
    for each in opened:
        each.close()


@pytest.fixture
def stores(connect):
    made = connect()
    made.write("notes", Change("create", [B, A]))
    return made


async def search(stores, query, embedder=None, limit=10, **where):
    return [
        record["id"]
        for record in await stores.search("notes", query, Selection(where=where), limit, embedder, object())
    ]


def test_reading_makes_no_file(connect, tmp_path):
    assert (connect().data("notes"), connect().data("settings"), connect().count("notes")) == ([], None, 0)
    assert not (tmp_path / ".wf").exists()


def test_records_come_back_as_they_were_in_the_order_of_their_keys(stores):
    odd = {"id": "O'; --%", "z": [1.5, None, 10**30], "text": "\0 é 😀"}
    stores.write("notes", Change("upsert", [{"id": 10}, odd, {"id": 9}, {"id": "b"}]))
    assert stores.data("notes") == [{"id": 9}, {"id": 10}, odd, A, {"id": "b"}]
    assert stores.read("notes", Selection(["10", "gone"])) == [{"id": 10}]
    assert stores.data("other") == []


def test_a_write_that_fails_changes_nothing(stores):
    new = {"id": "c"}
    for change, message in [
        (Change("create", [new, A]), '"a" already exists'),
        (Change("create", [new, new]), "given twice"),
        (Change("upsert", [new, {"id": "d", "text": 5}]), 'text: 5 is not of type "string"'),
        (Change("upsert", [new, {"text": "x"}]), 'has no "id"'),
        (Change("upsert", [new, {"id": None}]), "cannot be a key"),
        (Change("upsert", [new, "text"]), "is a mapping"),
        (Change("update", [{"id": "a", "text": "x"}, new]), 'no record with the key "c"'),
        (Change("update", [{"text": 5}], Selection(["a"])), "not of type"),
        (Change("update", [new], Selection(["a"])), "cannot change the key"),
    ]:
        with pytest.raises(ItemError, match=message):
            stores.write("notes", change)
        assert stores.data("notes") == [A, B]


def test_where_selects_what_is_read_updated_and_deleted(stores):
    stores.write("notes", Change("update", [{"tags": ["x", "y"], "by": {"n": 7}}], Selection(["a"])))
    stores.write("notes", Change("update", [{"by": {"done": True}}], Selection(where={"tags": "y"})))
    merged = {**A, "tags": ["x", "y"], "by": {"n": 7, "done": True}}
    assert stores.read("notes", Selection(where={"by.n": "7", "id": ["a", "b"]})) == [merged]
    assert stores.read("notes", Selection(where={"by.done": 1})) == []
    assert stores.write("notes", Change("delete", [], Selection(where={"by": None}))) == [B]
    assert stores.data("notes") == [merged]


def test_a_singleton_holds_one_record(stores):
    stores.write("settings", Change("update", [{"a": 1}]))
    stores.write("settings", Change("update", [{"b": 2}]))
    assert stores.data("settings") == {"a": 1, "b": 2}
    with pytest.raises(ItemError, match="already exists"):
        stores.write("settings", Change("create", [{}]))
    stores.write("settings", Change("delete", []))
    assert stores.data("settings") is None


def test_a_write_with_the_same_receipt_happens_once(stores, connect):
    create = Change("create", [{"id": "c"}])
    stores.write("notes", create, Receipt("run", "step"))
    stores.write("notes", Change("delete", [], Selection(["c"])))
    assert connect().write("notes", create, Receipt("run", "step")) == [{"id": "c"}]
    assert stores.count("notes") == 2
    stores.write("notes", create, Receipt("another run", "step"))
    assert stores.count("notes") == 3


def test_only_a_forgotten_runs_receipts_are_dropped(stores):
    for run in ("old", "new"):
        stores.write("notes", Change("upsert", [A]), Receipt(run, "step"))
    stores.forget(["old"])
    assert [stores.write("notes", Change("upsert", [B]), Receipt(run, "step")) for run in ("old", "new")] == [[B], [A]]


def test_concurrent_writers_lose_no_update(connect):
    def write(number):
        connect().write("settings", Change("update", [{str(number): number}]))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(16)))
    assert connect().data("settings") == {str(number): number for number in range(16)}


async def test_a_rehearsal_sees_its_own_writes_and_leaves_the_store_alone(stores, connect):
    trial, resumed = connect(), connect()
    trial.rehearse("run")
    trial.write("notes", Change("delete", [], Selection(["a"])))
    resumed.rehearse("run")
    assert (resumed.data("notes"), await search(resumed, "bread kite")) == ([B], ["b"])
    assert stores.data("notes") == [A, B]


def test_a_changed_key_field_is_refused_until_the_store_is_converted(stores, connect):
    changed = connect(key="text")
    with pytest.raises(StepError, match="--replace"):
        changed.write("notes", Change("upsert", [A]))
    changed.write("notes", Change("replace", changed.data("notes")))
    assert changed.read("notes", Selection(["flies kites"])) == [B]
    assert changed.count("notes") == 2


async def test_search_takes_plain_words(stores):
    texts = {"c": "Café crème at night", "d": "東京都の天気", "e": "what is the kite shop", "f": "kite kite kite shop"}
    stores.write("notes", Change("create", [{"id": key, "text": text} for key, text in texts.items()]))
    stores.write("other", Change("create", [{"id": "x", "text": "bread"}]))
    for query, expected in {
        "what is the one who is baking?": ["a"],
        'bread" NOT (text:* & !x) -- \0': ["a"],
        "CAFE": ["c"],
        "東京": ["d"],
        "what is": ["e"],
        "?! ": [],
        "text": [],
    }.items():
        assert await search(stores, query) == expected, query
    assert await search(stores, "kites", limit=1) == ["f"]
    assert await search(stores, "kite night", limit=1) == ["c"]
    assert await search(stores, "kites", limit=1, id="e") == ["e"]
    stores.write("notes", Change("upsert", [{"id": "a", "text": "sails"}]))
    assert (await search(stores, "bread"), await search(stores, "sailing")) == ([], ["a"])


async def test_meaning_counts_and_only_what_changed_is_embedded_again(stores, connect):
    model = Embeddings()
    first, small = connect(), Embedder(model, "small")
    assert await asyncio.gather(search(first, "loaf", small), search(first, "kites", small)) == [["a", "b"], ["b", "a"]]
    assert len(model.texts) == 4

    model.texts.clear()
    stores.write("notes", Change("upsert", [A, {"id": "b", "text": "sails"}]))
    await search(first, "loaf", small)
    await search(connect(), "loaf", small)
    assert model.texts == ["id: b\ntext: sails", "loaf", "loaf"]

    model.texts.clear()
    await search(connect(), "loaf", Embedder(model, "large"))
    assert len(model.texts) == 3


def test_an_update_keeps_the_type_of_the_key(stores):
    stores.write("other", Change("create", [{"id": 7}]))
    assert stores.write("other", Change("update", [{"id": "7", "text": "x"}])) == [{"id": 7, "text": "x"}]
