"""One variant's way from a frame to tensors, and from tensors to a result."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec, Tensors
from tierwise.formats.release import Release, Variant
from tierwise.formats.settings import VisionSettings
from tierwise.vision.decide.decider import plain_copy
from tierwise.vision.decide.hooks import Frame, Script
from tierwise.vision.input.geometry import Picture, Placement, View
from tierwise.vision.input.preprocess import resize_exactly, to_tensor
from tierwise.vision.tasks import TASKS


@dataclass(frozen=True)
class Stage:
    model: ModelSpec
    width: int
    height: int
    script: Script = field(default_factory=Script)

    @classmethod
    def of(cls, release: Release, variant: Variant, script: Script) -> "Stage":
        return cls(release.models[variant.model], variant.width, variant.height, script)

    @property
    def can_prepare_early(self) -> bool:
        """A user's hook may leave something of this frame for `decode`."""
        return not self.script.hooks("preprocess")

    def placement(self, frame: Picture, settings: VisionSettings) -> Placement:
        return View.of(
            frame, self.model.input, (self.width, self.height), settings.camera
        ).placement

    def prepare(self, frame: Picture, settings: VisionSettings) -> tuple[Tensors, View]:
        spec = self.model.input
        view = View.of(frame, spec, (self.width, self.height), settings.camera)
        state = self.model.first_state(self.width, self.height)
        for hook in self.script.hooks("preprocess"):
            offered = {"frame": Frame(frame), "settings": settings.settings}
            offered["pixels"] = view.pixels() if "pixels" in hook.parameters else None
            made = self.script.call(hook, settings.hook_timeout_ms, **offered)
            return {spec.name: self._as_input(made), **state}, view
        return {spec.name: to_tensor(view.pixels(), spec), **state}, view

    def decode(self, outputs: Tensors, view: View, settings: VisionSettings) -> Any:
        for hook in self.script.hooks("decode"):
            result = self.script.call(
                hook,
                settings.hook_timeout_ms,
                outputs=self.model.without_state(outputs),
                to_frame=view.to_frame,
                size=(self.width, self.height),
                labels=self.model.labels,
                frame=Frame(view.frame),
                settings=settings.settings,
            )
            return result if hasattr(result, "to_plain") else _as_json(result)
        return self.decode_as_declared(outputs, view, settings)

    def decode_as_declared(self, outputs: Tensors, view: View, settings: VisionSettings) -> Any:
        outputs = self.model.without_state(outputs)
        return TASKS[self.model.task].decode(outputs, self.model, view, settings)

    def prepare_picture(self, picture: NDArray[np.uint8]) -> Tensors:
        pixels = resize_exactly(picture, self.width, self.height)
        state = self.model.first_state(self.width, self.height)
        return {self.model.input.name: to_tensor(pixels, self.model.input), **state}

    def signature(self, outputs: Tensors) -> NDArray[np.float64]:
        size = (self.width, self.height)
        return TASKS[self.model.task].signature(self.model.without_state(outputs), self.model, size)

    def _as_input(self, made: Any) -> NDArray[Any]:
        """Checked here, so that a hook's mistake is not blamed on the plan."""
        shape = self.model.input.shape(self.width, self.height)
        if not isinstance(made, np.ndarray) or made.shape not in (shape, shape[1:]):
            found = getattr(made, "shape", type(made).__name__)
            problem = f"The preprocess hook returned {found}. Return an array of shape {shape}."
            raise TierwiseError("hook_error", problem)
        if not np.isfinite(made).all():
            raise TierwiseError("hook_error", "The preprocess hook returned NaN or infinity.")
        return made.reshape(shape).astype(self.model.input.dtype, copy=False)


def _as_json(result: Any) -> Any:
    try:
        return plain_copy(result)
    except (TypeError, ValueError) as error:
        problem = f"What the decode hook returned cannot be sent: {error}."
        raise TierwiseError("hook_error", problem) from None
