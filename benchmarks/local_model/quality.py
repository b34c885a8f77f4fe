"""Scores local models on cases.csv, a small model-labelled set.

python benchmarks/local_model/quality.py [MODEL...]
"""

import asyncio
import csv
import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

from wf_resources.providers.base import Request
from wf_resources.providers.local.provider import LocalProvider
from wf_resources.providers.local.settings import DEFAULT_CHAT_MODEL
from wf_resources.secrets import Secrets

HERE = Path(__file__).parent
TASKS = {
    "sentiment": ("Give the sentiment of this review.", {"sentiment": {"enum": ["positive", "negative"]}}),
    "extraction": (
        "Give the product that is ordered, the quantity, and the city that it goes to.",
        {"product": {"type": "string"}, "quantity": {"type": "integer"}, "city": {"type": "string"}},
    ),
    "triage": ("Which team should take this ticket?", {"team": {"enum": ["billing", "bug", "other"]}}),
}
OBSERVER = SimpleNamespace(admit=lambda: None, waiting=lambda news, _: print(news, file=sys.stderr), warn=print)


def request(case):
    question, fields = TASKS[case["task"]]
    schema = {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}
    return Request([{"role": "user", "content": f"{question}\n\n{case['text']}"}], schema=schema, max_tokens=100)


def plain(values):
    """Letter case and a plural's s do not count."""
    return [str(value).lower().removesuffix("s") for value in values]


async def score(model, cases):
    provider = LocalProvider("local", LocalProvider.Settings(type="local", model=model), Secrets(HERE), Path.cwd())
    try:
        await provider.ask(request(cases[0]), OBSERVER)  # Loads the model, outside the timing.
        for task in TASKS:
            chosen = [case for case in cases if case["task"] == task]
            right, start = 0, time.process_time()
            for case in chosen:
                reply = await provider.ask(request(case), OBSERVER)
                if not reply.flaw and plain(json.loads(reply.text).values()) == plain(case["answer"].split("|")):
                    right += 1
                else:
                    print(f"  wrong: {case['text']} -> {' '.join(reply.text.split())}")
            seconds = (time.process_time() - start) / len(chosen)
            print(f"{model}, {task}: {right} of {len(chosen)} right, {seconds:.1f} CPU s a row")
    finally:
        await provider.close()


if __name__ == "__main__":
    with (HERE / "cases.csv").open(encoding="utf-8") as file:
        all_cases = list(csv.DictReader(file))
    for name in sys.argv[1:] or [DEFAULT_CHAT_MODEL]:
        asyncio.run(score(name, all_cases))
