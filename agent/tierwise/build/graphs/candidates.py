"""Lists the variants to make from one source model, and makes their graphs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import onnx

from tierwise.assets import PHOTOS
from tierwise.backends import BACKENDS, IN_BROWSERS
from tierwise.backends.backend import Precision
from tierwise.build.causes import model_fault
from tierwise.build.graphs import graph, precisions
from tierwise.build.graphs.adapt import adapted
from tierwise.build.graphs.clean import cleaned
from tierwise.build.graphs.resize.sizes import Resized, advice, resized
from tierwise.build.graphs.small_weights import with_small_weights
from tierwise.build.graphs.state_shapes import StateShapes
from tierwise.build.graphs.webgl import for_webgl
from tierwise.build.project import ModelEntry, Size, parse_sizes, size_name
from tierwise.errors import TierwiseError
from tierwise.formats.model import Tensors
from tierwise.formats.model_input import InputSpec
from tierwise.formats.release import Cost
from tierwise.native.runtime.cpu import CpuModel
from tierwise.vision.input.pillow import open_image
from tierwise.vision.input.preprocess import resize_exactly, to_tensor

# Gives the inputs that calibrate int8, at each of the sizes that one file serves.
Calibration = Callable[[Sequence[Size]], Iterable[Tensors]]
WORTH_SHRINKING_BYTES = 500_000


@dataclass(frozen=True)
class CandidateVariant:
    """A variant that is yet to be made and measured. Those with the same `file_name` share a file.
    `backends` leaves out `compiled`, which it has yet to earn."""

    kind: str
    precision: Precision
    size: Size
    make: Callable[[], onnx.ModelProto]
    backends: tuple[str, ...]
    file_name: str
    # False if it does the source's own arithmetic, at the source's own size.
    is_derived: bool
    # The other kinds are rewritten to suit onnxruntime.
    is_for_the_compiler: bool = False

    @property
    def needs(self) -> tuple[str, ...]:
        """The features that it needs on every one of its backends."""
        needs = (set(BACKENDS[name].needs.get(self.precision, ())) for name in self.backends)
        return tuple(sorted(set.intersection(*needs) if self.backends else ()))


class CandidateVariants:
    """The graphs of one model. All are judged against `source` at `source_size`."""

    def __init__(
        self,
        entry: ModelEntry,
        model: onnx.ModelProto,
        spec: InputSpec,
        calibration: Calibration,
        say: Callable[[str], None],
    ) -> None:
        self.image = image = graph.image_input(model, spec.name, [s.input for s in entry.state])
        self.sizes = parse_sizes(entry.sizes)
        self._entry, self._spec, self._calibration = entry, spec, calibration
        self._webgl_sizes = parse_sizes(entry.webgl_sizes)
        self._costs: dict[Size, Cost] = {}
        self.source_size = top = self.sizes[0]
        if image.width and image.height:
            self.source_size = (image.width, image.height)
        model = adapted(model, image, entry.constants, entry.state)
        self._state_shapes = StateShapes(model, image, entry.state)
        trial = self._trial(self.source_size)
        self.source = cleaned(model, trial, say)
        others = [s for s in dict.fromkeys(self.sizes + self._webgl_sizes) if s != self.source_size]
        self._resized = Resized({self.source_size: self.source})
        self.is_fixed_size = bool(image.width and image.height)
        if not self.is_fixed_size:
            self._resized = self._as_exported(others)
            # Some exports declare a free height and width, but still run at only one size.
            self.is_fixed_size = bool(others) and list(self._resized.files) == [top]
        if self.is_fixed_size and others:
            sizes = [self.source_size, *others]
            self._resized = resized(self.source, image, sizes, entry.task, trial)
        if top != self.source_size and top in self._resized.refusals:
            raise TierwiseError(
                "bad_model",
                f"The model does not run at size {size_name(top)}: {self._resized.refusals[top]}. "
                f"Put its own size, {size_name(self.source_size)}, in `sizes` in tierwise.toml.",
            )
        self.widths = sorted(set(spec.widths))
        for size in ((width, height) for width in self.widths for _, height in self.sizes):
            if refusal := self._as_exported([size]).refusals.get(size):
                problem = f"The model does not run at size {size_name(size)}: {refusal}."
                raise TierwiseError("bad_model", f"{problem} Take it out of input.widths.")
        self.state = self._state_shapes.specs(self._resized.files)

    def __iter__(self) -> Iterator[CandidateVariant]:
        given = graph.precision_of(self.source)
        converted = cache(self._converted)
        for precision in self._entry.precisions if given == "fp32" else (given,):
            for size in self.sizes:
                if precision == given:  # the user's own file serves wherever it can
                    yield self.unconverted(size)
                else:
                    make = partial(converted, precision, self._sharing_a_file_with(size))
                    backends = _backends_for(precision)
                    yield CandidateVariant(
                        precision, precision, size, make, backends, f"{precision}.onnx", True
                    )
        is_large = self.source.ByteSize() >= WORTH_SHRINKING_BYTES
        if given == "fp32" and "int8" in self._entry.precisions and is_large:
            rounded = cache(lambda sizes: with_small_weights(self._file(sizes[0])))
            for size in self.sizes:
                make = partial(rounded, self._sharing_a_file_with(size))
                yield CandidateVariant(
                    "w8", "fp32", size, make, (), "w8.onnx", True, is_for_the_compiler=True
                )
        for size in self._webgl_sizes if given == "fp32" else ():
            make = partial(self._for_webgl, size)
            yield CandidateVariant(
                "webgl", "fp32", size, make, ("webgl",), "webgl.onnx", size != self.source_size
            )

    def unconverted(self, size: Size) -> CandidateVariant:
        given, make = graph.precision_of(self.source), partial(self._file, size)
        backends = _backends_for("int8" if given == "int8" else "fp32")
        is_derived, name = size != self.source_size, f"{given}.onnx"
        return CandidateVariant(
            given, given, size, make, backends, name, is_derived, is_for_the_compiler=True
        )

    def cost(self, size: Size) -> Cost:
        if size not in self._costs:
            self._costs[size] = graph.cost_of(self._fixed(size))
        return self._costs[size]

    def other_widths(self, size: Size) -> list[Size]:
        return [(width, size[1]) for width in self.widths if width != size[0]]

    def dimensions(self, size: Size, width: int = 0) -> dict[str, int]:
        """The lengths of the inputs' named dimensions, perhaps at another of its widths."""
        inputs = {value.name: value for value in self._file(size).graph.input}
        return {
            axis.dim_param: length
            for name, shape in self.shapes((width or size[0], size[1])).items()
            for axis, length in zip(inputs[name].type.tensor_type.shape.dim, shape, strict=True)
            if axis.dim_param
        }

    def advice(self) -> str:
        """Advice for the user when a fixed-size model ships at no other size."""
        has_tried = len(self.sizes) > 1
        return advice(self.source, self.image, self.source_size, self._entry.task, has_tried)

    def _as_exported(self, others: Sequence[Size]) -> Resized:
        result, run = Resized({self.source_size: self.source}), cache(self._session)
        for size in others:
            try:
                run()(self._trial(size))
            except Exception as error:  # onnx and onnxruntime share no narrower base class
                result.refusals[size] = model_fault(error)
            else:
                result.files[size] = self.source
        return result

    def _session(self) -> CpuModel:
        return CpuModel(self.source.SerializeToString())

    def _trial(self, size: Size) -> Tensors:
        photo = np.asarray(open_image(PHOTOS / "coffee.jpg").image)
        picture = {self.image.name: to_tensor(resize_exactly(photo, *size), self._spec)}
        return picture | self._state_shapes.first_values(picture)

    def shapes(self, size: Size) -> dict[str, tuple[int, ...]]:
        state = {spec.input: spec.shape(*size) for spec in self.state}
        return {self.image.name: self._spec.shape(*size), **state}

    def _file(self, size: Size) -> onnx.ModelProto:
        if size in self._resized.refusals:
            raise ValueError(self._resized.refusals[size])
        return self._resized.files[size]

    def _sharing_a_file_with(self, size: Size) -> tuple[Size, ...]:
        files = self._resized.files
        if size not in files:
            return (size,)
        return tuple(other for other in self.sizes if files.get(other) is files[size])

    def _converted(self, precision: Precision, sizes: tuple[Size, ...]) -> onnx.ModelProto:
        # Value ranges differ with the input size, so a file is calibrated at every size that it
        # serves.
        convert = precisions.to_fp16 if precision == "fp16" else precisions.to_int8
        return convert(self._file(sizes[0]), self._calibration(sizes))

    def _for_webgl(self, size: Size) -> onnx.ModelProto:
        return for_webgl(self._fixed(size))

    def _fixed(self, size: Size) -> onnx.ModelProto:
        return graph.with_fixed_inputs(self._file(size), self.shapes(size))


def _backends_for(precision: Precision) -> tuple[str, ...]:
    return tuple(name for name in IN_BROWSERS if precision in BACKENDS[name].precisions)
