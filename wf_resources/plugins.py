"""Tables of step kinds, providers and sources. Built-in rows and entry points load alike, on first use."""

import pkgutil
from collections.abc import Mapping
from functools import cached_property
from typing import Generic, TypeVar, cast

from wf_resources.errors import UsageError

T = TypeVar("T")

# The inner class that describes what a user writes in YAML.
_MODELS = {"wf.sources": "Options", "wf.steps": "Spec", "wf.providers": "Settings"}


class Registry(Generic[T]):
    """Maps names to `module:attribute` targets. A built-in name cannot be replaced."""

    def __init__(self, group: str, built_in: Mapping[str, str]) -> None:
        self.group = group
        self.built_in = built_in

    @cached_property
    def installed(self) -> dict[str, str]:
        from importlib.metadata import entry_points

        points = {each.name: each.value for each in entry_points(group=self.group)}
        for name in sorted(points.keys() & self.built_in.keys()):
            raise UsageError(
                f'The plugin "{name}" ({points[name]}) has the name of one of wf\'s own. Rename or remove it.'
            )
        return points

    def names(self) -> list[str]:
        return list({**self.built_in, **self.installed})

    def __contains__(self, name: object) -> bool:
        return name in self.built_in or name in self.installed

    def __getitem__(self, name: str) -> T:
        if name in self.built_in and name not in self.installed:
            return cast(T, pkgutil.resolve_name(self.built_in[name]))
        target = self.installed[name]
        try:
            found = pkgutil.resolve_name(target)
        except Exception as error:
            raise UsageError(f'The plugin "{name}" ({target}) cannot be loaded: {error}. Reinstall it.') from error
        if not isinstance(found, type):
            raise UsageError(f'The plugin "{name}" ({target}) cannot be used: it is not a class.')
        missing = sorted(getattr(found, "__abstractmethods__", ()))
        if not hasattr(found, _MODELS[self.group]):
            missing.insert(0, _MODELS[self.group])
        if missing:
            raise UsageError(f'The plugin "{name}" ({target}) cannot be used: it has no `{missing[0]}`.')
        return cast(T, found)
