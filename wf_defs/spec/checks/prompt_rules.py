"""What a `prompt` step may say."""

import re
from collections.abc import Iterator

from wf_defs.spec.checks.catalog import Catalog, Problems, unknown_name
from wf_defs.spec.config import Config
from wf_defs.spec.functions import tool_problem
from wf_defs.spec.loading.config import provider_class, provider_of
from wf_defs.spec.loading.pipeline import Draft
from wf_defs.spec.shapes.fields import FROM_DATA
from wf_defs.spec.steps import BlockStep, CallStep, PromptStep, Step, all_steps, inner_steps
from wf_defs.spec.steps.learning import Embedding
from wf_defs.spec.steps.prompt import CORRECTIONS, NearestExamples, ToolSource, tool_name
from wf_defs.spec.templates import is_template
from wf_resources.providers.base import Provider
from wf_resources.secrets import Secrets
from wf_resources.values import Json

_HAVE_BATCHES = ("openai", "anthropic")
_IN_SINGLE_BRACES = re.compile(r"\{ ?(input|item|(?:item|inputs?|steps|vars)(?:\.\w+)+) ?\}")
_BARE_REFERENCE = re.compile(r"item|steps\.\w+\.output(\.\w+)*|(item|inputs)\.(?!(?i:png|jpe?g|gif|webp|pdf)$)\w+")


def prompt_problems(step: PromptStep, draft: Draft, project: Catalog) -> Problems:
    if not step.prompt.strip():
        yield ("prompt",), "the prompt is empty."
    elif not is_template(step.prompt):
        yield from _single_braces(step)
    yield from _beyond_provider(step, project.config)
    yield from _tools(step, project)
    if step.id not in draft.damaged:
        yield from _cascade(step, project)
        yield from _nearest(step, project)
    if "max_turns" in step.model_fields_set and not step.tools and step.id not in draft.damaged:
        yield ("max_turns",), "`max_turns` needs `tools`."
    elif step.tools and step.max_turns == 1:
        yield ("max_turns",), "with one turn, the model could never answer after a tool. Allow 2 or more."
    for entry in step.attach if isinstance(step.attach, list) else [step.attach]:
        if not (isinstance(entry, str | list | None) or (isinstance(entry, dict) and "path" in entry)):
            yield ("attach",), "`attach` takes a path, a row with a `path`, or a list of those."
        elif isinstance(entry, str) and _BARE_REFERENCE.fullmatch(entry):
            yield ("attach",), f'`attach` would be the very text {entry}. For its value, write "{{{{ {entry} }}}}".'


def unpriced(agent_name: str, project: Catalog) -> Iterator[str]:
    """The agent's provider and fallbacks whose calls for it would have no known cost."""
    config, agent = project.config, project.config.agent(agent_name)
    for name in config.providers_of(agent_name):
        kind = provider_class(config, name)
        if kind and not kind.reports_cost:
            provider = kind(name, config.providers[name], Secrets(project.root), project.root)
            pricing = (
                provider.pricing_for(agent.model, agent.price) if name == agent.provider else provider.pricing_for(None)
            )
            if not pricing.is_known:
                yield name


def _beyond_provider(step: PromptStep, config: Config) -> Problems:
    for name in config.providers_of(step.agent) if step.tools or step.attach else ():
        if kind := provider_class(config, name):
            subject = f'provider "{name}", of type {config.providers[name].type},'
            if step.tools and not kind.takes_tools:
                yield ("tools",), f"{subject} cannot be given `tools`. Use one of type openai, anthropic or local."
            if step.attach and not kind.takes_files:
                yield ("attach",), f"{subject} cannot be sent files. Use one of type openai or anthropic."


def _tools(step: PromptStep, project: Catalog) -> Problems:
    names: set[str] = set()
    for index, source in enumerate(step.tools):
        where = ("tools", index)
        if isinstance(source, str):
            if problem := tool_problem(project.root, source):
                yield where, f"tool {source}: {problem}"
        elif problem := _misfit(source):
            yield where, problem
        else:
            noun, known = ("MCP server", project.config.mcp) if source.mcp else ("store", project.config.stores)
            yield from ((where, said) for _, said in unknown_name(project, noun, source.mcp or source.store, known))
        if isinstance(source, str) or source.store:
            if (name := tool_name(source)) in names:
                yield where, f'two tools are named "{name}", and the model could not tell them apart.'
            names.add(name)


def _misfit(source: ToolSource) -> str | None:
    if bool(source.mcp) == bool(source.store):
        return "a tool is module:function, {mcp: NAME} or {store: NAME}."
    is_mixed = source.limit if source.mcp else source.only
    return "`only` goes with `mcp`, and `limit` with `store`." if is_mixed else None


def _single_braces(step: PromptStep) -> Problems:
    """Other tools' templates, and Python's f-strings, are written so."""
    for found in _IN_SINGLE_BRACES.finditer(step.prompt):
        if step.for_each is not None or not found[1].startswith("item"):
            advice = f"For its value, write {{{{ {found[1]} }}}}. To keep it, put it in {{% raw %}}…{{% endraw %}}."
            yield ("prompt",), f"the model would get {found[0]} as it is written. {advice}"


def _cascade(step: PromptStep, project: Catalog) -> Problems:
    if not (cascade := step.cascade):
        return
    here, provider = ("cascade",), provider_of(project.config, step)
    schema = step.json_schema if isinstance(step.json_schema, dict) else {}
    if step.for_each is None:
        yield here, "`cascade` needs a `for_each`: it learns from some rows to answer the others."
    if provider and provider.is_agent:
        yield here, "`cascade` needs a chat model. A coding agent does work, which cannot be learnt."
    if step.tools:
        yield here, "`cascade` does not go with `tools`: it learns from a row's text alone."
    if not (fields := schema.get("properties")) or step.parse not in (None, "json"):
        yield here, "`cascade` needs `fields` of allowed values or booleans, such as {team: [billing, tech]}."
    else:
        for name, field in fields.items():
            if not (_is_label(field) and name in schema.get("required", ())):
                advice = f'Ask for "{name}" in a step of its own.'
                yield here, f"`cascade` learns only required fields of allowed values or booleans. {advice}"
    if step.attach and cascade.text is None:
        yield here, "`cascade` cannot read what is attached. Give it a `text` to learn from."
    if cascade.text is not None and not is_template(cascade.text):
        yield (*here, "text"), '`text` would be the same for every row. Write a template, such as "{{ item.text }}".'
    yield from embedding_problems(cascade.embedding, project, "cascade")


def _nearest(step: PromptStep, project: Catalog) -> Problems:
    if not (how := step.nearest):
        return
    key = "choose" if step.choose else "examples"
    if (provider := provider_of(project.config, step)) and provider.is_agent:
        yield (key,), f"`{key}` with `from` needs a chat model, and no coding agent."
    if isinstance(how.source, str) and not is_template(how.source) and (step.choose or how.source != CORRECTIONS):
        also = "" if step.choose else f", or the word {CORRECTIONS}"
        yield (key, "from"), f'`from` is a template that gives rows, such as "{{{{ steps.gold.output }}}}"{also}.'
    if any(map(is_template, how.by)):
        yield (key, "by"), "`by` is the name of a field, such as text."
    if how.like is not None and not is_template(how.like):
        yield (key, "like"), '`like` would be the same for every row. Write a template, such as "{{ item.text }}".'
    yield from embedding_problems(how.embedding, project, key)
    if isinstance(how, NearestExamples):
        if how.source == CORRECTIONS and how.reply is not None:
            yield (key, "reply"), "a correction is its own reply. Leave `reply` out."
        elif how.source != CORRECTIONS and how.reply is None and not (step.json_schema or {}).get("properties"):
            yield (key,), 'the step has no `fields` to find in the rows. Add `reply`, such as "{{ item.answer }}".'
        return
    if step.json_schema or step.parse or step.cascade or isinstance(step.examples, NearestExamples):
        others = "`fields`, `schema`, `parse`, `cascade` or `examples` with `from`"
        yield (key,), f"`choose` asks for a number and gives that row, so it does not go with {others}."
    if step.merge is True:
        yield ("merge",), "`choose` gives a whole row, or null. Name a field for it, such as `merge: match`."


def _is_label(field: Json) -> bool:
    if not isinstance(field, dict):
        return False
    return "enum" in field or FROM_DATA in field or field.get("type") in ("boolean", ["boolean", "null"])


def embedding_problems(embedding: str | Embedding | None, project: Catalog, key: str) -> Problems:
    config = project.config
    name = embedding.provider if isinstance(embedding, Embedding) else embedding
    # A local model is OWNER/NAME on the hub, or a path.
    if isinstance(embedding, str) and ("/" in embedding or "${" in embedding or (project.root / embedding).exists()):
        return
    yield from unknown_name(project, "provider", name, config.providers, key, "embedding")
    kind = provider_class(config, name) if name and name in config.providers else None
    if name and kind and (kind.embed is Provider.embed or config.providers[name].type == "anthropic"):
        yield (key, "embedding"), f'provider "{name}" cannot embed texts. Use one of type local or openai.'


def whole_list_problems(step: Step, project: Catalog) -> Problems:
    """Says where `batch` and `cascade` may stand. Both need all of a step's calls at once."""
    if isinstance(step, PromptStep) and step.batch:
        name = project.config.agent(step.agent).provider
        if step.tools:
            yield ("batch",), "`batch` does not go with `tools`: each turn could take a day."
        elif (settings := project.config.providers.get(name)) and settings.type not in _HAVE_BATCHES:
            yield ("batch",), f'provider "{name}", of type {settings.type}, has no batches. Use openai or anthropic.'
    if isinstance(step, BlockStep) and step.for_each is not None:
        for inner in _inside(step, project, set()):
            for key in ("batch", "cascade"):
                if isinstance(inner, PromptStep) and getattr(inner, key):
                    advice = "Make it a step of its own, with `for_each` and, if need be, `where`."
                    yield (), f'"{inner.id}" has `{key}`, which needs all rows at once, and is done for each. {advice}'


def _inside(step: Step, project: Catalog, seen: set[str]) -> Iterator[Step]:
    for each in all_steps([step] if isinstance(step, CallStep) else inner_steps(step)):
        yield each
        if isinstance(each, CallStep) and each.call not in seen and (called := project.draft(each.call)):
            seen.add(each.call)
            for outer in called.pipeline.steps:
                yield outer
                yield from _inside(outer, project, seen)
