"""What `cascade` and `group` need."""

from collections.abc import Iterator

from wf_defs.spec.checks.catalog import Catalog, Problems, unknown_name
from wf_defs.spec.checks.outlines import Absent, ListOf, MappingOf, Outline, SomeText, element_of, overlaid
from wf_defs.spec.checks.score_rules import lack_of
from wf_defs.spec.loading.config import provider_class
from wf_defs.spec.shapes.fields import FROM_DATA
from wf_defs.spec.steps import GroupStep, PromptStep
from wf_defs.spec.steps.learning import Embedding
from wf_defs.spec.steps.prompt import CORRECTIONS, NearestExamples
from wf_defs.spec.templates import is_template
from wf_resources.providers.base import Provider
from wf_resources.values import Json


def cascade_problems(step: PromptStep, project: Catalog) -> Problems:
    if not (cascade := step.cascade):
        return
    here, provider = ("cascade",), provider_class(project.config, project.config.agent(step.agent).provider)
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
    yield from _embedding_problems(cascade.embedding, project, "cascade")


def nearest_problems(step: PromptStep, project: Catalog) -> Problems:
    if not (how := step.nearest):
        return
    key, provider = "choose" if step.choose else "examples", project.config.agent(step.agent).provider
    if (kind := provider_class(project.config, provider)) and kind.is_agent:
        yield (key,), f"`{key}` with `from` needs a chat model, and no coding agent."
    if isinstance(how.source, str) and not is_template(how.source) and (step.choose or how.source != CORRECTIONS):
        also = "" if step.choose else f", or the word {CORRECTIONS}"
        yield (key, "from"), f'`from` is a template that gives rows, such as "{{{{ steps.gold.output }}}}"{also}.'
    if any(map(is_template, how.by)):
        yield (key, "by"), "`by` is the name of a field, such as text."
    if how.like is not None and not is_template(how.like):
        yield (key, "like"), '`like` would be the same for every row. Write a template, such as "{{ item.text }}".'
    yield from _embedding_problems(how.embedding, project, key)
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


def nearest_field_problems(step: PromptStep, rows: Outline, item: Outline) -> Iterator[str]:
    """`rows` are those of `from`."""
    assert step.nearest
    if isinstance(rows, MappingOf | SomeText):
        yield f"`from` needs a list of rows, but gives {'text' if isinstance(rows, SomeText) else 'a mapping'}."
    yield from (f"for `by`, {problem}" for name in step.nearest.by if (problem := lack_of(element_of(rows), name)))
    if isinstance(item, Absent) and not step.choose:
        yield "`examples` with `from` needs a `for_each`: each is shown as the prompt for its row."
    elif step.nearest.like is None and (isinstance(item, Absent) or all(lack_of(item, n) for n in step.nearest.by)):
        yield 'the item has none of the `by` fields. Say what to compare, such as `like: "{{ item.name }}"`.'


def group_problems(step: GroupStep, rows: Outline, project: Catalog) -> Iterator[str]:
    yield from (problem for _, problem in _embedding_problems(step.group.embedding, project, "group"))
    if any(map(is_template, step.group.by)):
        yield "`by` is the name of a field, such as text."
    if isinstance(rows, MappingOf | SomeText):
        yield f"`group` needs a list of rows, but gets {'text' if isinstance(rows, SomeText) else 'a mapping'}."
    elif isinstance(row := element_of(rows), SomeText):
        yield "`group` needs rows with fields, but gets texts. Give the step that makes them `merge: NAME`."
    else:
        names = (name for name in step.group.by if not is_template(name))
        yield from (f"for `by`, {problem}" for name in names if (problem := lack_of(row, name)))


def group_outline(step: GroupStep, rows: Outline) -> Outline:
    return ListOf(overlaid(element_of(rows), MappingOf({"group": None}, f'a row of "{step.id}"')))


def _is_label(field: Json) -> bool:
    if not isinstance(field, dict):
        return False
    return "enum" in field or FROM_DATA in field or field.get("type") in ("boolean", ["boolean", "null"])


def _embedding_problems(embedding: str | Embedding | None, project: Catalog, key: str) -> Problems:
    config = project.config
    name = embedding.provider if isinstance(embedding, Embedding) else embedding
    # A local model is OWNER/NAME on the hub, or a path.
    if isinstance(embedding, str) and ("/" in embedding or "${" in embedding or (project.root / embedding).exists()):
        return
    yield from unknown_name(project, "provider", name, config.providers, key, "embedding")
    kind = provider_class(config, name) if name and name in config.providers else None
    if name and kind and (kind.embed is Provider.embed or config.providers[name].type == "anthropic"):
        yield (key, "embedding"), f'provider "{name}" cannot embed texts. Use one of type local or openai.'
