"""A step's tools by name, wherever each comes from, and the bounds on a call of one."""

import asyncio
import importlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from wf_defs.spec.steps.prompt import PromptStep, ToolSource, tool_name
from wf_defs.spec.templating.data import choices
from wf_defs.steps.base import StepContext
from wf_defs.steps.data.store import search_store
from wf_defs.steps.prompting.tools.functions import FunctionTool
from wf_resources.errors import ItemError, StepError, ToolError
from wf_resources.providers.messages import Tool, ToolCall
from wf_resources.stores import Selection
from wf_resources.values import Json, encode, well_formed

_CALL_S = 120.0
_LONGEST_RESULT = 100_000
_LONGEST_ERROR = 4000
_FOUND_RECORDS = 5


@dataclass(frozen=True)
class _Offer:
    described: Tool
    call: Callable[[dict[str, Json]], Awaitable[str]]
    timeout: float | None = None
    version: str | None = None


class Toolbox:
    def __init__(self, step: PromptStep, context: StepContext) -> None:
        self._step, self._context, self._services = step, context, context.services
        self._offers: dict[str, _Offer] = {}
        self._opening = asyncio.Lock()

    async def open(self) -> list[Tool]:
        """Imports the functions and starts the servers, once. Raises StepError."""
        async with self._opening:
            if not self._offers:
                self._offers = await self._gather()
        return [offer.described for offer in self._offers.values()]

    def request(self, call: ToolCall) -> dict[str, Json]:
        """What decides the call's result. A resume must not take that of a function which has been edited."""
        version = (offer := self._offers.get(call["name"])) and offer.version
        return {"arguments": call["arguments"], **({"version": version} if version else {})}

    async def result(self, call: ToolCall) -> Json:
        """`{text}`, or `{error}` for the model to hear of. Raises if the tool itself is out of order."""
        name, mask = call["name"], self._services.secrets.mask_text
        try:
            text = await self._call(name, call["arguments"])
        except ToolError as error:
            return {"error": mask(well_formed(str(error)))[:_LONGEST_ERROR] or "The tool failed."}
        if len(text) > _LONGEST_RESULT:
            limit = f"more than {_LONGEST_RESULT:,} characters"
            self._context.observer.warn(f'Tool "{name}" gave {limit}. The model was told to ask for less.')
            return {"error": f'The result of "{name}" has {limit}, which is too long. Ask for less.'}
        return {"text": mask(well_formed(text))}

    async def _call(self, name: str, arguments: Json) -> str:
        if not (offer := self._offers.get(name)):
            raise ToolError(f'There is no tool "{name}". The tools are: {", ".join(self._offers)}.')
        if not isinstance(arguments, dict):
            raise ToolError("The arguments must be one valid JSON object.")
        seconds = self._step.timeout or offer.timeout or _CALL_S
        try:
            async with asyncio.timeout(seconds):
                return await offer.call(arguments)
        except TimeoutError:
            # It may have done its work, so it is not called again unasked.
            raise ItemError(
                f'Tool "{name}" timed out after {seconds:g} s. Raise the step\'s `timeout` if it needs longer.'
            ) from None

    async def _gather(self) -> dict[str, _Offer]:
        offers: dict[str, _Offer] = {}
        for source in self._step.tools:
            if isinstance(source, str):
                tool = await asyncio.to_thread(FunctionTool, self._services.project, source, tool_name(source))
                offers[tool_name(source)] = _Offer(tool.described, tool.call, version=tool.version)
            elif source.store:
                offers[tool_name(source)] = self._search(source.store, source)
        for source in self._step.tools:
            if not isinstance(source, str) and source.mcp:
                for offer in await self._served(source.mcp, source.only):
                    own = offer.described["name"]
                    name = tool_name(f"{source.mcp}_{own}" if tool_name(own) in offers else own)
                    if name in offers:
                        raise StepError(f'Two tools are named "{name}". Leave one out, with `only`.')
                    offers[name] = _Offer({**offer.described, "name": name}, offer.call, offer.timeout)
        return offers

    async def _served(self, name: str, only: list[str]) -> list[_Offer]:
        # The SDK takes over a second to load.
        module = await asyncio.to_thread(importlib.import_module, "wf_resources.mcp_servers.server")
        services, settings = self._services, self._services.config.mcp[name]
        server = services.keep(
            ("mcp", name), partial(module.McpServer, name, settings, services.secrets, services.project)
        )
        # In a fixed order, since it is a part of each question.
        tools = {tool["name"]: tool for tool in sorted(await server.tools(), key=lambda tool: tool["name"])}
        if missing := next((wanted for wanted in only if wanted not in tools), None):
            raise StepError(f'MCP server "{name}" has no tool "{missing}".{choices(missing, tools, "Its tools are")}')
        if not tools:
            raise StepError(f'MCP server "{name}" has no tools.')
        return [
            _Offer(tools[each], partial(server.call, each), settings.timeout) for each in dict.fromkeys(only) or tools
        ]

    def _search(self, store: str, source: ToolSource) -> _Offer:
        async def search(arguments: dict[str, Json]) -> str:
            if not isinstance(query := arguments.get("query"), str):
                raise ToolError("The arguments do not fit. query: it must be text.")
            limit = source.limit or _FOUND_RECORDS
            return encode(await search_store(self._context, store, query, Selection(), limit)).decode()

        about = self._services.config.stores[store].description or ""
        query = {"type": "string", "description": "What to look for."}
        described: Tool = {
            "name": tool_name(source),
            "description": f'Searches "{store}", and gives the records that match best. {about}'.strip(),
            "parameters": {"type": "object", "properties": {"query": query}, "required": ["query"]},
        }
        return _Offer(described, search)
