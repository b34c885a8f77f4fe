import asyncio
import ssl
import subprocess

import pytest

from tests.support.asking import Asker, Watcher
from tests.support.chat_server import ChatServer, Response, vector
from tests.support.needs import program
from wf_resources import outbound
from wf_resources.errors import AttemptTimeout, BadReply, ItemError, ProviderUnusable
from wf_resources.providers.base import Request
from wf_resources.providers.hosted.provider import OpenAIProvider
from wf_resources.providers.hosted.settings import OpenAISettings
from wf_resources.secrets import Secrets

SHAPE = {"type": "object", "properties": {"say": {"type": "string"}}, "required": ["say"]}
HI = [{"role": "user", "content": "hi"}]


def completion(content, **rest):
    return Response(body={"choices": [{"message": {"content": content}}], **rest})


@pytest.mark.slow
async def test_requests_and_replies_agree_with_the_sdk(server, ask):
    from openai import AsyncOpenAI

    ours = await ask(temperature=0, max_tokens=9, params={"seed": 1})
    async with AsyncOpenAI(base_url=server.url, api_key=server.key) as sdk:
        theirs = await sdk.chat.completions.create(model="test", messages=HI, temperature=0, max_tokens=9, seed=1)
    assert len({(call.target, call.headers["Authorization"]) for call in server.calls}) == 1
    assert server.calls[0].body == server.calls[1].body
    assert (ours.text, ours.output_tokens) == (theirs.choices[0].message.content, theirs.usage.completion_tokens)


async def test_the_identity_holds_no_secret(server, tmp_path):
    url = f"{server.url}/?api-version=1&key=hush-hush-hush"
    settings = OpenAISettings(type="openai", base_url=url, api_key=server.key)
    provider = OpenAIProvider("main", settings, Secrets(tmp_path), tmp_path)
    await provider.ask(Request(HI), Watcher())
    await provider.close()
    assert provider.identity("big") == ["openai", f"{server.url}?api-version=1", "big"]
    assert server.calls[0].target == "/v1/chat/completions?api-version=1&key=hush-hush-hush"
    assert server.calls[0].headers["api-key"] == server.key


def test_headers_that_look_like_credentials_are_secret():
    headers = {"X-Author": "a", "X-Auth-Token": "${T}", "X-Team": "b"}
    assert OpenAISettings(type="openai", api_key="${K}", headers=headers).secret_texts() == ["${K}", "${T}"]


async def test_another_server_does_not_get_the_key_for_openai(server, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-meant-for-another")
    server.key = ask.settings["api_key"] = None
    await ask()
    assert "Authorization" not in server.calls[0].headers


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"api_key": "${WF_TEST_UNSET}"}, "WF_TEST_UNSET is not set"),
        ({"api_key": "sk-one\ntwo"}, "api_key holds a line break"),
        ({"headers": {"X-Team": "a\r\nX-Other: b"}}, "X-Team"),
        ({"base_url": "localhost:1/v1"}, "is no URL"),
    ],
)
async def test_bad_settings_are_named_and_nothing_is_sent(server, ask, settings, said):
    ask.settings |= settings
    with pytest.raises(ProviderUnusable, match=said):
        await ask()
    assert not server.calls


async def test_a_wrong_key_is_not_quoted(ask):
    ask.settings["api_key"] = "sk-wrong-0123456789"
    with pytest.raises(ProviderUnusable, match=r"invalid_api_key: The key \*\*\* is .* api_key"):
        await ask()


async def test_a_redirect_is_followed_only_within_the_server(server, ask):
    with ChatServer() as other:
        moves = {1: "/v2/chat/completions", 3: f"{other.url}/chat/completions"}
        server.respond = lambda call: (
            Response(status=307, headers={"Location": moves[call.number]}) if call.number in moves else None
        )
        assert (await ask()).text == "echo: hi"
        with pytest.raises(ProviderUnusable, match="redirects"):
            await ask()
    assert not other.calls


async def test_a_certificate_of_ones_own_is_trusted_only_once_it_is_named(tmp_path, monkeypatch):
    program("openssl", "apt-get install openssl")
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", "key", "-out", "own.pem"], cwd=tmp_path, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "own.pem", tmp_path / "key")
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    with ChatServer(tls=tls) as server:
        wary, trusting = Asker(server, tmp_path), Asker(server, tmp_path)
        with pytest.raises(ProviderUnusable, match=r"self.signed certificate.*SSL_CERT_FILE"):
            await wary()
        (tmp_path / ".env").write_text("SSL_CERT_FILE=own.pem")
        assert (await trusting()).text == "echo: hi"
        await asyncio.gather(wary.client.close(), trusting.client.close())
    assert len(server.calls) == 1


async def test_a_proxy_carries_the_call(server, ask, monkeypatch):
    monkeypatch.setattr(outbound, "THIS_MACHINE", ())
    with ChatServer() as proxy:
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", "")
        await ask()
    assert (len(proxy.calls), len(server.calls)) == (1, 0)


@pytest.mark.parametrize(("host", "proxy"), [("a.test", "http://p"), ("in.corp.test", None), ("localhost", None)])
def test_some_hosts_bypass_the_proxy(host, proxy):
    assert outbound.find_proxy(f"https://{host}", {"HTTPS_PROXY": "p", "NO_PROXY": ".corp.test"}) == proxy


@pytest.mark.parametrize(
    ("response", "text"),
    [
        (completion([{"type": "thinking", "text": "hm"}, {"type": "text", "text": "ok"}]), "ok"),
        (completion("a\0b\ud83d", usage=None), "a\0b\ufffd"),
        (completion("ok", usage={"prompt_tokens": "x", "completion_tokens": -1}), "ok"),
        (Response(body=b'\xef\xbb\xbf{"choices": [{"message": {"content": "\xff"}}]}'), "\ufffd"),
    ],
)
async def test_an_odd_reply_is_read_and_its_usage_estimated(server, ask, response, text):
    server.respond = lambda call: response
    reply = await ask()
    assert (reply.text, reply.flaw, reply.input_tokens) == (text, None, 1) and reply.output_tokens > 0


@pytest.mark.parametrize(
    ("response", "flaw"),
    [
        (Response("half", finish_reason="length"), "max_tokens"),
        (Response(" "), "empty"),
        (Response(refusal="No."), "refused: No."),
        (Response(finish_reason="content_filter"), "filter"),
        (Response(body={"choices": []}), "no message"),
        (Response(body={"choices": [{"index": 0}]}), "no message"),
    ],
)
async def test_a_reply_that_is_no_answer_has_a_flaw(server, ask, response, flaw):
    server.respond = lambda call: response
    assert flaw in (await ask()).flaw


@pytest.mark.parametrize(
    ("counted", "is_cut"), [(11_000, False), (8000, False), (8192, True), (8191, True), (5000, True), (9, False)]
)
async def test_the_answer_to_a_cut_prompt_is_none(server, ask, counted, is_cut):
    server.respond = lambda call: completion("ok", usage={"prompt_tokens": counted})
    reply = await ask("many words " * 4000)
    assert ("has cut it" in (reply.flaw or ""), reply.is_hopeless) == (is_cut, is_cut)


async def test_vectors_come_in_order_over_several_requests(server, ask):
    texts = [f"text {n}" for n in range(200)]
    assert await ask.connect().embed(texts, "e", ask) == [vector(text) for text in texts]
    assert len(server.calls) == 3


@pytest.mark.parametrize(
    ("fault", "least"),
    [
        (Response(status=429, headers={"Retry-After": "7"}), 7),
        (Response(status=429, headers={"Retry-After": "99", "retry-after-ms": "3000"}), 3),
        (
            Response(
                status=503,
                headers={"Date": "Mon, 01 Jan 2024 00:00:00 GMT", "Retry-After": "Mon, 01 Jan 2024 00:00:30 GMT"},
            ),
            30,
        ),
        (Response(status=429, body=[{"error": {"code": 429, "details": [{"links": []}, {"retryDelay": "17s"}]}}]), 17),
        (Response(status=429, headers={"Retry-After": "nan"}), 0.125),
        (Response("On tokens per min (TPM): Limit 900, Used 800, Requested 200.", status=429), 0.125),
        (Response("On tokens per min (TPM): Limit 900, Requested 200.", status=429), 0.125),
        (Response(status=502, body=b"<html>Bad Gateway</html>"), 0.125),
        (Response(body={"choices": None, "error": {"code": 429}}), 0.125),
        (Response(status=500, body={"error": "oops"}), 0.125),
        (Response(drop=True), 0.125),
        (Response("Retry once your calls in flight settle.", status=402, headers={"Retry-After": "5"}), 5),
        (Response(status=529, body={"type": "error", "error": {"type": "overloaded_error"}}), 0.125),
    ],
)
async def test_a_passing_fault_is_waited_out(server, ask, fault, least):
    server.respond = lambda call: fault if call.number == 1 else "fine"
    assert (await ask()).text == "fine"
    assert least <= ask.clock.time <= least * 1.1 + 0.25
    assert (ask.admitted, len(ask.waits), ask.resends) == (1, 1, 1)


async def test_at_its_narrowest_a_refusal_with_no_retry_after_still_holds_calls_back(server, ask):
    server.respond = lambda call: Response(status=429) if call.number == 1 else "fine"
    ask.settings["concurrency"] = 1
    await ask()
    assert ask.clock.time == pytest.approx(1)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (Response(status=404, code="model_not_found"), "model_not_found"),
        (Response(status=400, code="OperationNotSupported"), "Check its model"),
        (Response("Model Not Exist", status=400, code="invalid_request_error"), "Check its model"),
        (Response("maker/typo is not a valid model ID", status=400, code=400), "Check its model"),
        (Response(status=429, code="insufficient_quota"), "insufficient_quota"),
        (Response("Insufficient Balance", status=402, code="invalid_request_error"), "Add credit"),
        (Response(status=400, body=[{"error": {"details": [{"reason": "API_KEY_INVALID"}]}}]), "api_key"),
        (Response(status=403, body=b"<style>p {}</style><p>Go away</p>"), "403: Go away."),
        (Response(status=429, headers={"Retry-After": "86400"}), "86400 s"),
        (Response("Your credit balance is too low to access the API.", 400, "invalid_request_error"), "Add credit"),
        (Response("Rate limit reached on tokens per day (TPD)", 429, "rate_limit_exceeded"), "daily or spending"),
        (Response(status=429, body={"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}), "daily"),
        (
            Response(status=429, body=[{"error": {"details": [{"violations": [{"quotaId": "RequestsPerDay"}]}]}}]),
            "daily",
        ),
        (Response("Key limit exceeded (monthly limit)", status=403), "daily or spending"),
    ],
)
async def test_a_hopeless_fault_fails_waiting_and_later_calls_unsent(server, ask, fault, said):
    server.respond = lambda call: fault
    ask.settings["concurrency"] = 4
    errors = [*await ask.many(50), *await ask.many(1)]
    assert all(isinstance(error, ProviderUnusable) and said in str(error) for error in errors)
    assert len(server.calls) == ask.admitted == 4


async def test_a_key_that_is_forbidden_from_some_moment_on_stops_the_step(server, ask):
    server.respond = lambda call: Response(status=403) if call.number > 1 else None
    ask.settings["concurrency"] = 1
    assert isinstance((await ask.many(100))[-1], ProviderUnusable) and len(server.calls) == 17


async def test_with_a_fallback_one_long_retry_after_gives_up_one_call(server, ask):
    server.respond = lambda call: Response(status=429, headers={"Retry-After": "60"}) if call.number == 1 else None
    ask.settings |= {"fallback": "spare", "concurrency": 2}
    assert [isinstance(each, ProviderUnusable) for each in await ask.many(20)].count(True) == 1


async def test_with_a_fallback_a_throttled_model_rests_and_comes_back(server, ask):
    server.respond = lambda call: Response(status=429, headers={"Retry-After": "60"}) if ask.clock.time < 60 else "back"
    ask.settings |= {"fallback": "spare", "concurrency": 1}
    assert {type(each) for each in await ask.many(20)} == {ProviderUnusable} and len(server.calls) == 3
    ask.clock.time += 61
    assert (await ask()).text == "back"


async def test_a_server_that_ignores_the_schema_is_told_it_in_the_prompt(server, ask):
    server.respond = lambda call: {"say": "ok"} if '"say"' in call.text else "Sure."
    assert [(await ask(schema=SHAPE)).text == "Sure." for _ in range(5)] == [True] * 3 + [False] * 2
    assert server.calls[-1].schema and "does not keep to the schema" in ask.warnings.pop()


async def test_an_unknown_model_leaves_the_others_usable(server, ask):
    server.respond = lambda call: Response(status=404) if call.body["model"] == "typo" else "fine"
    with pytest.raises(ProviderUnusable, match="typo"):
        await ask(model="typo")
    assert (await ask()).text == "fine"


@pytest.mark.parametrize("fault", [Response(status=500), Response(status=503), Response(drop=True)])
async def test_a_prompt_that_always_breaks_the_server_fails_alone(server, ask, fault):
    server.respond = lambda call: fault if call.text == "row 0" else None
    ask.settings["concurrency"] = 1
    failed, *others = await ask.many(5)
    assert type(failed) is ItemError and ask.clock.time < 40
    assert [reply.text for reply in others] == [f"echo: row {n}" for n in range(1, 5)]


@pytest.mark.parametrize("status", [500, 503])
async def test_a_lone_call_outlasts_a_short_outage(server, ask, status):
    server.respond = lambda call: Response(status=status) if ask.clock.time < 50 else "fine"
    assert (await ask()).text == "fine"


async def test_a_lone_prompt_that_breaks_the_server_leaves_it_usable(server, ask):
    server.respond = lambda call: Response(status=500) if call.text == "bad" else "fine"
    with pytest.raises(ItemError, match="on this prompt"):
        await ask("bad")
    assert ask.clock.time <= 60 and (await ask()).text == "fine"


@pytest.mark.parametrize("status", [429, 500, 503])
async def test_waiting_for_a_server_that_serves_nobody_ends(server, ask, status):
    server.respond = lambda call: Response(status=status)
    assert {type(error) for error in await ask.many(4)} == {ProviderUnusable}
    assert 120 <= ask.clock.time < 160


async def test_a_server_that_was_never_reached_is_not_waited_for(ask):
    with ChatServer() as gone:
        ask.settings["base_url"] = gone.url
    with pytest.raises(ProviderUnusable, match=r"no connection.*base_url"):
        await ask()
    assert not ask.waits


async def test_a_server_that_restarts_is_waited_for(ask):
    ask.settings["max_wait"] = "1000d"
    with ChatServer() as before:
        ask.settings["base_url"] = before.url
        await ask()
    call = asyncio.create_task(ask())
    while len(ask.waits) < 12 and not call.done():
        await asyncio.sleep(0)
    with ChatServer(port=before.port):
        assert (await call).text == "echo: hi"


async def test_a_server_that_hangs_is_asked_again_or_times_the_attempt_out(server, ask):
    server.respond = lambda call: Response("late", delay=60) if call.text == "slow" or not ask.waits else "fine"
    ask.settings["timeout"] = 0.3
    assert (await ask()).text == "fine"
    with pytest.raises(AttemptTimeout):
        await ask("slow", timeout=0.05)


@pytest.mark.parametrize("refusal", ["This response_format is unavailable", "Bad request"])
async def test_a_refused_format_is_replaced_and_remembered_for_that_schema_alone(server, ask, refusal):
    server.respond = lambda call: Response(refusal, status=400) if "response_format" in call.body else {"say": "ok"}
    await ask(schema=SHAPE)
    await ask(schema={**SHAPE})
    assert '"say"' in server.calls[-1].text and ask.admitted == 2 and "refuses the step's shape" in ask.warnings.pop()
    server.respond = lambda call: None
    await ask(schema={**SHAPE, "title": "Another"})
    forms = [call.body.get("response_format", {}).get("type") for call in server.calls]
    assert forms == ["json_schema", "json_object", None, None, "json_schema"]


async def test_a_reasoning_model_gets_what_it_takes(server, ask):
    def respond(call):
        refused = [name for name in ("max_tokens", "temperature") if name in call.body]
        return Response(status=400, code="unsupported_parameter", param=refused[0]) if refused else None

    server.respond = respond
    assert all(reply.text for reply in await ask.many(4, max_tokens=5, temperature=0))
    sent = len(server.calls)
    await ask(max_tokens=5, temperature=0)
    assert [call.body for call in server.calls[sent:]] == [
        {"model": "test", "messages": HI, "max_completion_tokens": 5}
    ]
    assert "temperature" in ask.warnings.pop()


async def test_a_reply_that_the_server_withholds_as_bad_json_is_a_bad_reply(server, ask):
    server.respond = lambda call: Response("It does not match the schema.", status=400, code="json_validate_failed")
    with pytest.raises(BadReply):
        await ask(schema=SHAPE)
    assert len(server.calls) == 1


async def test_an_unknown_parameter_stops_the_step(server, ask):
    server.respond = lambda call: Response(status=400, param="sead")
    with pytest.raises(ProviderUnusable, match="params"):
        await ask(params={"sead": 1})


@pytest.mark.parametrize(
    "fault",
    [
        Response(status=400, code="context_length_exceeded"),
        Response("max_tokens is too large for the maximum context length", status=400),
        Response("Model Not Exist", status=400, code="content_filter"),
        Response(status=413, code="rate_limit_exceeded"),
        Response("On tokens per min (TPM): Limit 900, Requested 901.", status=429, code="rate_limit_exceeded"),
        Response("Bad request", status=400),
        Response("Prompt tokens limit exceeded: 9000 > 8000", status=403),
        Response("Blocked by a guardrail", status=403),
        Response("Not for you", status=403),
        Response(status=500, headers={"x-should-retry": "false"}),
    ],
)
async def test_the_error_of_one_item_costs_one_request_and_teaches_nothing(server, ask, fault):
    server.respond = lambda call: fault if call.text.startswith("row 0") else None
    failed, *_ = await ask.many(4, schema=SHAPE, max_tokens=5)
    assert type(failed) is ItemError and len(server.calls) == 4
    await ask(schema=SHAPE, max_tokens=5)
    assert server.calls[-1].schema and "max_tokens" in server.calls[-1].body
