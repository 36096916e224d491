"""Undoes what a GPU does to a frame's colours.

WebGPU converts a video's primaries and gamma to sRGB's, each browser and system in its own way. A
model's own preprocessing does no such thing, and nor does the CPU's executor.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_CORRECTIONS = np.zeros(1, np.float32)
# A difference of this many levels is only rounding.
ROUNDING = 2
CURVE_POINTS = 64


def corrections_for(shown: NDArray[Any], wanted: NDArray[Any]) -> NDArray[np.float32]:
    """From the levels that the GPU and the CPU read of the known picture. It gives a 3 by 3 matrix
    that acts on light, and then a curve from sRGB's levels to the wanted ones."""
    if np.abs(shown - wanted).max() <= ROUNDING:
        return NO_CORRECTIONS
    # A change of primaries leaves grey alone, so the last row shows the gamma by itself.
    shown_grey, wanted_grey = shown[-1, :, 1], wanted[-1, :, 1]
    after, before = _light(shown), _light(np.interp(wanted, wanted_grey, shown_grey))
    matrix = _inverse(after.T @ after) @ after.T @ before
    curve = np.interp(np.linspace(0, 255, CURVE_POINTS), shown_grey, wanted_grey)
    return np.concatenate([matrix.T, curve], axis=None, dtype=np.float32)


def _inverse(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    cofactors = np.cross(matrix[[1, 2, 0]], matrix[[2, 0, 1]])
    return np.asarray(cofactors.T / (matrix[0] @ cofactors[0]))


def _light(levels: NDArray[Any]) -> NDArray[np.float64]:
    shares = levels.reshape(-1, 3).astype(np.float64) / 255
    return np.where(shares <= 0.04045, shares / 12.92, ((shares + 0.055) / 1.055) ** 2.4)
