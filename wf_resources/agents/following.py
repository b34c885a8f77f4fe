"""Runs a command, puts its calls on record as they end, and stops it once the budget is spent."""

import asyncio

from wf_resources.agents.activity import Activity, Books
from wf_resources.errors import BudgetSpent
from wf_resources.workspace.process import Process

_FOLLOW_S = 0.02


class Follower:
    def __init__(self, process: Process, activity: Activity, books: Books) -> None:
        self._process, self._activity, self._books = process, activity, books
        self._is_over = False
        self.requests = 0
        process.sift = activity.sift

    async def run(self) -> None:
        following = asyncio.create_task(self._follow())
        try:
            await self._process.run()
        finally:
            self._is_over = True
            await asyncio.wait([following])
            fault = following.exception()
            self._activity.close()
            await self._write()
        # A command that came to its end all the same has an answer that is paid for.
        if fault and not (isinstance(fault, BudgetSpent) and self._process.status == 0):
            raise fault

    async def _follow(self) -> None:
        try:
            while not self._is_over:
                self._activity.look()
                await self._write()
                if self._activity.will_ask_again:
                    self._books.check()
                await asyncio.sleep(_FOLLOW_S)
        finally:
            self._process.stop()

    async def _write(self) -> None:
        while self._activity.ended:
            call = self._activity.ended.popleft()
            self.requests += call.used is not None
            await self._books.note(call)
