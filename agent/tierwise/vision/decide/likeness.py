"""Finds the example that an object's keypoints are most like."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.anatomy import Examples

# Among examples of the same shape, the one that is turned most alike wins. Sideways counts less
# than upwards, so that a left hand still finds the examples of a right hand.
WEIGHT_OF_DIRECTION, WEIGHT_SIDEWAYS = 0.02, 0.5


class Match(NamedTuple):
    """`example` is None if no example is within reach. `distance` is then that of the nearest."""

    example: int | None
    distance: float


class Likeness:
    """A shape is the distances between all pairs of points, as a vector of length 1. It is the same
    for a larger, a turned and a mirrored object."""

    def __init__(self, examples: Examples) -> None:
        self._labels = examples.labels
        self._starts, self._ends = np.triu_indices(len(examples.points), 1)
        self._shapes = self._shapes_of(np.array(examples.shapes, np.float32)).T.copy()
        self._directions = _directions(np.array(examples.pictured, np.float32))

    def distances(self, placed: NDArray[Any]) -> NDArray[Any]:
        """From each object to each example."""
        return np.asarray(np.sqrt(abs(2 - 2 * (self._shapes_of(placed) @ self._shapes))))

    def best(self, distances: NDArray[Any], pictured: NDArray[Any], reach: float) -> Match:
        """For one object. `pictured` has its points in the upright picture."""
        near = (distances <= reach).nonzero()[0].tolist()
        if len({self._labels[example] for example in near}) < 2:
            nearest = int(distances.argmin())
            return Match(nearest if near else None, float(distances[nearest]))
        agreement = self._directions[near] @ _directions(pictured[None])[0]
        best = near[(distances[near] ** 2 - WEIGHT_OF_DIRECTION * agreement).argmin()]
        return Match(best, float(distances[best]))

    def _shapes_of(self, placed: NDArray[Any]) -> NDArray[Any]:
        lines = placed.take(self._starts, 1) - placed.take(self._ends, 1)
        squares = np.einsum("opc,opc->op", lines, lines)
        return np.asarray(np.sqrt(squares / (squares.sum(1, keepdims=True) + 1e-20)))


def _directions(pictured: NDArray[Any]) -> NDArray[Any]:
    spread = (pictured - pictured.mean(1, keepdims=True)) * (WEIGHT_SIDEWAYS, 1)
    flat = spread.reshape(len(spread), -1)
    return np.asarray(flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 1e-20))
