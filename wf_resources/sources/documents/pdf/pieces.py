"""What a page's layout is made of."""

from dataclasses import dataclass
from operator import attrgetter

LEFT, RIGHT, BASE, ORDER, TEXT = map(attrgetter, ("left", "right", "base", "order", "text"))


@dataclass(slots=True)
class Piece:
    """Words that were drawn one after the other, close together on one baseline. `base` grows upwards."""

    left: float
    right: float
    base: float
    height: float
    text: str
    order: int
