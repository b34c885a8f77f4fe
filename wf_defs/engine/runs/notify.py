"""Tells the webhooks under `notify` how a run has ended. Each is a hook, and is also told of runs that never began."""

import contextlib
import html
import logging
import time
from collections.abc import Iterator

from wf_defs.spec.config import Config, Notify
from wf_defs.spec.project import Project
from wf_resources.errors import StepError, WfError
from wf_resources.secrets import Secrets
from wf_resources.values import Json

_TIMEOUT_S = 5
_PAUSES_S = (0, 1, 2)
_LONGEST_DETAIL = 2000
_ENDINGS = {"waiting": "waits for an answer", "timed_out": "timed out"}


class Webhook:
    """One entry of `notify`. Raises StepError, whose message never holds the URL."""

    def __init__(self, settings: Notify, secrets: Secrets) -> None:
        self._settings, self._secrets = settings, secrets

    def __call__(self, event: Json) -> None:
        if event["event"] != "pipeline:complete":
            return
        # A variable that is missing should show before the day of the first failure.
        url, status = self._secrets.expand(self._settings.url).strip(), event["status"]
        occasions = {"failed" if status == "timed_out" else status, event.get("failed_items") and "failed_items"}
        # Nobody needs to act while a run waits for a batch.
        if occasions.intersection(self._settings.on) and (status != "waiting" or event.get("question")):
            told = {name: event.get(name) for name in ("status", "pipeline", "run_id", "partition", "error")}
            self._post(url, {"text": _text(event), **told})

    def _post(self, url: str, message: Json) -> None:
        import httpx2

        from wf_resources.outbound import find_proxy, trusted

        for pause in _PAUSES_S:
            time.sleep(pause)
            try:
                proxy = find_proxy(url, self._secrets.environment)
                # Not through a client, which logs the URL.
                with httpx2.HTTPTransport(proxy=proxy, verify=trusted(self._secrets)) as transport:
                    timeouts = {"timeout": httpx2.Timeout(_TIMEOUT_S).as_dict()}
                    answer = transport.handle_request(httpx2.Request("POST", url, json=message, extensions=timeouts))
            except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, ValueError):
                raise StepError("its `url`, or the proxy's, is no HTTP address.") from None
            except (httpx2.HTTPError, OSError) as error:
                fault = f"it could not be reached ({type(error).__name__})."
                continue
            if answer.is_success:
                return
            fault = f"it answered HTTP {answer.status_code}."
            if answer.status_code < 500 and answer.status_code != 429:
                break
        raise StepError(fault)


def webhooks(config: Config, secrets: Secrets) -> dict[str, Webhook]:
    """By what a warning calls them."""
    return {f"Webhook {number} of `notify`": Webhook(each, secrets) for number, each in enumerate(config.notify, 1)}


def tell_of_failure(project: Project, pipeline: str, error: str, **known: str | None) -> None:
    """For a run that cannot tell of it: one that was refused, or whose process died. `known` adds to the event."""
    if not project.config.notify:
        return
    secrets = project.secrets()
    event = {"event": "pipeline:complete", "status": "failed", "pipeline": pipeline, "error": error, **known}
    for name, webhook in webhooks(project.config, secrets).items():
        try:
            webhook(secrets.mask(event))
        except StepError as fault:
            logging.getLogger("wf").warning("%s failed: %s", name, fault)


@contextlib.contextmanager
def telling_of_refusal(project: Project, pipeline: str, *, unless: bool = False, **known: str | None) -> Iterator[None]:
    try:
        yield
    except WfError as error:
        if not unless:
            tell_of_failure(project, pipeline, str(error), **known)
        raise


def _text(event: Json) -> str:
    status, run, failed = event["status"], (event.get("run_id") or "")[:8], event.get("failed_items")
    subject = f"{event['pipeline']} ({event['partition']})" if event.get("partition") else event["pipeline"]
    ending = _ENDINGS.get(status, status) if run else "did not start"
    items = f", with {failed:,} failed item{'s' * (failed > 1)}" if failed else ""
    detail = event.get("question") or event.get("error") or ""
    lines = [
        f"Pipeline {subject} {ending}{items}.",
        detail[:_LONGEST_DETAIL] + "…" * (len(detail) > _LONGEST_DETAIL),
        run and f"`wf {'approve' if status == 'waiting' else 'show'} {run}`",
    ]
    # With these three escaped, Slack finds no mention or disguised link in a row's or a model's text.
    return html.escape("\n".join(filter(None, lines)), quote=False)
