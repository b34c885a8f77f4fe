"""A leg as spans under OpenTelemetry's conventions for generative AI, made from the journal with their true times."""

import os
from datetime import datetime

from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from wf_defs.engine.plans.plan import Node
from wf_defs.engine.runs.result import Result
from wf_defs.engine.runs.run import Run
from wf_defs.spec.templating.data import as_text
from wf_resources.values import Json, encode

_ROUNDING_S = 0.001
"""A result's times are cut to milliseconds."""


class Spans:
    """Without `with_content` no span holds a prompt, a reply, or an error's message, which may quote either."""

    def __init__(self, run: Run, tracer: Tracer, *, with_content: bool) -> None:
        self._run, self._tracer, self._with_content = run, tracer, with_content
        self._blocks: dict[Node, Span] = {}
        name = run.record.pipeline
        outer = TraceContextTextMapPropagator().extract({"traceparent": os.environ.get("TRACEPARENT", "")})
        attributes: Json = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": name}
        attributes |= {"wf.run.id": run.id, "wf.run.leg": run.record.leg}
        self._root = self._start(f"invoke_workflow {name}", outer, run.record.leg_started, attributes)

    def add_step(self, key: str, ended: float) -> None:
        run, node = self._run, self._run.plan.nodes[key]
        record = run.steps.record(node)
        span = self._blocks.pop(node, None) or self._step_span(node, ended)
        began = self._began(node, ended) - _ROUNDING_S
        for attempt in Result(run.storage, run.record).attempts(node.step_name) if node.role == "step" else ():
            # The others belong to another round, or to an earlier leg.
            calls = [
                call for call in attempt["calls"] if not call["reused"] and began <= _seconds(call["time"]) <= ended
            ]
            is_inner = attempt["step"] != node.step_name and began <= _seconds(attempt["time"]) <= ended
            parent = self._add_inner_step(span, attempt) if is_inner else span
            for call in calls:
                self._add_call(parent, call, attempt)
        span.set_attribute("wf.step.status", record.status)
        self._end(span, ended, record.error and "step_failed", record.error)

    def end(self, status: str, ended: float) -> None:
        for span in self._blocks.values():
            self._end(span, ended, None, None)
        self._root.set_attribute("wf.run.status", status)
        self._end(self._root, ended, status if status in ("failed", "timed_out") else None, self._run.record.error)

    def _step_span(self, node: Node, now: float) -> Span:
        parent = self._root
        if block := node.section.block:
            parent = self._blocks[block.end] = self._blocks.get(block.end) or self._step_span(block.end, now)
        attributes = {"wf.step.name": node.step_name, "wf.step.kind": node.step.kind, "wf.round": node.section.round}
        return self._start(f"step {node.step_name}", set_span_in_context(parent), self._began(node, now), attributes)

    def _began(self, node: Node, now: float) -> float:
        """A step that an earlier leg did takes no time in this one."""
        started = self._run.steps.record(node).started or 0
        return started if started >= self._run.record.leg_started else now

    def _add_inner_step(self, block: Span, attempt: Json) -> Span:
        """One attempt at a step that an item goes through."""
        began, attributes = _seconds(attempt["time"]), {"wf.step.name": attempt["step"], "wf.item": attempt["item"]}
        span = self._start(f"step {attempt['step']}", set_span_in_context(block), began, attributes)
        self._end(span, began + attempt["duration_s"], attempt["error"] and "step_failed", attempt["error"])
        return span

    def _add_call(self, step: Span, call: Json, attempt: Json) -> None:
        attributes = {"wf.item": attempt["item"]}
        if call["kind"] == "tool":
            name, kind = f"execute_tool {call['name']}", SpanKind.INTERNAL
            attributes |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call["name"]}
            content = {"gen_ai.tool.call.arguments": call["request"], "gen_ai.tool.call.result": call["reply"]}
        else:
            settings = self._run.services.config.providers.get(call["provider"])
            provider = self._run.services.providers.get(call["provider"])
            operation = "invoke_agent" if provider and provider.is_agent else "chat"
            name, kind = f"{operation} {call['model'] or ''}".strip(), SpanKind.CLIENT
            attributes |= {
                "gen_ai.operation.name": operation,
                "gen_ai.provider.name": settings.type if settings else call["provider"],
                "gen_ai.request.model": call["model"],
                "gen_ai.usage.input_tokens": call["input_tokens"],
                "gen_ai.usage.output_tokens": call["output_tokens"],
                "gen_ai.usage.cache_read.input_tokens": call["cached_tokens"],
                "wf.provider": call["provider"],
                "wf.cost_usd": call["cost_usd"],
            }
            content = _messages(call) if self._with_content else {}
        if self._with_content:
            attributes |= {key: encode(value).decode() for key, value in content.items() if value is not None}
        began = _seconds(call["time"])
        span = self._start(name, set_span_in_context(step), began, attributes, kind)
        self._end(span, began + call["duration_s"], call["error"] and "_OTHER", call["error"])

    def _start(
        self, name: str, parent: Context, began: float, attributes: Json, kind: SpanKind = SpanKind.INTERNAL
    ) -> Span:
        known = {key: value for key, value in attributes.items() if value is not None}
        return self._tracer.start_span(name, parent, kind, known, start_time=int(began * 1e9))

    def _end(self, span: Span, ended: float, error_type: str | None, message: str | None) -> None:
        if error_type:
            span.set_attribute("error.type", error_type)
            span.set_status(StatusCode.ERROR, message if self._with_content else None)
        span.end(int(ended * 1e9))


def _messages(call: Json) -> dict[str, Json]:
    """The journal has a turn's messages, or else its prompt. Files are named, and not sent."""
    request = call["request"]
    messages = request if isinstance(request, list) else [{"role": "user", "content": request}]
    wanted = [{"type": "tool_call", **each} for each in call["tool_calls"]]
    reason = "error" if call["error"] else "tool_call" if wanted else "stop"
    return {
        "gen_ai.input.messages": [{"role": each["role"], "parts": _parts(each.get("content"))} for each in messages],
        "gen_ai.output.messages": [
            {"role": "assistant", "parts": _parts(call["reply"]) + wanted, "finish_reason": reason}
        ],
    }


def _parts(content: Json) -> list[Json]:
    parts = content if isinstance(content, list) else [content] * bool(content)
    return [{"type": "text", "content": as_text(part)} for part in parts]


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()
