"""Asks the test server through a hosted provider's client, on a clock that does not wait."""

import asyncio

from wf_resources.providers import PROVIDERS
from wf_resources.providers.base import Request
from wf_resources.providers.hosted.client import Client
from wf_resources.providers.limits import Clock
from wf_resources.secrets import Secrets


class QuickClock(Clock):
    time = 0.0

    def now(self):
        return self.time

    date = now

    async def sleep(self, seconds):
        until = self.time + seconds
        await asyncio.sleep(0)
        self.time = max(self.time, until) + 1e-9


class Watcher:
    def __init__(self):
        self.admitted, self.waits, self.warnings, self.resends = 0, [], set(), 0

    def admit(self):
        self.admitted += 1

    def used(self, input_tokens, cost_usd, model=None):
        pass

    def resent(self, cause):
        self.resends += 1

    def waiting(self, reason, seconds):
        self.waits.append((reason, seconds))

    def warn(self, message):
        self.warnings.add(message)


class Asker(Watcher):
    def __init__(self, server, project):
        super().__init__()
        self.settings = {"type": "openai", "base_url": server.url, "api_key": server.key, "model": "test"}
        self.clock = QuickClock()
        self.client = None
        self._project = project

    def connect(self):
        if not self.client:
            kind = PROVIDERS[self.settings["type"]]
            provider = kind("main", kind.Settings(**self.settings), Secrets(self._project), self._project)
            self.client = Client(provider, self.clock)
        return self.client

    async def __call__(self, prompt="hi", **options):
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return await self.connect().complete(Request(messages, **options), self)

    async def many(self, count, **options):
        return await asyncio.gather(*(self(f"row {n}", **options) for n in range(count)), return_exceptions=True)
