"""Questions about names that point at other names."""

from collections.abc import Iterable, Mapping

Graph = Mapping[str, Iterable[str]]


def reachable(start: str, graph: Graph) -> dict[str, str]:
    """All that `start` leads to, each with the name from which it is first reached."""
    found: dict[str, str] = {}
    pending = [start]
    for name in pending:
        for other in graph.get(name, ()):
            if other not in found:
                found[other] = name
                pending.append(other)
    return found


def cycle_through(start: str, graph: Graph) -> list[str]:
    """The shortest way from `start` back to it, with both ends. Empty if there is none."""
    reached_from = reachable(start, graph)
    if start not in reached_from:
        return []
    way = [start, reached_from[start]]
    while way[-1] != start:
        way.append(reached_from[way[-1]])
    return way[::-1]
