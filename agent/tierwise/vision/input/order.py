"""A model's input as an order to whoever runs the model, so that no pixel passes through Python."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import Tensors
from tierwise.formats.model_input import InputSpec
from tierwise.vision.input.crop import Crop
from tierwise.vision.input.geometry import Picture
from tierwise.vision.input.preprocess import LUMA
from tierwise.vision.input.warp import Warp

# For red, green and blue: a share of each stored channel, and a number to add.
Colours = Sequence[Sequence[float]]
AS_RGB = ((1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 1, 0))


@dataclass
class Order:
    frame: Picture
    warp: Warp
    spec: InputSpec
    # Whoever carries it out sets this, so that it is not counted as the model's time.
    took_ms: float = 0

    @classmethod
    def of(cls, picture: Picture, warp: Warp, spec: InputSpec) -> "Order":
        while isinstance(picture, Crop):
            warp, picture = picture.on_frame(warp), picture.frame
        return cls(picture, warp, spec)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.spec.shape(self.warp.width, self.warp.height)


Feeds = dict[str, NDArray[Any] | Order]


def made(feeds: Feeds) -> Tensors:
    """The feeds as arrays."""
    return {
        name: f.frame.read(f.warp, f.spec) if isinstance(f, Order) else f
        for name, f in feeds.items()
    }


def packed(
    warp: Warp, spec: InputSpec, size: tuple[int, int], colours: Colours = AS_RGB
) -> NDArray[np.float32]:
    """An order as the browser's executors read it, for a picture of this size. See `Row`."""
    tables: list[NDArray[Any]] = []
    if patch := warp.patch(*size):
        left, top, right, bottom = patch.box
        tables.append(_weights(warp.filter, left, right, patch.width, size[0]))
        tables.append(_weights(warp.filter, top, bottom, patch.height, size[1]))
        warp, size = patch.warp, (patch.width, patch.height)
    taps = [table.shape[1] - 1 for table in tables] or [0, 0]
    padding: Any = (warp.padding,) * 3 if isinstance(warp.padding, int) else warp.padding
    places = (2, 1, 0) if spec.color == "BGR" else (0, 1, 2)
    if spec.color == "gray":
        places, padding = (0, 0, 0), [round(LUMA @ padding)] * 3
        colours = [(LUMA @ colours).tolist()] * 3
    gains, biases = [1.0] * 3, [0.0] * 3
    if spec.dtype != "uint8":
        mean, std = spec.mean * 3, spec.std * 3
        gains, biases = [spec.scale / std[p] for p in places], [-mean[p] / std[p] for p in places]
    step, plane = (1, warp.width * warp.height) if spec.layout == "NCHW" else (spec.channels, 1)
    (a, b, c, d, e, f), (*edges, slope) = warp.to_indices, warp.fade
    head = np.array(
        (
            *(a, b, c, warp.width, d, e, f, warp.height, *edges, *size, *taps),
            *(*colours[0], *colours[1], *colours[2], *padding, slope),
            *(
                *gains,
                step,
                *biases,
                spec.channels,
                *[plane * place for place in places],
                warp.steps,
            ),
        ),
        np.float32,
    )
    return np.concatenate([head, *tables], axis=None, dtype=np.float32) if tables else head


def _weights(filter_name: str, start: float, end: float, count: int, side: int) -> NDArray[Any]:
    """Scales a stretch of one axis as Pillow does. Each of `count` rows has the first pixel that it
    mixes, and then the weights."""
    scale = (end - start) / count
    centres = start + scale * (np.arange(count)[:, None] + 0.5)
    if filter_name == "nearest":
        return np.hstack([np.floor(centres).clip(0, side - 1), np.ones_like(centres)])
    unit = max(scale, 1)
    reach = unit * (2 if filter_name == "bicubic" else 1)
    taps = min(math.ceil(2 * reach), side)
    first = np.floor(centres - reach + 0.5).clip(0, side - taps)
    far = np.minimum(abs(first + np.arange(taps) + 0.5 - centres), reach) / unit
    weights = 1 - far
    if filter_name == "bicubic":  # Keys' cubic, with a = -0.5
        weights *= np.where(far < 1, 1 + far - 1.5 * far**2, 0.5 * (far - 2) ** 2)
    return np.hstack([first, weights / weights.sum(1, keepdims=True)])
