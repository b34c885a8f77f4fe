"""Apart from `summary`, whose imports would slow `wf check`."""


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
