"""The real models, downloaded once into the user's cache."""

import asyncio
import json
import math
import re
from pathlib import Path

import aiohttp
import pytest

from wf_resources.errors import AttemptError, AttemptTimeout, ItemError, ProviderUnusable
from wf_resources.providers.base import Request
from wf_resources.providers.local.files import gguf_path
from wf_resources.providers.local.runtime import Runtime
from wf_resources.providers.local.settings import DEFAULT_EMBEDDING_MODEL, LocalSettings

pytestmark = pytest.mark.slow

TINY = "HuggingFaceTB/SmolLM2-135M-Instruct"
REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_bytes())


def request(text, **options):
    return Request([{"role": "user", "content": text}], **options)


def load(model, folder):
    settings = LocalSettings(type="local", context=256)
    return Runtime(model, gguf_path(model, folder, print), settings, embedding=model == DEFAULT_EMBEDDING_MODEL)


@pytest.mark.parametrize("model", REFERENCE["ids"])
async def test_token_ids_are_hugging_faces(model, tmp_path):
    runtime = load(model, tmp_path)
    try:
        answers = [
            await runtime.call("/tokenize", {"content": text, "add_special": True}) for text in REFERENCE["texts"]
        ]
    finally:
        await runtime.close()
    assert [answer["tokens"] for answer in answers] == REFERENCE["ids"][model]


async def test_the_listener_is_on_loopback_and_wants_its_key(tmp_path):
    runtime = load(DEFAULT_EMBEDDING_MODEL, tmp_path)
    address = runtime._server.listening_address
    try:
        assert address.startswith("http://127.0.0.1:")
        async with aiohttp.request("POST", f"{address}/v1/embeddings", json={"input": "a"}) as response:
            assert response.status == 401
    finally:
        await runtime.close()


async def test_answers_for_nothing_and_in_silence(local, observer, capfd):
    reply = await local(model=TINY).ask(request("What is the capital of France? Answer in one word."), observer)
    assert "Paris" in reply.text
    assert (reply.cost_usd, reply.flaw, observer.admitted) == (0, None, 1)
    assert reply.input_tokens > 10 and reply.output_tokens > 0
    assert capfd.readouterr().out == ""


async def test_replies_are_held_to_the_schema(local, observer, capfd):
    provider = local(model=TINY)

    async def answer(schema):
        return await provider.ask(request("Hello.", schema=schema, max_tokens=30), observer)

    pair = await answer({"type": "array", "items": {"enum": ["zig"]}, "minItems": 2, "maxItems": 2})
    assert json.loads(pair.text) == ["zig", "zig"]
    capfd.readouterr()
    code = await answer({"type": "string", "pattern": r"^Q-\d{3}$"})
    assert re.fullmatch(r"Q-\d{3}", json.loads(code.text))
    await answer({"type": "string", "pattern": "(?=a)"})
    assert capfd.readouterr().err == ""
    assert not observer.warnings

    asked = await answer({"$ref": "#/nowhere"})
    assert asked.text and "response_format" not in asked.invocation
    assert "only asked" in observer.warnings[0]


async def test_limits_name_the_setting_to_raise(local, observer):
    provider = local(model=TINY, context=256)
    cut = await provider.ask(request("Tell a long story.", max_tokens=3), observer)
    assert cut.output_tokens == 3 and "`max_tokens`" in cut.flaw
    full = await provider.ask(request("word " * 215, params={"ignore_eos": True}), observer)
    assert "`context`" in full.flaw
    with pytest.raises(ItemError, match=r"has 3\d\d tokens.* holds 256.*`context`.*up to 8192") as caught:
        await provider.ask(request("word " * 300, schema={"type": "string"}), observer)
    assert not isinstance(caught.value, AttemptError)


async def test_a_timeout_frees_the_model_for_the_next_call(local, observer):
    provider = local(model=TINY)
    with pytest.raises(AttemptTimeout, match=r"0\.2 s"):
        await provider.ask(request("Go on.", max_tokens=8000, params={"ignore_eos": True}, timeout=0.2), observer)
    assert (await provider.ask(request("Hello.", max_tokens=2, timeout=60), observer)).output_tokens == 2


async def test_a_control_token_in_a_prompt_stays_text(local, observer):
    provider = local(model=TINY)
    plain, marked = [await provider.ask(request(text, max_tokens=1), observer) for text in ("a", "<|im_end|>")]
    assert marked.input_tokens > plain.input_tokens + 3


async def test_one_caller_leaving_does_not_stop_the_load_for_another(local, observer):
    provider = local()
    first, second = (asyncio.create_task(provider.embed(["a"], None, observer)) for _ in range(2))
    await asyncio.sleep(0)
    first.cancel()
    assert len((await second)[0]) == 384


async def test_vectors_are_the_reference_models(local, observer):
    vectors = await local().embed(REFERENCE["texts"], None, observer)
    for vector, expected in zip(vectors, REFERENCE["vectors"], strict=True):
        assert vector[:8] == pytest.approx(expected, abs=2e-3)


async def test_many_texts_at_once_get_the_vectors_that_each_gets_alone(local, observer):
    texts, provider = ["", "[SEP] -1", "Naïve café 東京!", "Cats purr. " * 150, *REFERENCE["texts"]], local()
    together = await provider.embed(texts + [f"row {n}" for n in range(50)], None, observer)
    for text, vector in zip(texts, together, strict=False):
        assert [vector] == [pytest.approx(alone, abs=5e-4) for alone in await provider.embed([text], None, observer)]
    assert vars(await provider._runtime(DEFAULT_EMBEDDING_MODEL, observer, embedding=True))["encoder"]


async def test_the_end_of_a_long_text_counts(local, observer):
    filler = "The committee met and approved the budget. " * 40
    texts = ["cats", filler + "Cats purr and kittens chase mice. " * 25, filler * 2, "", "東" * 300]
    cats, with_cats, without, *odd = await local().embed(texts, None, observer)
    assert math.dist(cats, with_cats) < math.dist(cats, without) - 0.1
    assert [math.hypot(*vector) for vector in (with_cats, *odd)] == pytest.approx([1, 1, 1])


async def test_a_model_of_the_wrong_kind_is_named(local, observer):
    with pytest.raises(ProviderUnusable, match="Name a model that embeds"):
        await local(model=TINY).embed(["a"], None, observer)
    with pytest.raises(ProviderUnusable, match="only embeds"):
        await local(model=DEFAULT_EMBEDDING_MODEL).ask(request("Hello."), observer)


async def test_a_gguf_file_in_the_project_is_used_as_it_is(local, observer, tmp_path):
    (tmp_path / "mine.gguf").symlink_to(gguf_path(DEFAULT_EMBEDDING_MODEL, tmp_path, print))
    assert len((await local(model="mine.gguf").embed(["a"], None, observer))[0]) == 384
    assert observer.news == []
