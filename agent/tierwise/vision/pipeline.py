"""One variant's way from a frame to tensors, and from tensors to a result."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tierwise.spec import ModelSpec, Tensors, VisionSettings
from tierwise.vision import classify
from tierwise.vision.geometry import Picture, Placement, Rect, place
from tierwise.vision.preprocess import resize_exactly, to_tensor


@dataclass(frozen=True)
class Pipeline:
    model: ModelSpec
    width: int
    height: int

    def prepare(self, frame: Picture, settings: VisionSettings) -> tuple[Tensors, Placement]:
        whole = Rect(0, 0, frame.width, frame.height)
        placement = place(whole, self.model.input, self.width, self.height)
        return self._feeds(frame.render(placement)), placement

    def decode(
        self, outputs: Tensors, context: Placement, settings: VisionSettings
    ) -> classify.Classification:
        return classify.decode(outputs, self.model, settings)

    def prepare_picture(self, picture: NDArray[np.uint8]) -> Tensors:
        return self._feeds(resize_exactly(picture, self.width, self.height))

    def signature(self, outputs: Tensors) -> NDArray[np.float64]:
        return classify.signature(outputs, self.model)

    def _feeds(self, rgb: NDArray[np.uint8]) -> Tensors:
        return {self.model.input.name: to_tensor(rgb, self.model.input)}
