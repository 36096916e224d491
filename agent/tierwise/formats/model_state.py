"""The tensors that a model passes from one frame to the next."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

StateType = Literal["float32", "int32", "int64"]


@dataclass(frozen=True)
class StateSpec:
    """`output` is fed to `input` on the next frame. `shapes` has its shape at each size of the
    picture, under keys such as "640x480". The first value has that shape too, since a captured or
    compiled graph takes no other."""

    input: str
    output: str
    dtype: StateType = "float32"
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict, hash=False)

    def shape(self, width: int, height: int) -> tuple[int, ...]:
        return self.shapes[f"{width}x{height}"]

    def first_value(self, width: int, height: int) -> NDArray[Any]:
        return np.zeros(self.shape(width, height), self.dtype)
