"""The outputs that steps would have without people's corrections. A score reads these, so it measures the model."""

import contextlib
from collections.abc import Collection, Iterator, Sequence

from wf_defs.engine.plans.dataflow import all_sources, earlier, measured_by, roots_of, sources
from wf_defs.engine.plans.plan import Node, Section
from wf_defs.engine.runs.flow import Flow
from wf_defs.engine.steps.scope import Names
from wf_defs.spec.merging import Merging, has_failed, merged_fields
from wf_defs.spec.steps import CallStep, ScoreStep, TemplateStep
from wf_defs.spec.templates import evaluate, holds, render
from wf_defs.spec.templating.lazy import Lazy
from wf_resources.errors import ItemError, StepError, TemplateError
from wf_resources.values import Json, LongList, digest


class Untraceable(StepError):
    def __init__(self, node: Node) -> None:
        super().__init__(
            f'A score measures the model, but step "{node.step_name}" has used corrected answers, and what it would '
            "make of the model's own is not known. Give the score the output of the step that asks the model as its "
            "`input`, and run the whole pipeline."
        )


class Uncorrected(Names):
    """Templates are rendered again. Through any other step, a corrected row is followed by its fields."""

    def __init__(
        self, flow: Flow, section: Section, node: Node | None, measured: Collection[Node], got: set[str]
    ) -> None:
        super().__init__(flow, section, node)
        self._measured, self._got = measured, got

    @classmethod
    def of_score(cls, flow: Flow, node: Node) -> Names:
        assert isinstance(node.step, ScoreStep)
        names = cls(flow, node.section, node, set(measured_by(node)), roots_of(node.step.score.got))
        plain = names.scope
        copied = _ByNearestExample(flow, node.section, node, names._measured, names._got)
        names.scope = Lazy(
            {
                "corrected": names._count_corrected,
                "nearest": copied.rows,
                **{name: plain.source(name) for name in plain},
            }
        )
        return names

    def _count_corrected(self) -> int:
        """Raises Untraceable if corrected answers come with a block's items, or back from a file or a table."""
        assert self._node
        block = self._node.with_blocks()[-1] if self._node.holder else None
        carriers = [block] if block else []
        if not self._got <= roots_of(merged_fields(each.step for each in self._measured)):
            reads = (each for each in self._measured if each.step.kind in ("read", "store"))
            carriers += [each for read in reads for each in earlier(read) if each.step.kind in ("write", "store")]
        for carrier in carriers:
            for source in all_sources(carrier):
                is_changed = any("is_same" not in own for _, own in self._run.steps.record(source).own_answers)
                if is_changed and self._got & roots_of(merged_fields([source.step])):
                    raise Untraceable(carrier)
        return len({index for each in self._measured for index, _ in self._own_answers(each)})

    def _own_answers(self, node: Node) -> list[tuple[int, Json]]:
        is_done = node in self._measured and self._records.status(node) == "succeeded"
        return self._records.record(node).own_answers if is_done else []

    def _differs(self, node: Node) -> bool:
        return any("is_same" not in own for each in (node, *all_sources(node)) for _, own in self._own_answers(each))

    def _output(self, node: Node | None) -> Json:
        output = super()._output(node)
        if node is None or self._run.options.preview or self._records.status(node) != "succeeded":
            return output
        if changed := [each for each in sources(node) if self._differs(each)]:
            if node.role == "start" and isinstance(node.step, CallStep):
                output = output | render(node.step.arguments, self._at(node).scope)
            else:
                output = self._rendered(node) if isinstance(node.step, TemplateStep) else self._followed(node, changed)
        answers = [(index, own) for index, own in self._own_answers(node) if "is_same" not in own]
        if any(not own for _, own in answers):
            raise Untraceable(node)
        if answers and node.step.for_each is None:
            if "error" in answers[0][1]:
                raise ItemError(answers[0][1]["error"])
            return answers[0][1]["output"]
        rows = list(output) if answers else output
        merging, laid = Merging(node.step.merge), merged_fields([node.step])
        for index, own in answers:
            if not merging.merge:
                rows[index] = own.get("output")
                continue
            item = {name: value for name, value in rows[index].items() if name not in (*laid, "_error")}
            rows[index] = merging.failed(item, own["error"]) if "error" in own else merging.row(item, own["output"])
        return rows

    def _at(self, node: Node) -> Names:
        return type(self)(self.flow, node.section, node, self._measured, self._got)

    def _rendered(self, node: Node) -> Json:
        step, names = node.step, self._at(node)
        assert isinstance(step, TemplateStep)
        if step.parse or step.json_schema:
            raise Untraceable(node)
        if step.for_each is None:
            return render(step.template, names.scope)
        merging, rows = Merging(step.merge), []
        for index, item in enumerate(
            (evaluate if isinstance(step.for_each, str) else render)(step.for_each, names.scope)
        ):
            scope = names.for_item(item, index)
            try:
                if has_failed(item) or not (step.where is None or holds(step.where, scope)):
                    rows.append(item if step.merge or has_failed(item) else None)
                else:
                    value = render(step.template, scope)
                    rows.append(merging.row(item, value) if step.merge else value)
            except TemplateError as error:
                rows.append(merging.failed(item, str(error)) if step.merge else None)
        return rows

    def _followed(self, node: Node, changed: list[Node]) -> Json:
        step, output = node.step, self._records.output(node)
        asks = any(each.step.kind == "prompt" for each in node.with_inner())
        if asks and not step.merge:
            return output  # These are a model's own answers too.
        if passed := next((each for each in changed if self._records.output(each) == output), None):
            return self._output(passed)
        # By the fields that it has left alone, each changed row and what the model would have made it.
        laid, swaps = merged_fields([step]), dict[tuple[str, ...], dict[str, tuple[Json, Json]]]()
        for old, new in self._changed_rows(node, changed):
            if not (isinstance(old, dict) and isinstance(new, dict) and (asks or self._got <= roots_of(old))):
                raise Untraceable(node)
            kept = tuple(name for name in old if name not in laid)
            swaps.setdefault(kept, {})[digest([old[name] for name in kept])] = old, new
        if not isinstance(output, list | LongList):
            raise Untraceable(node)
        rows, unseen = list(output), {name for each in swaps.values() for name in each}
        for index, row in enumerate(rows):
            for kept, by_digest in swaps.items() if isinstance(row, dict) else ():
                if (name := digest([row.get(field) for field in kept])) in by_digest:
                    old, new = by_digest[name]
                    rows[index] = new | {field: row[field] for field in row if field in laid or field not in old}
                    unseen.discard(name)
        if unseen and not step.merge:
            raise Untraceable(node)
        return rows

    def _changed_rows(self, node: Node, changed: list[Node]) -> Iterator[tuple[Json, Json]]:
        for source in changed:
            before, after = self._records.output(source), self._output(source)
            if not (isinstance(before, Sequence) and isinstance(after, Sequence) and len(before) == len(after)):
                raise Untraceable(node)
            yield from ((old, new) for old, new in zip(before, after, strict=True) if old != new)


class _ByNearestExample(Uncorrected):
    """As if each row had been given the answer of its nearest example, which takes no model."""

    def rows(self) -> Json:
        """None if no step has such examples, or their answers cannot be followed to the score."""
        refs = filter(None, (self._records.record(node).nearest for node in self._measured))
        has_any = any(each is not None for ref in refs for each in self._run.steps.content(ref))
        with contextlib.suppress(Untraceable, ItemError):
            if has_any and self._node and self._node.step.for_each is None and not self._run.options.preview:
                return self.scope["input"]
        return None

    def _own_answers(self, node: Node) -> list[tuple[int, Json]]:
        ref = self._records.record(node).nearest
        if not (ref and node in self._measured and self._records.status(node) == "succeeded"):
            return super()._own_answers(node)
        answers = enumerate(self._run.steps.content(ref))
        return [(index, {"error": "No example."} if each is None else {"output": each}) for index, each in answers]
