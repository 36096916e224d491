"""Finds by trial the shapes that a model's state has at each size of the picture."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import onnx
from onnx import TensorProto

from tierwise.build.causes import model_fault, stop_if_machine_fault
from tierwise.build.graphs.graph import ImageInput, fed_inputs, shape_of, with_fixed_input
from tierwise.build.state_entry import StateEntry
from tierwise.errors import TierwiseError
from tierwise.formats.model import Tensors
from tierwise.formats.model_state import StateSpec, StateType
from tierwise.native.runtime.cpu import CpuModel

Size = tuple[int, int]
Shapes = dict[str, tuple[int, ...]]
TYPES: dict[int, StateType] = {
    TensorProto.FLOAT: "float32",
    TensorProto.INT32: "int32",
    TensorProto.INT64: "int64",
}
# The limit on a state's size. All of it is copied to the runtime and back on every frame.
MOST_MB = 256
SET_A_SHAPE = 'Set `shape` in [[model.state]], as in shape = [1, 16, "height/4", "width/4"].'


class UnknownShapeError(TierwiseError):
    """The model failed with every shape of initial state that was tried."""


class StateShapes:
    """`model` must have been through `adapted`, so that it takes only the image and its state."""

    def __init__(
        self, model: onnx.ModelProto, image: ImageInput, entries: Sequence[StateEntry]
    ) -> None:
        self._model, self._image, self._entries = model, image, entries
        self._inputs = {value.name: value for value in fed_inputs(model)}
        self._types = {entry.input: self._type_of(entry) for entry in entries}
        self._found: dict[Size, Shapes] = {}

    def first_values(self, picture: Tensors) -> Tensors:
        """Zeros, in the shapes that the state keeps on pictures of this size."""
        if not self._entries:
            return {}
        sides = dict(zip(self._image.layout, picture[self._image.name].shape, strict=True))
        size = (sides["W"], sides["H"])
        if size not in self._found:
            self._found[size] = self._measure(picture, size)
        return self._zeros(self._found[size])

    def specs(self, sizes: Iterable[Size]) -> tuple[StateSpec, ...]:
        """Describes the state at these sizes. `first_values` must have been called for each of
        them."""
        sizes = sorted(sizes)
        return tuple(
            StateSpec(
                entry.input,
                entry.output,
                self._types[entry.input],
                {f"{w}x{h}": self._found[w, h][entry.input] for w, h in sizes},
            )
            for entry in self._entries
        )

    @cached_property
    def _run(self) -> CpuModel:
        return CpuModel(self._model.SerializeToString())

    def _measure(self, picture: Tensors, size: Size) -> Shapes:
        first, outputs = self._start(picture, size)
        kept = {entry.input: outputs[entry.output].shape for entry in self._entries}
        if kept == first:
            return kept
        # Some models accept a single zero as their first state, and broadcast it. Check that zeros
        # of the full shape give the same outputs.
        try:
            again = self._run(picture | self._zeros(kept))
        except TierwiseError:
            raise
        except Exception as error:  # onnx and onnxruntime share no narrower base class
            stop_if_machine_fault(error)
            again = {}
        if all(name in again and _is_alike(again[name], outputs[name]) for name in outputs):
            return kept
        entry = next(entry for entry in self._entries if kept[entry.input] != first[entry.input])
        raise TierwiseError(
            "bad_model",
            f"The state {entry.input} goes in as {list(first[entry.input])}, and {entry.output} "
            f"comes out as {list(kept[entry.input])}. State must keep its shape: check the pairs "
            "in [[model.state]], or export the model with a state of a fixed length.",
        )

    def _start(self, picture: Tensors, size: Size) -> tuple[Shapes, Tensors]:
        cause = ""
        for is_inferred in (False, True):
            try:
                shapes = self._guess(size, self._inferred(picture) if is_inferred else {})
                return shapes, self._run(picture | self._zeros(shapes))
            except TierwiseError:
                raise
            except Exception as error:  # onnx and onnxruntime share no narrower base class
                fault = model_fault(error)
                cause = cause or fault
        problem = f"The model does not run on its first state, at {size[0]}x{size[1]}: {cause}"
        raise UnknownShapeError("bad_model", f"{problem} {SET_A_SHAPE}")

    def _guess(self, size: Size, inferred: dict[str, tuple[int | None, ...]]) -> Shapes:
        def shape(entry: StateEntry) -> tuple[int, ...]:
            own = shape_of(self._inputs[entry.input])
            sides = zip(own, inferred.get(entry.output) or own, strict=True)
            return entry.shape_at(*size) or tuple(a or b or 1 for a, b in sides)

        return {entry.input: shape(entry) for entry in self._entries}

    def _inferred(self, picture: Tensors) -> dict[str, tuple[int | None, ...]]:
        """Infers the outputs' shapes from the picture's shape alone, which is often enough."""
        fixed = with_fixed_input(self._model, self._image.name, picture[self._image.name].shape)
        graph = onnx.shape_inference.infer_shapes(fixed, data_prop=True).graph
        return {value.name: shape_of(value) for value in graph.output}

    def _zeros(self, shapes: Shapes) -> Tensors:
        size = sum(
            np.prod(shape, dtype=float) * np.dtype(self._types[name]).itemsize
            for name, shape in shapes.items()
        )
        if size > MOST_MB * 1e6:
            problem = f"The state would take {size / 1e6:.0f} MB, and the limit is {MOST_MB}."
            raise TierwiseError("bad_model", f"{problem} Use smaller `sizes`, or check `shape`.")
        return {name: np.zeros(shape, self._types[name]) for name, shape in shapes.items()}

    def _type_of(self, entry: StateEntry) -> StateType:
        outputs = {value.name: value for value in self._model.graph.output}
        if entry.output not in outputs:
            problem = f'The model has no output "{entry.output}".'
            cure = f"Set `output` in [[model.state]] to one of {', '.join(outputs)}."
            raise TierwiseError("bad_config", f"{problem} {cure}")
        ends = (self._inputs[entry.input], outputs[entry.output])
        fed, given = (value.type.tensor_type.elem_type for value in ends)
        if fed != given or fed not in TYPES:
            names = [TensorProto.DataType.Name(element).lower() for element in (fed, given)]
            raise TierwiseError(
                "bad_model",
                f"The state {entry.input} is {names[0]}, and {entry.output} is {names[1]}. Check "
                "the pairs in [[model.state]]: both must be float, int32 or int64.",
            )
        return TYPES[fed]


def _is_alike(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-3, atol=1e-4)
