"""Follows data through a pipeline, and checks each template against the names that it will see."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import cast

from wf_defs.spec.checks import row_rules
from wf_defs.spec.checks.catalog import Catalog
from wf_defs.spec.checks.data_files import DataFiles, secret_options
from wf_defs.spec.checks.outlines import (
    Absent,
    ListOf,
    MappingOf,
    Outline,
    SomeText,
    element_of,
    outline_of_schema,
    overlaid,
)
from wf_defs.spec.checks.template_check import TemplateCheck, guarded_in
from wf_defs.spec.graphs import reachable
from wf_defs.spec.links import links
from wf_defs.spec.loading.config import provider_of
from wf_defs.spec.loading.document import Mistake, Where
from wf_defs.spec.loading.pipeline import Draft
from wf_defs.spec.loading.validation import unknown
from wf_defs.spec.merging import Merging, merged_fields, overwrites
from wf_defs.spec.shapes.quotes import has_quotes
from wf_defs.spec.steps import (
    BlockStep,
    CallStep,
    GroupStep,
    PromptStep,
    ReadStep,
    RepeatStep,
    ScoreStep,
    Step,
    StepsStep,
    StoreStep,
    TemplateStep,
    all_steps,
    inner_steps,
)
from wf_defs.spec.templates import TemplateSyntax, is_template
from wf_defs.spec.templating.references import Template, parse, templates_in, templates_of, until_of
from wf_resources.values import Json

_Names = dict[str, Outline]

_RUN_FIELDS = ("id", "date", "pipeline", "step", "attempt", "failed", "project", "workspace")
_WRITES = ("create", "upsert", "update")
_STATUS = SomeText(values=("succeeded", "failed", "skipped", "not_run"))
_ELSEWHERE: _Names = {
    **dict.fromkeys(("item", "index"), Absent("that exists only for the items of a `for_each`, and not in its `if`.")),
    **dict.fromkeys(("round", "last"), Absent("that exists only inside a `repeat`.")),
    "output": Absent("that exists only in `expect`. An earlier step's is steps.ID.output."),
    "secrets": Absent("a secret may be used only in a step's `env` or in a connection URL."),
}


class DataFlow:
    """`files` is None when data files are not to be looked at. `outputs` caches the outlines of called pipelines."""

    def __init__(self, project: Catalog, draft: Draft, files: DataFiles | None, outputs: _Names | None = None) -> None:
        self.mistakes: list[Mistake] = []
        self._local: dict[str, str] = {}
        """The steps inside each block that has been passed, whose outputs are its items' own, and that block."""
        self._made_sure: list[list[str]] = []
        """By the `if` and `where` of the blocks around the step at hand."""
        self._project, self._draft, self._files = project, draft, files
        self._pipeline = pipeline = draft.pipeline
        self._called = {} if outputs is None else outputs
        self._called[pipeline.name] = None
        self._steps = {step.id: step for step in all_steps(pipeline.steps)}
        self._outputs: _Names = {}
        self._results: _Names = {step_id: _result(step_id, None) for step_id in self._steps}
        self._inputs = MappingOf(dict.fromkeys(pipeline.inputs), "the pipeline", draft.has_all_keys, "input")
        self._walk(pipeline.steps, self._inputs, set(), {})
        names = self._names(None, set(self._steps), {"input": None})
        self._outline(pipeline.env, ("env",), names, "the pipeline's `env`")
        self.output = self._outputs.get(pipeline.steps[-1].id) if pipeline.steps else None
        if pipeline.output is not None:
            self.output = self._outline(pipeline.output, ("output",), names, "the pipeline's `output`")

    def _walk(self, steps: Sequence[Step], first_input: Outline, before: set[str], around: _Names) -> None:
        """`before` are the steps that may have run when these start; `around` has a round's names."""
        linked = links(steps)
        graph = {step_id: link.waits_for for step_id, link in linked.items()}
        above = {step.id: reachable(step.id, graph) for step in steps}
        inside = {step.id: [each.id for each in all_steps([step])] for step in steps}
        for step in sorted(steps, key=lambda step: len(above[step.id])):
            previous = linked[step.id].previous
            done = before.union(*(inside[each] for each in above[step.id]))
            given = self._outputs.get(previous) if previous else first_input
            output = self._step(step, done, {**around, "input": given})
            self._outputs[step.id] = output = None if step.id in self._draft.damaged else output
            self._results[step.id] = _result(step.id, output)

    def _names(self, step: Step | None, done: set[str], own: _Names) -> _Names:
        config, has_config = self._project.config, self._project.has_config
        variables: _Names = {}
        files: _Names = {}
        for other in self._steps.values():
            too_late = Absent(f'step "{other.id}" makes that only later. Move it up, or add `| default(…)`.')
            if other.id in self._local:
                too_late = Absent(
                    f'each item of "{self._local[other.id]}" has its own. Put it in that step\'s `output`.'
                )
            for made, name in [(variables, other.variable), *((files, name) for name in other.files)]:
                if name and other.id in done and other.id not in self._local:
                    is_only_one = made is variables and isinstance(made.get(name, too_late), Absent)
                    made[name] = self._outputs.get(other.id) if is_only_one else None
                elif name:
                    made.setdefault(name, too_late)
        stores = {name: MappingOf({"data": self._store(name), "schema": None}, "a store") for name in config.stores}
        run = {**dict.fromkeys(_RUN_FIELDS), "files": MappingOf(files, "the pipeline", noun="promised file")}
        env = dict.fromkeys([*self._pipeline.env, *(step.env if step else ())])
        local = {
            inner: Absent(
                f'each item of "{block}" has its own "{inner}". Read steps.{block}.output, and see its `output`.'
            )
            for inner, block in self._local.items()
        }
        return {
            **_ELSEWHERE,
            "inputs": self._inputs,
            "steps": MappingOf({**self._results, **local}, "the pipeline", noun="step"),
            "vars": MappingOf(variables, "the pipeline", noun="variable"),
            "env": MappingOf(env, "`env`", self._draft.has_all_keys, "variable"),
            "stores": MappingOf(stores, "wf.yaml", has_config, "store"),
            "run": MappingOf(run, "`run`"),
            **own,
        }

    def _store(self, name: str | None) -> Outline:
        if (store := self._project.config.stores.get(name or "")) is None:
            return None
        record = outline_of_schema(store.json_schema, f'store "{name}"')
        return record if store.singleton else ListOf(record)

    def _step(self, step: Step, done: set[str], own: _Names) -> Outline:
        place, subject = self._draft.places[step.id], f'step "{step.id}"'
        before_input = self._names(step, done, own)
        if step.id in self._draft.damaged:
            before_input.update(item=None, index=None, input=None, env=None)
        outer = {**before_input, "input": before_input["input"] if step.input == "previous_step" else None}
        item = None
        if isinstance(step.for_each, str):
            item = self._items(step, outer)
        elif step.for_each:
            item = _written_items(step.for_each, f'the items of "{step.id}"')
        per_item: _Names = {} if step.for_each is None else {"item": item, "index": None}
        if step.alias and step.for_each is not None:
            per_item[step.alias] = item
        names = {**before_input, **per_item}
        names["input"] = self._input(step, names)
        if step.for_each is not None and isinstance(step, BlockStep):
            output = self._block(step, names, done, {**own, **per_item})
        else:
            output = self._output(step, names, done, own)
        if step.json_schema is not None:
            output = outline_of_schema(step.json_schema, f'"{step.id}"', lists_all=isinstance(step, PromptStep))
        guarded, rows = list(_guards(step)), None
        secrets = MappingOf(dict.fromkeys(self._project.config.secrets), "wf.yaml", self._project.has_config, "secret")
        for template in templates_of(step):
            key, scope = template.where[0], names
            if key in ("if", "for_each"):
                scope = outer
            elif key == "expect":
                scope = {**names, "output": output}
            elif key == "env" or template.where[1:2] in secret_options(step):
                scope = {**names, "secrets": secrets}
            elif template.where[:2] == ("examples", "reply"):
                scope = {**names, "item": element_of(rows), step.alias or "item": element_of(rows)}
            if template.where in (("examples", "from"), ("choose", "from")):
                rows = self._read(template, place, scope, subject, guarded)
            elif key == "where":
                self._read(template, place, {**outer, **per_item}, subject, _guards(step, "if"))
            elif key != "input":
                self._read(template, place, scope, subject, guarded)
        if isinstance(step, PromptStep) and step.nearest:
            for problem in row_rules.nearest_field_problems(step, rows, names["item"]):
                self._report(step, "choose" if step.choose else "examples", problem)
            output = element_of(rows) if step.choose else output
        if step.for_each is not None and step.merge:
            output = overlaid(item, self._merged(step, item, output))
        if isinstance(item, MappingOf) and item.is_closed and step.key and not is_template(step.key):
            known = [name.casefold() for name in item.fields]
            if step.key.casefold() not in known:
                self._report(step, "key", f"for `key`, {unknown('field', step.key, item.fields)}")
        quotes_item = has_quotes(step.json_schema) and "input" not in step.model_fields_set
        if quotes_item and isinstance(item, MappingOf) and item.is_closed and step.quoting not in item.fields:
            self._report(step, "fields", f"for a quote, {unknown('field', step.quoting, item.fields)} Set `quoting`.")
        self._check_records(step, done, names, output)
        return output if step.for_each is None else ListOf(output)

    def _block(self, step: BlockStep, names: _Names, done: set[str], around: _Names) -> Outline:
        """What one item gives."""
        inner = [each.id for each in all_steps(inner_steps(step))]
        for step_id in inner:
            self._local.pop(step_id, None)
        given = names["input" if "input" in step.model_fields_set else "item"]
        self._made_sure.append(list(_guards(step)))
        if isinstance(step, StepsStep):
            self._walk(step.steps, given, done, around)
            output = self._outputs.get(step.steps[-1].id) if step.steps else None
        else:
            output = self._output(step, {**names, "input": given}, done, around)
        if "output" in step.model_fields_set:
            scope = self._names(step, done | set(inner), {**around, "input": output})
            output = self._outline(step.output, (*self._draft.places[step.id], "output"), scope, f'step "{step.id}"')
        self._made_sure.pop()
        self._local.update(dict.fromkeys(inner, step.id))
        return output

    def _merged(self, step: Step, item: Outline, output: Outline) -> Outline:
        """What `merge` lays over each item."""
        laid = sorted(merged_fields([step])) if Merging.guards(step) else []
        made = merged_fields(other for other in self._steps.values() if other is not step)
        for name in laid:
            if isinstance(item, MappingOf) and name in item.fields and name not in made:
                self._report(step, "merge", overwrites(name))
        if isinstance(step.merge, str):
            return MappingOf({step.merge: output}, f'"{step.id}"')
        if isinstance(output, SomeText | ListOf):
            gives = "text" if isinstance(output, SomeText) else "a list"
            advice = "Give it `fields`, or name a field for the whole output, such as `merge: answer`."
            self._report(step, "merge", f"`merge: true` needs an output with fields, but it gives {gives}. {advice}")
        return output

    def _check_records(self, step: Step, done: set[str], names: _Names, output: Outline) -> None:
        """Where nothing is paid for first, the store's own refusal comes soon enough, and names the record."""
        data = names["item" if step.for_each is not None and step.input == "previous_step" else "input"]
        for problem in row_rules.table_key_problems(step, data):
            self._report(step, "write", problem)
        stores = self._project.config.stores
        if not any(isinstance(self._steps[each], PromptStep | CallStep) for each in (step.id, *done)):
            return
        if store := stores.get(step.save_to or ""):
            for problem in row_rules.record_problems(cast(str, step.save_to), store, output):
                self._report(step, "save_to", problem)
        if isinstance(step, StoreStep) and step.store.op in _WRITES and (store := stores.get(step.store.name)):
            action = step.store
            if action.data is not None:
                where = (*self._draft.places[step.id], "store", "data")
                data = self._outline(action.data, where, names, f'step "{step.id}"', list(_guards(step)))
            has_key = action.key is not None or action.where is not None
            for problem in row_rules.record_problems(
                action.name, store, data, is_whole=action.op != "update", has_key=has_key
            ):
                self._report(step, "store", problem)

    def _report(self, step: Step, key: str, problem: str) -> None:
        if step.id not in self._draft.damaged:
            where = (*self._draft.places[step.id], key)
            self.mistakes.append(self._draft.document.mistake(where, f'step "{step.id}": {problem}'))

    def _items(self, step: Step, names: _Names) -> Outline:
        place, subject = self._draft.places[step.id], f'step "{step.id}"'
        items = self._read(
            Template(("for_each",), cast(str, step.for_each), True), place, names, subject, _guards(step)
        )
        if isinstance(items, MappingOf | SomeText):
            lists = (
                [k for k, each in items.fields.items() if isinstance(each, ListOf)] if type(items) is MappingOf else []
            )
            advice = f' Did you mean its field "{lists[0]}"?' if lists else ""
            gets = "text" if isinstance(items, SomeText) else "a mapping"
            self._report(step, "for_each", f"`for_each` needs a list, but gets {gets}.{advice}")
        return element_of(items)

    def _input(self, step: Step, names: _Names) -> Outline:
        match step.input:
            case "previous_step":
                return names["input"]
            case "pipeline_input":
                return self._inputs
            case "store_data":
                return None if isinstance(step, StoreStep) else self._store(self._pipeline.store)
        where = (*self._draft.places[step.id], "input")
        return self._outline(step.input, where, names, f'step "{step.id}"', list(_guards(step)))

    def _output(self, step: Step, names: _Names, done: set[str], around: _Names) -> Outline:
        place, subject = self._draft.places[step.id], f'step "{step.id}"'
        unshaped = SomeText(f' Give "{step.id}" `fields`, or `parse: json`.') if step.parse in (None, "text") else None
        match step:
            case PromptStep():
                provider = provider_of(self._project.config, step)
                return unshaped if provider and not (provider.is_agent or step.choose) else None
            case TemplateStep() if step.parse is None:
                found = self._outline(step.template, (*place, "template"), names, subject, list(_guards(step)))
                is_written_out = isinstance(found, MappingOf) and isinstance(step.template, dict)
                return replace(cast(MappingOf, found), owner=f'"{step.id}"') if is_written_out else found
            case ReadStep() if self._files and step.parse is None:
                return self._files.outline(step)
            case StoreStep() if step.store.key is None and step.store.op in ("read", "search"):
                return rows if isinstance(rows := self._store(step.store.name), ListOf) else None
            case ScoreStep():
                for problem in row_rules.score_problems(step, _worked_on(step, names)):
                    self._report(step, "score", problem)
                return row_rules.score_outline(step)
            case GroupStep():
                for problem in row_rules.group_problems(step, _worked_on(step, names), self._project):
                    self._report(step, "group", problem)
                return row_rules.group_outline(step, _worked_on(step, names))
            case RepeatStep():
                return self._rounds(step, names["input"], done, around)
            case CallStep() if called := self._project.draft(step.call):
                if (name := called.pipeline.name) not in self._called:
                    self._called[name] = DataFlow(self._project, called, None, self._called).output
                return self._called[name]
        match step.kind:
            case "run":
                return unshaped
            case "write" if not isinstance(getattr(step, "write", None), dict):
                return SomeText(f' The output of "{step.id}" is the path that it wrote.')
            case "checkout":
                return MappingOf({"commit": None}, f'"{step.id}"')
            case "push":
                return MappingOf({"commit": None, "branch": None}, f'"{step.id}"')
            case "approve":
                return MappingOf({"approved": None, "note": None}, f'"{step.id}"')
            case "match":
                from wf_resources.matching import FINDINGS_SCHEMA

                return outline_of_schema(FINDINGS_SCHEMA, f'a finding of "{step.id}"')
        return None

    def _rounds(self, step: RepeatStep, given: Outline, done: set[str], around: _Names) -> Outline:
        inner = [each.id for each in all_steps(step.repeat.steps)]
        done = done | set(inner)
        # The first pass learns what a round gives, and the second checks `last` against that.
        known = len(self.mistakes)
        for _ in range(1 if "last" in around else 2):
            del self.mistakes[known:]
            last = MappingOf({each: self._results[each] for each in inner}, "the round", noun="step")
            names = {**around, "round": None, "last": last}
            self._walk(step.repeat.steps, given, done, names)
        scope = self._names(step, done, {**names, "input": None})
        for until in until_of(step):
            self._read(until, self._draft.places[step.id], scope, f'step "{step.id}"')
        return self._outputs.get(step.repeat.steps[-1].id) if step.repeat.steps else None

    def _outline(self, value: Json, where: Where, names: _Names, subject: str, guarded: Sequence[str] = ()) -> Outline:
        """Checks the templates in a value, and gives the outline of what it renders to."""
        if isinstance(value, dict) and not any(map(is_template, value)):
            fields = {key: self._outline(part, (*where, key), names, subject, guarded) for key, part in value.items()}
            return MappingOf(fields, f"the `{where[-1]}` of {subject}")
        found = [self._read(each, where, names, subject, guarded) for each in templates_in(value)]
        if isinstance(value, list):
            return ListOf(None)
        return found[0] if found and isinstance(value, str) else None

    def _read(
        self,
        template: Template,
        place: Where,
        names: Mapping[str, Outline],
        subject: str,
        guarded: Iterable[str] = (),
    ) -> Outline:
        def report(message: str, line: int, needle: str = "") -> None:
            before = _before(template.text, line, needle)
            self.mistakes.append(self._draft.document.mistake((*place, *template.where), message, before))

        try:
            reading = TemplateCheck(
                parse(template.text, template.is_expression), names, [*guarded, *chain(*self._made_sure)]
            )
        except TemplateSyntax as error:
            report(f"{subject} has a bad template. {error.message}", error.line, "{")
            return None
        except RecursionError:
            report(f"{subject} has a template that is nested too deeply. Split it up.", 1)
            return None
        for finding in reading.findings:
            report(f"{subject} {finding.message}", finding.line, finding.needle)
        return reading.outline


def _written_items(values: Sequence[Json], owner: str) -> Outline:
    """What the items of a list that is written out have in common."""
    if all(isinstance(each, dict) and not any(map(is_template, each)) for each in values):
        fields = {name: [each[name] for each in values if name in each] for some in values for name in some}
        return MappingOf({name: _written_items(own, owner) for name, own in fields.items()}, owner)
    if all(isinstance(each, list) for each in values):
        return ListOf(_written_items(inner, owner) if (inner := [part for each in values for part in each]) else None)
    is_plain = all(isinstance(each, str | int | float) and not is_template(str(each)) for each in values)
    return SomeText(" To reach the item of a loop around it, give that loop a name with `as`.") if is_plain else None


def _worked_on(step: Step, names: _Names) -> Outline:
    return names["item" if step.for_each is not None and "input" not in step.model_fields_set else "input"]


def _result(step_id: str, output: Outline) -> MappingOf:
    return MappingOf({"output": output, "status": _STATUS, "error": None, "diff": None}, f'step "{step_id}"')


def _guards(step: Step, *keys: str) -> Iterator[str]:
    """What the step's `if` and `where` make sure of, or else those of them that are named."""
    for key, condition in {"if": step.condition, "where": step.where}.items():
        if isinstance(condition, str) and (key in keys or not keys):
            with contextlib.suppress(TemplateSyntax, RecursionError):
                yield from guarded_in(parse(condition, True))


def _before(text: str, line: int, needle: str) -> str:
    """The text up to the needle, which is looked for from the start of the line: first within braces."""
    start = sum(map(len, text.splitlines(keepends=True)[: line - 1]))
    word = re.escape(needle) if needle == "{" else rf"(?<!\w){re.escape(needle)}(?!\w)"
    for pattern in (rf"{word}(?=[^{{\n]{{0,200}}[}}%]}})", word):
        found = re.compile(pattern).search(text, start)
        if found and (needle != "{" or "\n" not in text[start : found.start()]):
            return text[: found.start()]
    return text[:start].rstrip()[:-1] if start >= len(text.rstrip()) else text[:start]
