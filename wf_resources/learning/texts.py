"""Takes from a prompt the part that differs between rows. The instruction that all share would drown it."""

from collections.abc import Sequence


class Boilerplate:
    """What a sample of the prompts has in common: whole lines, a start and an end."""

    def __init__(self, prompts: Sequence[str]) -> None:
        self._lines = set(prompts[0].split("\n")).intersection(*(prompt.split("\n") for prompt in prompts[1:]))
        rests = [self._own_lines(prompt) for prompt in prompts]
        self._start = shared_start(rests)
        self._end = shared_start([rest.removeprefix(self._start)[::-1] for rest in rests])[::-1]

    def inside(self, prompt: str) -> str:
        return self._own_lines(prompt).removeprefix(self._start).removesuffix(self._end)

    def _own_lines(self, prompt: str) -> str:
        return "\n".join(line for line in prompt.split("\n") if line not in self._lines)


def shared_start(texts: list[str]) -> str:
    """It does not end inside a word, in scripts that have spaces."""
    least, most = min(texts), max(texts)
    start = least[: next((at for at, letter in enumerate(least) if letter != most[at]), len(least))]
    while start[-1:].isalnum() and start[-1].isascii():
        start = start[:-1]
    return start
