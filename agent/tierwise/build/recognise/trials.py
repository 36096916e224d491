"""Runs a model on a few pictures, each in two places, to see what its outputs mean."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

from tierwise.assets import PHOTOS
from tierwise.build.causes import stop_if_machine_fault
from tierwise.build.project import Size
from tierwise.build.recognise.readings.reading import Evidence, Trial
from tierwise.errors import TierwiseError
from tierwise.formats.model import Tensors
from tierwise.formats.model_input import InputSpec
from tierwise.vision.input.pillow import open_image
from tierwise.vision.input.preprocess import to_tensor

BUNDLED = tuple(PHOTOS / f"{name}.jpg" for name in ("astronaut", "coffee", "cat", "camera"))
MOST_OWN_PICTURES = 3
# In shares of the input's sides. The shift is a multiple of most models' strides.
PICTURE_SIDE, MARGIN, SHIFT = 0.7, 0.025, 0.25
GREY = (114, 114, 114)
RESHAPES = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Cast"}
RESHAPES |= {"QuantizeLinear", "DequantizeLinear"}


class Trials:
    """Runs the trials on one model. They are repeated for each pixel scaling that is asked for."""

    def __init__(
        self,
        model: onnx.ModelProto,
        run: Callable[[Tensors], Tensors],
        size: Size,
        samples: Sequence[Path],
        label_count: int,
        config: Mapping[str, Any],
        alphabets: Sequence[tuple[str, ...]] = (),
    ) -> None:
        self.run, self.size, self.samples = run, size, samples
        self._pictures = readable(samples, MOST_OWN_PICTURES)
        self._pictures += [*(open_image(path).image for path in BUNDLED), coloured_shapes()]
        self._known: dict[str, Any] = {
            "last_operators": _last_operators(model.graph),
            "metadata": {entry.key: entry.value for entry in model.metadata_props},
            "label_count": label_count,
            "config": config,
            "alphabets": alphabets,
        }
        self._by_scaling: dict[Any, Evidence] = {}

    def evidence(self, spec: InputSpec) -> Evidence:
        scaling = (spec.color, spec.scale, spec.mean, spec.std)
        if scaling not in self._by_scaling:
            trials = [self._trial(index, spec) for index in range(len(self._pictures))]
            mirrored = cache(partial(self._mirrored, spec))
            self._by_scaling[scaling] = Evidence(
                self.size,
                trials,
                **self._known,
                mirrored=mirrored,
                shown=partial(self._shown, spec),
            )
        return self._by_scaling[scaling]

    def _mirrored(self, spec: InputSpec) -> list[tuple[Tensors, Tensors]]:
        def run(pixels: NDArray[np.uint8]) -> Tensors:
            return self.run({spec.name: to_tensor(pixels, spec)})

        wholes = (np.asarray(ImageOps.fit(picture, self.size)) for picture in self._pictures)
        return [(run(pixels), run(pixels[:, ::-1])) for pixels in wholes]

    def _shown(self, spec: InputSpec, picture: Image.Image, keys: Mapping[str, Any]) -> Tensors:
        own = {k: tuple(v) if isinstance(v, list) else v for k, v in keys.items()}
        spec = spec if spec.color == "gray" else replace(spec, **own)  # type: ignore[arg-type]
        try:
            return self.run({spec.name: to_tensor(np.asarray(picture), spec)})
        except Exception as error:  # onnxruntime's errors share no narrower base class
            stop_if_machine_fault(error)
            return {}

    def _trial(self, index: int, spec: InputSpec) -> Trial:
        shift = (0.0, SHIFT) if index % 2 else (SHIFT, 0.0)
        pictures = [_placed(self._pictures[index], self.size, by) for by in ((0, 0), shift)]
        outputs, moved = (self.run({spec.name: to_tensor(p, spec)}) for p in pictures)
        return Trial(pictures[0], outputs, moved, shift)


def readable(samples: Sequence[Path], most: int) -> list[Image.Image]:
    pictures: list[Image.Image] = []
    for path in samples[:: max(1, len(samples) // most)][:most]:
        with suppress(TierwiseError):  # `build` names it
            pictures.append(open_image(path).image)
    return pictures


def coloured_shapes() -> Image.Image:
    """A picture of coloured rectangles, for models of signs, screens or parts that find nothing in
    a photo."""
    picture = Image.new("RGB", (200, 200), GREY)
    pen = ImageDraw.Draw(picture)
    pen.rectangle((90, 15, 190, 65), "#f00")
    pen.rectangle((10, 100, 50, 190), "#0f0")
    pen.rectangle((110, 130, 180, 170), "#00f")
    return picture


def _placed(picture: Image.Image, size: Size, shift: tuple[float, float]) -> NDArray[np.uint8]:
    width, height = (max(1, round(side * PICTURE_SIDE)) for side in size)
    left, top = (round(side * (MARGIN + by)) for side, by in zip(size, shift, strict=True))
    canvas = Image.new("RGB", size, GREY)
    canvas.paste(ImageOps.fit(picture, (width, height)), (left, top))
    return np.asarray(canvas)


def _last_operators(graph: onnx.GraphProto) -> dict[str, str]:
    makers = {name: node for node in graph.node for name in node.output}

    def last(name: str) -> str:
        while (node := makers.get(name)) and node.op_type in RESHAPES:
            name = node.input[0]
        return node.op_type if node else ""

    return {output.name: last(output.name) for output in graph.output}
