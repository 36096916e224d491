"""One variant's way from a frame to tensors, and from tensors to a result."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec, Tensors
from tierwise.formats.reduction import EVERYTHING, Wanted
from tierwise.formats.release import ModelVariant, Release
from tierwise.formats.settings import Camera, VisionSettings
from tierwise.formats.stages import FIRST_STAGE, StageSpec
from tierwise.vision.decide.decider import plain_copy
from tierwise.vision.decide.hooks import Frame, Script
from tierwise.vision.input.geometry import Picture, View
from tierwise.vision.input.order import Feeds, Order, made
from tierwise.vision.input.pieces import Span, spans_of
from tierwise.vision.input.preprocess import as_line, resize_exactly, to_tensor
from tierwise.vision.tasks import TASKS
from tierwise.vision.tasks.embed import Embedding
from tierwise.vision.tasks.text import Text

AS_IT_IS = Camera()


@dataclass(frozen=True)
class Stage:
    model: ModelSpec
    width: int
    height: int
    script: Script = field(default_factory=Script)
    # A crop has already been turned and mirrored as the camera settings ask.
    sees_crops: bool = False
    clips_boxes: bool = True
    # A variant's id alone is not enough, since the next release may give it other weights.
    embedding_space: str = ""
    # One frame is seen as the last one was, unless its size or the camera's settings have changed.
    _last_view: dict[tuple[int, int], tuple[Any, ...]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, release: Release, variant: ModelVariant, script: Script) -> "Stage":
        model, space = release.models[variant.model], f"{variant.id}/{variant.file.sha256[:12]}"
        stage = cls(model, variant.width, variant.height, script, embedding_space=space)
        return stage.named(variant.stage, release.stages) if release.stages else stage

    def named(self, name: str, specs: Mapping[str, StageSpec]) -> "Stage":
        """As that stage of a pipeline."""
        is_refined = any(s.refines and s.crop and s.crop.of == name for s in specs.values())
        sees_crops = name != FIRST_STAGE and specs[name].crop is not None
        script = self.script.of_stage(name)
        return replace(self, script=script, sees_crops=sees_crops, clips_boxes=not is_refined)

    @cached_property
    def on_crops(self) -> "Stage":
        return replace(self, sees_crops=True)

    def at_width(self, width: int) -> "Stage":
        return self if width == self.width else replace(self, width=width)

    @cached_property
    def widths(self) -> list[int]:
        return sorted({self.width, *self.model.input.widths})

    @cached_property
    def reads_lines(self) -> bool:
        return self.model.task == "text" and self.model.input.resize == "line"

    def width_for(self, line: Picture) -> int:
        needed = line.width * self.height / line.height
        return next((width for width in self.widths if width >= needed), self.widths[-1])

    def spans(self, picture: Picture) -> list[Span]:
        """The pieces in which a picture is read, if it is a line that is too long for any input."""
        spans = spans_of(picture, self.widths[-1] / self.height) if self.reads_lines else []
        return spans if len(spans) > 1 else []

    def wanted(self, settings: VisionSettings | None = None) -> Wanted:
        """The outputs that this stage reads. With `settings`, also how the runtime may shrink
        them."""
        task, spec = TASKS[self.model.task], self.model.output
        if task.reads_every_output or self.script.hooks("decode"):
            return EVERYTHING
        names = [*spec.tensor_names(task.tensor_keys(spec)).values()]
        state = [state.output for state in self.model.state]
        is_fed_back = spec.name in state
        reduction = task.reduction(self.model, settings) if settings and not is_fed_back else None
        return Wanted(list(dict.fromkeys(names + state)), reduction)

    def view(self, frame: Picture, settings: VisionSettings) -> View:
        camera = AS_IT_IS if self.sees_crops else settings.camera
        last = self._last_view.get(frame_size := (frame.width, frame.height))
        if last and (view := View(frame, *last)).camera is camera:
            return view
        size = self.width_for(frame) if self.model.input.widths else self.width, self.height
        view = View.of(frame, self.model.input, size, camera, self.clips_boxes)
        self._last_view.clear()
        self._last_view[frame_size] = view[1:]
        return view

    def prepare(self, frame: Picture, settings: VisionSettings) -> tuple[Tensors, View]:
        view = self.view(frame, settings)
        return made(self.feeds(view, settings)), view

    def feeds(self, view: View, settings: VisionSettings) -> Feeds:
        spec = self.model.input
        state = self.model.first_state(self.width, self.height)
        for hook in self.script.hooks("preprocess"):
            offered = {"frame": Frame(view.frame), "settings": settings.settings}
            offered["pixels"] = view.pixels() if "pixels" in hook.parameters else None
            tensor = self.script.call(hook, settings.hook_timeout_ms, **offered)
            return {spec.name: self._as_input(tensor, view.size), **state}
        return {spec.name: Order.of(view.frame, view.warp, spec), **state}

    def decode(self, outputs: Tensors, view: View, settings: VisionSettings) -> Any:
        for hook in self.script.hooks("decode"):
            result = self.script.call(
                hook,
                settings.hook_timeout_ms,
                outputs=self.model.without_state(outputs),
                to_frame=view.to_frame.copy(),
                size=view.size,
                labels=self.model.labels,
                frame=Frame(view.frame),
                settings=settings.settings,
            )
            if self.model.task == "text":
                return _as_text(result)
            return self._with_space(result) if hasattr(result, "to_plain") else _as_json(result)
        return self._with_space(self.decode_as_declared(outputs, view, settings))

    def decode_as_declared(self, outputs: Tensors, view: View, settings: VisionSettings) -> Any:
        outputs = self.model.without_state(outputs)
        return TASKS[self.model.task].decode(outputs, self.model, view, settings)

    def prepare_picture(self, picture: NDArray[np.uint8]) -> Tensors:
        if self.model.input.resize == "line":
            picture = as_line(picture, self.width / self.height)
        pixels = resize_exactly(picture, self.width, self.height)
        state = self.model.first_state(self.width, self.height)
        return {self.model.input.name: to_tensor(pixels, self.model.input), **state}

    def signature(self, outputs: Tensors) -> NDArray[np.float64]:
        size = (self.width, self.height)
        return TASKS[self.model.task].signature(self.model.without_state(outputs), self.model, size)

    def next_state(self, outputs: Tensors) -> Tensors:
        return {state.input: outputs[state.output] for state in self.model.state}

    def _with_space(self, result: Any) -> Any:
        is_unnamed = isinstance(result, Embedding) and not result.space
        return replace(result, space=self.embedding_space) if is_unnamed else result

    def _as_input(self, tensor: Any, size: tuple[int, int]) -> NDArray[Any]:
        """Checked here, so that a hook's mistake is not blamed on the plan."""
        shape = self.model.input.shape(*size)
        if not isinstance(tensor, np.ndarray) or tensor.shape not in (shape, shape[1:]):
            found = getattr(tensor, "shape", type(tensor).__name__)
            problem = f"The preprocess hook returned {found}. Return an array of shape {shape}."
            raise TierwiseError("hook_error", problem)
        if not np.isfinite(tensor).all():
            raise TierwiseError("hook_error", "The preprocess hook returned NaN or infinity.")
        return tensor.reshape(shape).astype(self.model.input.dtype, copy=False)


def _as_text(result: Any) -> Text:
    if not isinstance(result, str | Text):
        problem = f"The decode hook of a text model returned a {type(result).__name__}."
        raise TierwiseError("hook_error", f"{problem} Return a string, or Text.")
    return Text.of(result) if isinstance(result, str) else result


def _as_json(result: Any) -> Any:
    try:
        return plain_copy(result)
    except (TypeError, ValueError) as error:
        problem = f"What the decode hook returned cannot be sent: {error}."
        raise TierwiseError("hook_error", problem) from None
