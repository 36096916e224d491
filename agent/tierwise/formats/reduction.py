"""Ways for a runtime to shrink a large output before it is copied to Python. A runtime is free to
ignore them, and send the whole output."""

from typing import Literal, NamedTuple, TypedDict

# The name under which a mask comes back, in place of its output.
REDUCED_MASK = "tierwise: mask"


class ToBytes(TypedDict):
    """Turns values from 0 to 1, or their logits, into bytes from 0 to 255."""

    kind: Literal["bytes"]
    output: str
    result: str
    areLogits: bool


class ArgMax(TypedDict):
    """Picks each pixel's best class, from (1, height, width, classes) or (1, classes, height,
    width)."""

    kind: Literal["argmax"]
    output: str
    result: str
    isChannelsLast: bool


class BestRows(TypedDict):
    """Keeps up to `most` of the best boxes that score `least` or more, in their original order.

    A box has `classes` class scores, starting at index `first`, and its score is the highest of
    them. If `hasObjectness`, that score is multiplied by the value just before them.
    """

    kind: Literal["rows"]
    output: str
    isTransposed: bool
    first: int
    classes: int
    hasObjectness: bool
    least: float
    most: int


Reduction = ToBytes | ArgMax | BestRows


class Wanted(NamedTuple):
    """Which outputs a run should return, and how to shrink them. `outputs=None` means all."""

    outputs: list[str] | None = None
    reduction: Reduction | None = None


EVERYTHING = Wanted()
