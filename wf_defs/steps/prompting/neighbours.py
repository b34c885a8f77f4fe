"""The rows of another list that are most like an item: as `examples` for it, or to `choose` among."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

from wf_defs.spec.shapes.quotes import as_asked
from wf_defs.spec.shapes.typed import parsed, resolved
from wf_defs.spec.steps.learning import Embedding
from wf_defs.spec.steps.prompt import CORRECTIONS, NearestExamples, PromptStep
from wf_defs.spec.templates import evaluate, render, render_lazily, render_text
from wf_defs.spec.templating.data import as_text, choices, holds_placeholder, is_placeholder, kind_of
from wf_defs.spec.templating.lazy import Layer
from wf_defs.spec.templating.references import Template, references, templates_in
from wf_defs.steps.base import Scope, Services, StepContext
from wf_defs.steps.data.embedding import RowVectors, Watch
from wf_resources.errors import BadReply, ItemError, StepError
from wf_resources.likeness import Likeness, plain_text
from wf_resources.scoring import fields_of, has_field, spelling
from wf_resources.values import Json, LongList, digest, encode

_SEARCHES_KEPT = 200_000
"""An item's task is rendered before the step starts, and again for each attempt."""


class _Pool:
    """`answers` go with the rows of examples. From `first_item` on, the rows are the step's own items."""

    def __init__(self, rows: Sequence[Json], answers: list[Json], by: list[str], key: str | None) -> None:
        self.rows, self.answers = rows, answers
        self.first_item: int | None = None
        self.texts = [_text_of(row, by) for row in rows]
        self.gaps = {index for index, row in enumerate(rows) if row is None}
        self.namesakes: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for index, row in enumerate(rows) if answers else ():
            for name in _names(row, [self.texts[index]], key):
                self.namesakes[name].append(index)
        self.is_embedded = False
        self.likeness: Likeness | None = None


class Neighbours:
    def __init__(self, step: PromptStep, context: StepContext) -> None:
        assert step.nearest
        self._step, self._how, self._context = step, step.nearest, context
        self._user = "`choose`" if step.choose else "`examples`"
        self._key, self._alias = context.listing.key, context.listing.alias
        self._is_shared = not any(map(context.varies, _references(self._how.source)))
        self._pools: dict[str, _Pool] = {}
        self._nearest = lru_cache(_SEARCHES_KEPT if self._is_shared else 1)(self._search)
        self._embeds = bool(self._how.embedding) and not context.preview
        named = _references([step.prompt, step.attach])
        others = sorted(name[0] for name in named if context.varies(name) and name[0] not in ("item", self._alias))
        if others and not step.choose:
            raise StepError(
                f"Each example is shown as the prompt for its row, but the prompt reads `{others[0]}`, which an "
                "example does not have. Let it read only `item`, and what all items share."
            )

    def examples(self, scope: Scope) -> Iterator[tuple[Scope, Json]]:
        """The scope of each and its answer, the nearest last."""
        pool, indices = self._found(scope)
        return ((self._scope_of(pool.rows[index], scope), pool.answers[index]) for index in reversed(indices))

    def nearest_answer(self, scope: Scope) -> Json:
        pool, indices = self._found(scope)
        return pool.answers[indices[0]] if indices else None

    def offered(self, scope: Scope) -> list[Json]:
        pool, indices = self._found(scope)
        return [pool.rows[index] for index in indices]

    def line(self, row: Json) -> str:
        return encode(dict(zip(self._how.by, fields_of(row, self._how.by), strict=True))).decode()

    def present(self, row: Json, scope: Scope) -> Json:
        """A row that a person chose, as the list has it now. Raises ItemError."""
        rows = self._pool(scope).rows
        if row is None or row in rows:
            return row
        alike = [each for each in rows if each is not None and self.line(each) == self.line(row)]
        if len(alike) != 1:
            raise ItemError(f"`from` no longer has the row that was chosen: {self.line(row)}")
        return alike[0]

    async def embed(self, scopes: Iterable[Scope], watch: Watch) -> None:
        """Makes and keeps every vector that these items will need, so that rendering a task calls no model."""

        def texts() -> Iterator[str]:
            for scope in scopes:
                with contextlib.suppress(ItemError):  # The item fails with it when it is rendered.
                    pool = self._pool(scope)
                    yield from () if pool.is_embedded else pool.texts
                    pool.is_embedded = True
                    yield self._like(scope)

        await self._vectors.keep(texts(), watch, self._user)

    @cached_property
    def _vectors(self) -> RowVectors:
        services = self._context.services
        return services.keep(("vectors", self._context.key), lambda: _KeptForRun(services, self._how.embedding)).vectors

    def _found(self, scope: Scope) -> tuple[_Pool, Sequence[int]]:
        pool, like, item = self._pool(scope), self._like(scope), scope.get("item")
        names = _names(item, [like, _text_of(item, self._how.by)], self._key) if pool.answers else ()
        before = None if pool.first_item is None else pool.first_item + scope["index"]
        return pool, self._nearest(pool, like, before, names)

    def _search(self, pool: _Pool, like: str, before: int | None, names: Sequence[tuple[str, str]]) -> Sequence[int]:
        if not pool.rows:
            return ()
        if pool.likeness is None:
            pool.likeness = Likeness(pool.texts, self._vectors.of(pool.texts) if self._embeds else None)
        vector = self._vectors.of([like])[0] if self._embeds else None
        without = pool.gaps.union(*(pool.namesakes.get(name, ()) for name in names))
        return pool.likeness.nearest(like, self._how.limit, vector, before=before, without=without)

    def _like(self, scope: Scope) -> str:
        if self._how.like is not None:
            return self._context.services.secrets.mask_text(render_text(self._how.like, scope))
        item = scope["item"]
        if not isinstance(item, dict):
            return as_text(item)
        if not (any(has_field(item, name) for name in self._how.by) or holds_placeholder(item)):
            advice = 'Say what to compare, such as `like: "{{ item.name }}"`.'
            raise ItemError(f'{self._user} goes by "{self._how.by[0]}", and this item has no such field. {advice}')
        return _text_of(item, self._how.by)

    def _pool(self, scope: Scope) -> _Pool:
        if self._is_shared and self._pools:
            return self._pools[""]
        if self._how.source == CORRECTIONS:
            return self._pools.setdefault("", self._of_corrections(scope))
        rows = render_lazily(self._how.source, scope)
        if not (is_placeholder(rows) or isinstance(rows, list | LongList)):
            raise self._fault(f"`from` must give a list of rows, but gives {kind_of(rows)}.")
        rows = [] if is_placeholder(rows) else list(rows)
        if (name := "" if self._is_shared else digest(rows)) not in self._pools:
            self._pools = {name: self._of_rows(rows, scope)}
        return self._pools[name]

    def _of_rows(self, rows: list[Json], scope: Scope) -> _Pool:
        filled, by = [row for row in rows if row is not None], self._how.by
        if other := [row for row in filled if not isinstance(row, dict)][:1]:
            raise self._fault(f"`from` must give rows with fields, but has {kind_of(other[0])}.")
        for name in by if filled and not holds_placeholder(filled[0]) else ():
            if not any(has_field(row, name) for row in filled):
                raise self._fault(f'no row of `from` has a field "{name}".{choices(name, filled[0], "The fields are")}')
        if not rows and self._is_shared and not self._context.preview:
            self._context.observer.warn(f"The list that {self._user} takes its rows from is empty.")
        if self._step.choose:
            return self._of_choices(rows, scope)
        pool = self._of_examples(((row, self._answer_in(row, scope)) for row in filled), scope)
        if filled and not pool.rows and self._is_shared and not self._context.preview:
            raise self._fault("no row of `from` has an answer that fits the step. Name it with `reply`.")
        return pool

    def _of_corrections(self, scope: Scope) -> _Pool:
        kept = [(each.given.item, each.output) for each in self._context.corrections() if each.given]
        return self._of_examples(((row, as_asked(output, self._step.json_schema)) for row, output in kept), scope)

    def _of_examples(self, answered: Iterable[tuple[Json, Json]], scope: Scope) -> _Pool:
        """A row with no answer is no example. Nor is one that the step could not be given, or answer so."""
        shape, rows, answers, faults = self._context.shape, [], [], []
        for row, answer in answered:
            if answer is None:
                continue
            try:
                answer = shape.asked.conform(answer) if shape else answer
                render_text(self._step.prompt, self._scope_of(row, scope))
                if not _text_of(row, self._how.by):
                    raise BadReply(f'It has no "{self._how.by[0]}".')
            except ItemError as error:
                faults.append(str(error))
            else:
                rows.append(row)
                answers.append(answer)
        if faults:
            self._context.observer.warn(f"`examples` leaves out {len(faults):,} of its rows. The first: {faults[0]}")
        return _Pool(rows, answers, self._how.by, self._key)

    def _answer_in(self, row: Json, scope: Scope) -> Json:
        how, schema = self._how, self._context.shape.schema if self._context.shape else {}
        assert isinstance(how, NearestExamples)
        fields = schema.get("properties", {})
        if how.reply is None:
            answer = dict(zip(fields, fields_of(row, list(fields)), strict=True))
        else:
            answer = render(how.reply, self._scope_of(row, scope))
        if not any(map(spelling, answer.values() if isinstance(answer, dict) else [answer])):
            return None
        if not (fields and isinstance(answer, dict)):
            return parsed(answer, schema) if schema else answer
        answer = as_asked(answer, schema)
        return {name: parsed(value, resolved(fields.get(name), schema)) for name, value in answer.items()}

    def _of_choices(self, rows: list[Json], scope: Scope) -> _Pool:
        """Where the step goes through these rows, or some of them, no item is offered itself or a later item."""
        written, by = self._context.listing.for_each, self._how.by
        if written is None or not self._is_shared or "index" not in scope:
            return _Pool(rows, [], by, None)
        ours = set(references(Template((), written, True))) if isinstance(written, str) else _references(written)
        theirs = _references(self._how.source)
        # Two steps may well give equal lists.
        our_steps, their_steps = ({name[1:2] for name in each if name[0] == "steps"} for each in (ours, theirs))
        if our_steps and their_steps and our_steps.isdisjoint(their_steps):
            return _Pool(rows, [], by, None)
        items = list(evaluate(written, scope) if isinstance(written, str) else render(written, scope))
        others = [] if items == rows else _rest(rows, items) if theirs and theirs <= ours else None
        pool = _Pool(rows if others is None else others + items, [], by, None)
        pool.first_item = None if others is None else len(others)
        return pool

    def _scope_of(self, row: Json, scope: Scope) -> Scope:
        return Layer({"item": row, self._alias or "item": row}, scope)

    def _fault(self, problem: str) -> Exception:
        return (StepError if self._is_shared else ItemError)(f"In {self._user}, {problem}")


class _KeptForRun:
    def __init__(self, services: Services, embedding: str | Embedding | None) -> None:
        self.vectors = RowVectors(services, embedding, 0)

    async def close(self) -> None:
        self.vectors.close()


def _references(value: Json) -> set[tuple[str, ...]]:
    return {name for template in templates_in(value) for name in references(template)}


def _rest(rows: list[Json], items: list[Json]) -> list[Json] | None:
    """The rows that are not among the items. None: an item is not among the rows."""
    wanted, rest = Counter(map(digest, items)), []
    for row in rows:
        if wanted[name := digest(row)]:
            wanted[name] -= 1
        else:
            rest.append(row)
    return None if wanted.total() else rest


def _text_of(row: Json, by: list[str]) -> str:
    if not isinstance(row, dict):
        return spelling(row)
    return "\n".join(filter(None, map(spelling, fields_of(row, by))))


def _names(row: Json, texts: list[str], key: str | None) -> tuple[tuple[str, str], ...]:
    """An example that shares one of these with an item would give its answer away."""
    named = [("text", plain_text(text) or text) for text in texts]
    return tuple(each for each in [*named, ("key", spelling(fields_of(row, [key])[0]) if key else "")] if each[1])
