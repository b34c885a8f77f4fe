"""Mappings for templates' scopes, whose values cost nothing until a template names them."""

from collections.abc import Callable, Iterator, Mapping

from wf_resources.values import Json


class Lazy(Mapping[str, Json]):
    """Computes each value once, when it is first read."""

    __slots__ = ("_sources", "loaded")

    def __init__(self, sources: Mapping[str, Callable[[], Json]]) -> None:
        self._sources = sources
        self.loaded: dict[str, Json] = {}

    def __getitem__(self, name: str) -> Json:
        if name not in self.loaded:
            self.loaded[name] = self._sources[name]()
        return self.loaded[name]

    def source(self, name: str) -> Callable[[], Json]:
        return self._sources[name]

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)


class Layer(Mapping[str, Json]):
    """Some names laid over others: a ChainMap that is read-only, and quick enough to make for every item."""

    __slots__ = ("_over", "_under")

    def __init__(self, over: Mapping[str, Json], under: Mapping[str, Json]) -> None:
        self._over, self._under = over, under

    def __getitem__(self, name: str) -> Json:
        return self._over[name] if name in self._over else self._under[name]

    def __contains__(self, name: object) -> bool:
        return name in self._over or name in self._under

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._under, *self._over]))

    def __len__(self) -> int:
        return sum(1 for _ in self)
