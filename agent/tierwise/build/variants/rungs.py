"""Says which graphs are made from one source model, and makes them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import onnx

from tierwise.backends import BACKENDS, IN_BROWSERS
from tierwise.backends.backend import Precision
from tierwise.build.project import ModelEntry, Size, parse_sizes
from tierwise.build.read import graph
from tierwise.build.read.adapt import adapted
from tierwise.build.variants import precisions
from tierwise.build.variants.webgl import for_webgl
from tierwise.formats.model import Tensors
from tierwise.formats.model_input import InputSpec
from tierwise.formats.release import Cost

# Gives the inputs that calibrate int8, at each of the sizes that one file serves.
Calibration = Callable[[Sequence[Size]], Iterable[Tensors]]


@dataclass(frozen=True)
class Rung:
    """A variant that is yet to be made and measured. Rungs with one `file_name` share a file."""

    kind: str
    precision: Precision
    size: Size
    make: Callable[[], onnx.ModelProto]
    backends: tuple[str, ...]
    file_name: str

    @property
    def needs(self) -> tuple[str, ...]:
        """The features that it needs on every one of its backends."""
        needs = (set(BACKENDS[name].needs.get(self.precision, ())) for name in self.backends)
        return tuple(sorted(set.intersection(*needs)))


class Rungs:
    """The graphs of one model. `source` is the one that all the others are judged against."""

    def __init__(
        self, entry: ModelEntry, model: onnx.ModelProto, spec: InputSpec, calibration: Calibration
    ) -> None:
        self.image = graph.image_input(model, spec.name)
        self.source = adapted(model, self.image, entry.constants)
        self.sizes = parse_sizes(entry.sizes)
        self._entry, self._spec, self._calibration = entry, spec, calibration
        self._costs: dict[Size, Cost] = {}

    def __iter__(self) -> Iterator[Rung]:
        given = graph.precision_of(self.source)
        half, quantised = cache(self._halve), cache(self._quantise)
        for precision in self._entry.precisions if given == "fp32" else (given,):
            file_name = f"{precision}.onnx"
            for size in self.sizes:
                if precision == given:  # the user's own file serves wherever it can
                    backends = _backends_for("int8" if given == "int8" else "fp32")
                    yield Rung(given, given, size, lambda: self.source, backends, file_name)
                else:
                    make, backends = (
                        half if precision == "fp16" else quantised,
                        _backends_for(precision),
                    )
                    yield Rung(precision, precision, size, make, backends, file_name)
        for size in parse_sizes(self._entry.webgl_sizes) if given == "fp32" else ():
            make_webgl = partial(self._for_webgl, size)
            yield Rung("webgl", "fp32", size, make_webgl, ("webgl",), "webgl.onnx")

    def cost(self, size: Size) -> Cost:
        if size not in self._costs:
            self._costs[size] = graph.cost_of(self._fixed(size))
        return self._costs[size]

    def dimensions(self, size: Size) -> dict[str, int]:
        """The lengths of the input's named dimensions."""
        [image] = (value for value in self.source.graph.input if value.name == self.image.name)
        axes = zip(image.type.tensor_type.shape.dim, self._spec.shape(*size), strict=True)
        return {axis.dim_param: length for axis, length in axes if axis.dim_param}

    def _halve(self) -> onnx.ModelProto:
        return precisions.to_fp16(self.source, self._calibration(self.sizes))

    def _quantise(self) -> onnx.ModelProto:
        # Ranges differ with the input size, and one file serves them all.
        return precisions.to_int8(self.source, self._calibration(self.sizes))

    def _for_webgl(self, size: Size) -> onnx.ModelProto:
        return for_webgl(self._fixed(size))

    def _fixed(self, size: Size) -> onnx.ModelProto:
        return graph.with_fixed_input(self.source, self.image.name, self._spec.shape(*size))


def _backends_for(precision: Precision) -> tuple[str, ...]:
    return tuple(name for name in IN_BROWSERS if precision in BACKENDS[name].precisions)
