"""What a single step may say, and whether all that it names exists."""

import re
from collections.abc import Iterator

from wf_defs.spec.checks.catalog import Catalog, Problems, unknown_name
from wf_defs.spec.checks.data_rules import data_problems
from wf_defs.spec.checks.outlines import ListOf, MappingOf, outline_of_schema
from wf_defs.spec.checks.prompt_rules import prompt_problems, whole_list_problems
from wf_defs.spec.checks.workspace_rules import has_workspace, workspace_problems
from wf_defs.spec.functions import function_problem
from wf_defs.spec.inputs import input_problem
from wf_defs.spec.loading.document import Where
from wf_defs.spec.loading.pipeline import Draft
from wf_defs.spec.loading.validation import nearest, unknown
from wf_defs.spec.shapes.quotes import has_quotes
from wf_defs.spec.steps import (
    ApproveStep,
    BlockStep,
    CallStep,
    CheckoutStep,
    PromptStep,
    PushStep,
    PythonStep,
    RunStep,
    Step,
    StepsStep,
    StoreStep,
    all_steps,
    path_to,
)
from wf_defs.spec.steps.base import fields_by_key
from wf_defs.spec.templates import is_template
from wf_defs.spec.templating.references import templates_in
from wf_resources.errors import UsageError
from wf_resources.values import Json

_INPUT_SOURCES = ("previous_step", "pipeline_input", "store_data", "step_prompt")
_OWN_NAMES = ("inputs", "steps", "vars", "stores", "run", "input", "env", "item", "index", "round", "last", "output")
_BARE_REFERENCE = re.compile(r"steps\.\w+\.output(\.\w+)*|(inputs|vars)\.\w+|stores\.\w+\.data")
# Scripts have braces of their own: `docker ps --format '{{.ID}}'`, `${#x}`.
_TEMPLATE_IN_SCRIPT = re.compile(
    r"\{\{-?\s*\(?(inputs?|steps|vars|env|item|index|round|last|stores|run|secrets)\b|\{%-?\s*(if|for|set)\b"
)


def agents_of(project: Catalog) -> list[str]:
    return list(dict.fromkeys([*project.config.agents, *project.config.providers]))


def given_inputs(draft: Draft, given: dict[str, Json], key: str, *, also: str | None = None) -> Problems:
    """Checks the inputs that a `call` or a trigger gives under `key`. It gives `also` in another way."""
    pipeline = draft.pipeline
    if not draft.has_all_keys:
        return
    for name, value in given.items():
        is_known_now = name not in pipeline.inputs or not any(templates_in(value))
        if is_known_now and (problem := input_problem(pipeline, name, value)):
            yield (key, name), problem
    meant = {nearest(name, pipeline.inputs) for name in (*given, also or "") if name not in pipeline.inputs}
    for name, declared in pipeline.inputs.items():
        if declared.required and name not in {*given, also, *meant}:
            yield (key,), f'pipeline "{pipeline.name}" needs the input "{name}". Give it under `{key}`.'


def step_problems(step: Step, draft: Draft, project: Catalog) -> Problems:
    stores, pipeline = project.config.stores, draft.pipeline
    if step.id not in draft.damaged:
        yield from _senseless_keys(step, project)
    yield from unknown_name(project, "store", step.save_to, stores, "save_to")
    if step.input == "store_data" and not pipeline.store and not isinstance(step, StoreStep) and draft.has_all_keys:
        yield ("input",), "`store_data` needs a store. Add `store: NAME` at the top of the pipeline."
    elif step.input == "step_prompt" and not isinstance(step, PromptStep) and step.kind:
        yield ("input",), "`step_prompt` is a step's own prompt, and this step has none."
    elif isinstance(step.input, str) and _BARE_REFERENCE.fullmatch(step.input):
        yield ("input",), f'`input` would be the very text {step.input}. For its value, write "{{{{ {step.input} }}}}".'
    elif isinstance(step.input, str) and "_" in step.input and step.input not in _INPUT_SOURCES:
        near = nearest(step.input, _INPUT_SOURCES)
        if near and abs(len(near) - len(step.input)) < 3:
            yield ("input",), f'"{step.input}" is not a source of input. Did you mean "{near}"?'
    if isinstance(step, BlockStep):
        yield from _bare_references(step.output, ("output",))
    if not is_template(step.workspace):
        workspaces = ["run", "agent", "item", *project.config.workspaces]
        yield from unknown_name(project, "workspace", step.workspace, workspaces, "workspace")
    if step.corrections is not None:
        yield from ((("corrections",), problem) for problem in _corrections_problems(step, draft, project))
    if step.workspace == "item" and "item" not in project.config.workspaces and not _has_items(step, draft, project):
        yield ("workspace",), "`workspace: item` needs a `for_each`, on this step or on one around it."
    if isinstance(step, PromptStep | RunStep) and step.agent != pipeline.agent:
        yield from unknown_name(project, "agent", step.agent, agents_of(project), "agent")
    yield from whole_list_problems(step, project)
    yield from data_problems(step, draft, project)
    yield from workspace_problems(step, draft, project)
    match step:
        case PromptStep():
            yield from prompt_problems(step, draft, project)
        case PythonStep() if problem := function_problem(project.root, step.python, step.arguments):
            yield ("python",), f"{step.python}: {problem}"
        case RunStep() if not step.run:
            yield ("run",), "the command is empty."
        case RunStep(run=str() as script) if _TEMPLATE_IN_SCRIPT.search(script):
            advice = 'Pass the value through `env` and read it as "$NAME", or write `run` as a list of arguments.'
            yield ("run",), f"a script cannot hold a template, since the shell would run its value. {advice}"
        case CallStep():
            if called := project.draft(step.call):
                yield from given_inputs(called, step.arguments, "with")
            else:
                yield ("call",), unknown("pipeline", step.call, project.names())


def _corrections_problems(step: Step, draft: Draft, project: Catalog) -> Iterator[str]:
    from wf_resources.storage.corrections import read_corrections

    file, root = step.corrections or "", project.root.resolve()
    others = [each.id for each in all_steps(draft.pipeline.steps) if each.corrections == file and each is not step]
    if is_template(file) or not file.endswith(".jsonl") or "\0" in file or root not in (root / file).resolve().parents:
        yield "`corrections` is a .jsonl file inside the project, such as gold/label.jsonl."
    elif not _has_items(step, draft, project) or isinstance(step, ApproveStep):
        yield "`corrections` needs a step that answers rows: a `for_each`, on this step or on one around it."
    elif others:
        yield f'step "{others[0]}" keeps its corrections in {file} too. Give each step a file of its own.'
    else:
        try:
            read_corrections(root, file)
        except UsageError as error:
            yield str(error)


def _bare_references(value: Json, where: Where) -> Problems:
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bare_references(part, (*where, key))
    elif isinstance(value, str) and (_BARE_REFERENCE.fullmatch(value) or re.fullmatch(r"item(\.\w+)+", value)):
        yield where, f'`{where[0]}` would hold the very text {value}. For its value, write "{{{{ {value} }}}}".'


def _has_items(step: Step, draft: Draft, project: Catalog) -> bool:
    """A pipeline that another calls may be called for each item."""
    others = (
        each for name in project.names() if (other := project.draft(name)) for each in all_steps(other.pipeline.steps)
    )
    is_called = (isinstance(each, CallStep) and project.draft(each.call) is draft for each in others)
    return any(each.for_each is not None for each in path_to(step, draft.pipeline.steps)) or any(is_called)


def _senseless_keys(step: Step, project: Catalog) -> Problems:
    fields = fields_by_key(type(step)).items()
    written = [key for key, name in fields if name in step.model_fields_set and getattr(step, name)]
    unfit: dict[str, str] = {}
    if is_template(step.key or ""):
        unfit["key"] = "is the name of one field, such as id"
    if step.alias and (
        not step.alias.isidentifier() or step.alias in (*_OWN_NAMES, "secrets", "true", "false", "none")
    ):
        unfit["as"] = "is a name of letters, digits and _ that templates do not have yet, such as ticket"
    if step.merge is not True:
        unfit["overwrite"] = "needs `merge: true`"
    if step.for_each is None:
        unfit |= dict.fromkeys(("concurrency", "merge", "where", "key", "as"), "needs a `for_each`")
        if step.kind != "read":  # The files of a folder are its items.
            unfit["tolerate"] = "needs a `for_each`"
        if isinstance(step, BlockStep):
            unfit["output"] = "needs a `for_each`"
        if isinstance(step, StepsStep):
            unfit["steps"] = "needs a `for_each`. Steps that run once stand in the pipeline's own list"
        if isinstance(step, StoreStep):
            unfit |= dict.fromkeys(("where", "key"), "needs a `for_each`. To pick records, put it under `store`")
    if isinstance(step, ApproveStep):
        unfit["for_each"] = "does not go with `approve`. For a question about each item, put the step under `steps`"
    if step.parse == "text" and isinstance(outline_of_schema(step.json_schema, ""), MappingOf | ListOf):
        unfit["parse"] = "is `text`, which can never have the step's shape. Leave it out"
    if step.fields is None or (step.json_schema and not has_quotes(step.json_schema)):
        unfit["quoting"] = "needs a field of the type `quote` under `fields`"
    elif is_template(step.quoting):
        unfit["quoting"] = "is the name of one field, such as body"
    if not has_workspace(step, project):
        unfit |= dict.fromkeys(("workspace", "sandbox", "files"), "is only for `run` steps and agent commands")
        if isinstance(step, CheckoutStep | PushStep):
            del unfit["workspace"]
    yield from (((key,), f"`{key}` {unfit[key]}.") for key in written if key in unfit)
