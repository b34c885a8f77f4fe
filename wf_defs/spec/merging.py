"""How `merge` lays answers over rows."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from wf_defs.spec.steps import BlockStep, Step
from wf_defs.spec.templating.placeholder import TEXT
from wf_resources.errors import StepError
from wf_resources.values import Json


def merged_fields(steps: Iterable[Step]) -> set[str]:
    """The fields that these steps lay over their rows. To replace one of those is a second opinion, and no loss."""
    names: set[str] = set()
    for step in steps:
        if isinstance(step.merge, str):
            names.add(step.merge)
        elif step.merge and isinstance(step, BlockStep) and isinstance(step.output, dict):
            names.update(step.output)
        elif step.merge and isinstance(step.json_schema, dict):
            names.update(step.json_schema.get("properties", ()))
        elif step.merge and isinstance(step, BlockStep) and (inner := getattr(step, "steps", None)):
            names.update(merged_fields([inner[-1].model_copy(update={"merge": True})]))
        elif step.merge and isinstance(template := getattr(step, "template", None), dict):
            names.update(template)
    return names


def has_failed(item: Json) -> bool:
    return isinstance(item, dict) and bool(item.get("_error"))


def overwrites(name: str) -> str:
    return (
        f'`merge` would replace the rows\' own field "{name}". To keep both, give the answer another name, '
        "or put it in a field of its own with `merge: NAME`. To replace it, add `overwrite: true`."
    )


@dataclass(frozen=True)
class Merging:
    merge: bool | str
    clears_error: bool = False
    """The step answers what another has failed to, so a row that it answers has failed no longer."""
    replaceable: Collection[str] | None = None
    """The fields of a row that an answer may replace. None: all."""
    declared: Collection[str] = ()

    @classmethod
    def of(cls, step: Step, merged_by_others: Collection[str]) -> "Merging":
        own = merged_fields([step])
        replaceable = merged_by_others if step.merge is True and not step.overwrite else None
        declared = sorted(own.difference(merged_by_others)) if cls.guards(step) else []
        return cls(step.merge, not own.isdisjoint(merged_by_others), replaceable, declared)

    @staticmethod
    def guards(step: Step) -> bool:
        """Whether its fields must be new to the rows. A template may well repeat a row's own."""
        return step.merge is True and not step.overwrite and step.kind == "prompt"

    def check(self, item: Json) -> None:
        """Raises StepError before anything is paid for, where the answer's fields are known."""
        for name in self.declared if isinstance(item, dict) else ():
            if item.get(name) not in (None, ""):
                raise StepError(overwrites(name))

    def row(self, item: Json, output: Json) -> dict[str, Json]:
        """Raises StepError if the row would lose a value."""
        own = item if isinstance(item, dict) else {"item": item}
        if isinstance(self.merge, str) or not isinstance(output, dict):
            output = {self.merge if isinstance(self.merge, str) else TEXT: output}
        for name in output if self.replaceable is not None else ():
            if own.get(name) not in (None, "", output[name]) and name not in (self.replaceable or ()) and name != TEXT:
                raise StepError(overwrites(name))
        if self.clears_error and "_error" in own:
            own = {name: value for name, value in own.items() if name != "_error"}
        return {**own, **output}

    def failed(self, item: Json, error: str | None) -> dict[str, Json]:
        return {**(item if isinstance(item, dict) else {"item": item}), "_error": error}
