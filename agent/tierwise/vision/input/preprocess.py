"""From RGB pixels to the model's input tensor."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model_input import InputSpec

# ITU-R BT.601, as in Pillow's "L" mode.
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# A verification picture is cut into this many strips for a model that reads lines.
STRIPS = 5


def to_tensor(rgb: NDArray[np.uint8], spec: InputSpec) -> NDArray[Any]:
    planes: NDArray[Any] = rgb.transpose(2, 0, 1)
    if spec.color == "BGR":
        planes = planes[::-1]
    elif spec.color == "gray":
        planes = np.rint(rgb @ LUMA)[None]
    planes = planes.astype(spec.dtype, order="C")
    if spec.dtype != "uint8":
        std = np.array(spec.std, np.float32)[:, None, None]
        planes *= spec.scale / std
        planes -= np.array(spec.mean, np.float32)[:, None, None] / std
    if spec.layout == "NHWC":
        planes = np.ascontiguousarray(planes.transpose(1, 2, 0))
    return planes[None]


def as_line(rgb: NDArray[np.uint8], length: float) -> NDArray[np.uint8]:
    """A picture's strips from the top, end to end. `length` is in heights of a strip."""
    rows = max(1, len(rgb) // STRIPS)
    line = np.hstack([rgb[top : top + rows] for top in range(0, len(rgb) - rows + 1, rows)])
    return line.take(np.arange(max(1, round(rows * length))), axis=1, mode="wrap")


def resize_exactly(rgb: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
    """Nearest-neighbour scaling in integers, so that every platform gets the same pixels."""
    rows = np.arange(height) * rgb.shape[0] // height
    columns = np.arange(width) * rgb.shape[1] // width
    return np.asarray(rgb.take(rows, axis=0).take(columns, axis=1))
