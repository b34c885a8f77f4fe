"""Asks the test server through the openai provider's client, on a clock that does not wait."""

import asyncio

from wf_resources.providers.base import Request
from wf_resources.providers.limits import Clock
from wf_resources.providers.openai.client import Client
from wf_resources.providers.openai.settings import OpenAISettings
from wf_resources.secrets import Secrets


class QuickClock(Clock):
    time = 0.0

    def now(self):
        return self.time

    async def sleep(self, seconds):
        until = self.time + seconds
        await asyncio.sleep(0)
        self.time = max(self.time, until) + 1e-9


class Watcher:
    def __init__(self):
        self.admitted, self.waits, self.warnings = 0, [], set()

    def admit(self):
        self.admitted += 1

    def used(self, input_tokens, cost_usd):
        pass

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
        self.client = self.client or Client("main", OpenAISettings(**self.settings), Secrets(self._project), self.clock)
        return self.client

    async def __call__(self, prompt="hi", **options):
        return await self.connect().complete(Request([{"role": "user", "content": prompt}], **options), self)

    async def many(self, count, **options):
        return await asyncio.gather(*(self(f"row {n}", **options) for n in range(count)), return_exceptions=True)
