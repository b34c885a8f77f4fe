"""Tells what an error means, from its status and codes, in whichever shape the server sends it."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum

from wf_resources.values import Json, text_or_json

_LONGEST_MESSAGE = 400


class Kind(Enum):
    """The value says what to do about it."""

    KEY = "Check its api_key in wf.yaml, and that the key may use this model."
    QUOTA = "Add credit to the account or raise its quota, or name another provider as its fallback."
    CAP = "Its daily or spending limit is reached. Resume the run once that is lifted, or raise it at the provider."
    ACCOUNT = "Settle that in the provider's console, and then resume the run."
    NEEDS_RESPONSES = "This model takes tools only through Responses. Give the provider `api: responses` in wf.yaml."
    FORBIDDEN = "The provider forbids this prompt, and answers others."
    DECLINED = "The server says that another try would not help."
    MODEL = "Check its model and base_url in wf.yaml; for type openai, most base URLs end in /v1."
    ADDRESS = "Check its base_url in wf.yaml."
    SETTING = "Check the agent's params, temperature and max_tokens in wf.yaml."
    TOO_LONG = "Shorten the prompt (the chunks filter cuts long texts), lower max_tokens, or use a larger model."
    FILTERED = "The provider's content filter stops this prompt."
    NOT_JSON = "Simplify the step's shape, or raise the agent's max_tokens."
    REJECTED = "Check this prompt, and the agent's settings in wf.yaml."
    THROTTLED = "Set rpm or tpm, lower concurrency, or raise max_wait in wf.yaml."
    UNREACHABLE = "Check its base_url in wf.yaml, that the server is running, and any proxy settings."
    UNTRUSTED = "If you trust the server, set SSL_CERT_FILE to a file with its certificate, or its authority's."
    GARBLED = "Check its base_url in wf.yaml; most end in /v1."
    UNAVAILABLE = "Resume the run later, or raise max_wait in wf.yaml."
    CRASHED = "Look at the server's log or status page, and then resume the run."
    HUNG = "If the model is only slow, raise the provider's timeout in wf.yaml."


_CODES = {
    Kind.KEY: "invalid_api_key api_key_invalid authentication_error unauthenticated account_deactivated",
    Kind.QUOTA: "insufficient_quota billing_hard_limit_reached billing_not_active billing_error budget_exceeded "
    "insufficient_balance exceeded_current_quota_error",
    Kind.CAP: "enforced_spend_limit_reached",
    Kind.MODEL: "model_not_found invalid_model unknown_model model_decommissioned deploymentnotfound "
    "operationnotsupported",
    Kind.TOO_LONG: "context_length_exceeded string_above_max_length exceed_context_size_error request_too_large",
    Kind.FILTERED: "content_filter content_policy_violation invalid_prompt data_inspection_failed flagged_input",
    Kind.NOT_JSON: "json_validate_failed",  # Groq checks the model's reply itself, and withholds a bad one.
    Kind.SETTING: "unsupported_parameter unknown_parameter unsupported_value",
    Kind.THROTTLED: "rate_limit_exceeded rate_limit_error too_many_requests resource_exhausted",
    Kind.UNAVAILABLE: "overloaded_error engine_overloaded",
}
_STATUSES = {
    Kind.KEY: (401,),
    Kind.FORBIDDEN: (403,),
    Kind.QUOTA: (402,),
    Kind.MODEL: (404, 410),
    Kind.ADDRESS: (405, 407, 501, *range(300, 400)),
    Kind.TOO_LONG: (413,),
    Kind.THROTTLED: (429,),
    Kind.UNAVAILABLE: (408, 409, 425, 498, 499, *range(502, 600)),
}
# The last resort, for a 400 with no code of its own. Without it, each item would be sent only to fail alike.
_WORDINGS = {
    Kind.MODEL: r"^Model Not Exist$|^\S+ is not a valid model ID$",  # DeepSeek, OpenRouter
    Kind.TOO_LONG: r"context.(length|window|size)|too long|too many tokens|maximum number of tokens",  # vLLM, Gemini
    Kind.QUOTA: r"credit balance is too low",  # Anthropic
    Kind.CAP: r"reached your specified [\w ]*usage limits",  # Anthropic
    Kind.ACCOUNT: r"^(?=.*\b(your|this|the) (organi[sz]ation|account|workspace|api key)\b)"  # Anthropic
    r".*\b(disabled|suspended|deactivated|archived|banned|terminated|on hold|verified|billing|retention)\b"
    r"|\baccept\b.{0,60}\bterms\b|anthropic-workspace-id",
}
# Of a 403. OpenRouter has a limit for one prompt's tokens, guardrails, and a limit for each key.
_FORBIDDING = {
    Kind.TOO_LONG: r"context.(length|window|size)|too long|prompt tokens limit",
    Kind.FILTERED: r"guardrail|moderation|flagged|content.(filter|policy)|prompt injection",
    Kind.CAP: r"key limit exceeded|spend(ing)?.(cap|limit)",
}
# Of a 429, in its message or in Gemini's name for the quota.
_CAPPED = re.compile(r"per.?(day|month)|\b[RT]PD\b|daily|monthly|spend(ing)?.(cap|limit)", re.IGNORECASE)
_PASSING = (Kind.THROTTLED, Kind.UNAVAILABLE, Kind.CRASHED)
_TOKENS_ASKED = re.compile(r"\(TPM\): Limit (\d{1,12}), Requested (\d{1,12})")
_MARKUP = re.compile(r"<(style|script)\b.*?(?:</\1>|\Z)|<[^<>]*>", re.DOTALL | re.IGNORECASE)


@dataclass
class Fault(Exception):
    """A request that brought no completion. It never leaves this package."""

    kind: Kind
    summary: str
    """Short, and the same for faults of one sort: `HTTP 429 rate_limit_exceeded`."""
    message: str = ""
    param: str = ""
    retry_after: float | None = None

    def __str__(self) -> str:
        said = self.message[:_LONGEST_MESSAGE].rstrip(". ")
        return f"{self.summary}: {said}" if said else self.summary


def find_fault(status: int, headers: Mapping[str, str], body: Json) -> Fault | None:
    """`body` is the response's JSON, or its text if it has none."""
    error = _error_in(body)
    if 200 <= status < 300 and error is None:
        if isinstance(body, dict):
            return None
        return Fault(Kind.GARBLED, f"HTTP {status} that is no API response", _words(body))
    details = error if isinstance(error, dict) else {}
    codes = list(_codes(details))
    message = _words(details.get("message") or details.get("detail") or error or body)
    if status < 300:
        # The status was sent before the call failed; the true one is in the body.
        implied = 400 if "invalid_request_error" in codes else 500
        status = next((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), implied)
    elif status < 400:
        message = f"it redirects to {headers.get('location', '').partition('?')[0]}, where wf does not send the key"
    param = str(details.get("param") or "")
    kind = _kind(status, {code.lower() for code in codes}, param, message)
    retry_after = asked_wait(headers, details)
    if kind is Kind.THROTTLED and _CAPPED.search(" ".join([message, *_quotas(details)])):
        kind = Kind.CAP
    elif status == 402 and retry_after is not None:
        kind = Kind.THROTTLED  # OpenRouter holds credit back for the calls in flight, and frees it as they end.
    elif kind in _PASSING and headers.get("x-should-retry") == "false":
        kind = Kind.CAP if kind is Kind.THROTTLED else Kind.DECLINED
    elif kind is Kind.REJECTED and headers.get("x-should-retry") == "true":
        kind = Kind.UNAVAILABLE
    names = [code[:60] for code in codes if not code.isdigit()]
    summary = " ".join([f"HTTP {status}", *names[:1]])
    return Fault(kind, summary, message, param, retry_after)


def asked_wait(headers: Mapping[str, str], error: dict[str, Json]) -> float | None:
    """The seconds that the server asks us to wait."""
    asked = [(headers.get("retry-after-ms"), 0.001), (headers.get("retry-after"), 1)]
    asked += [(delay.removesuffix("s"), 1) for delay in _details(error, "retryDelay")]
    for number, unit in asked:
        with suppress(ValueError):
            if number and 0 <= (seconds := float(number) * unit) < math.inf:
                return seconds
    if (until := _moment(headers.get("retry-after"))) is None:
        return None
    # The server's clock may differ from ours.
    return max(until - (_moment(headers.get("date")) or time.time()), 0)


def _moment(date: str | None) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    with suppress(ValueError, OverflowError):
        if parts := parsedate_tz(date):
            return mktime_tz(parts)
    return None


def _error_in(body: Json) -> Json:
    match body:
        case {"choices": [{"error": error}, *_]} if error:
            return error
        case {"choices": [_, *_]} | {"data": [_, *_]}:
            return None
        case {"error": dict(error)} | [{"error": error}, *_] | {"errors": [error, *_]} if error:
            return error
        case {"detail": dict(error)}:
            return error
        case {"error": str(message)} if message:
            return {"message": message, **body}
        case {"message": str()} | {"detail": _} | {"object": "error"}:
            return body
    return None


def _codes(error: dict[str, Json]) -> Iterator[str]:
    for name in ("code", "type", "status", "status_code", "statusCode"):
        if isinstance(error.get(name), str | int):
            yield str(error[name])
    yield from _details(error, "reason")  # Gemini's wrong key is a 400 but for this.
    match error:
        case {"metadata": {"flagged_input": _}}:  # OpenRouter's moderation is a 403 but for this.
            yield "flagged_input"
        case {"details": {"error_code": str(code)}}:  # Anthropic's spend cap is a 429 but for this.
            yield code


def _quotas(error: dict[str, Json]) -> Iterator[str]:
    for part in error["details"] if isinstance(error.get("details"), list) else ():
        if isinstance(part, dict):
            yield from _details({"details": part.get("violations")}, "quotaId")


def _details(error: dict[str, Json], name: str) -> list[str]:
    """Gemini adds a list of these to an error, and sends no Retry-After."""
    parts = error["details"] if isinstance(error.get("details"), list) else []
    return [part[name] for part in parts if isinstance(part, dict) and isinstance(part.get(name), str)]


def _kind(status: int, codes: set[str], param: str, message: str) -> Kind:
    by_status = next((kind for kind, statuses in _STATUSES.items() if status in statuses), None)
    # No wait helps a request that is larger than a minute's tokens. Groq sends a 413, but OpenAI only the figures.
    if by_status is Kind.TOO_LONG or ((asked := _TOKENS_ASKED.search(message)) and int(asked[2]) > int(asked[1])):
        return Kind.TOO_LONG
    by_code = next((kind for kind, names in _CODES.items() if codes.intersection(names.split())), None)
    if by_status is Kind.FORBIDDEN and not by_code:
        return _worded(_FORBIDDING, message) or by_status
    if known := by_code or by_status:
        return known
    if status >= 500:
        return Kind.CRASHED
    if worded := _worded(_WORDINGS, message):
        return worded
    return Kind.SETTING if param and not param.startswith(("messages", "input", "prompt")) else Kind.REJECTED


def _worded(wordings: Mapping[Kind, str], message: str) -> Kind | None:
    return next((kind for kind, words in wordings.items() if re.search(words, message, re.IGNORECASE)), None)


def _words(said: Json) -> str:
    """One line of printable text."""
    text = text_or_json(said)
    if text.lstrip().startswith("<"):
        text = _MARKUP.sub(" ", text)
    return "".join(filter(str.isprintable, " ".join(text.split())))
