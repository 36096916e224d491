"""What is known of each tensor while a graph is followed from its input, and the edits so far."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tierwise.build.graphs.graph import Shape
from tierwise.build.graphs.resize import tables
from tierwise.build.graphs.resize.axes import (
    Array,
    Axes,
    Axis,
    FixedSizeError,
    fixed,
    new_length,
    old_length,
    varies,
)

UNKNOWN = -1


@dataclass
class Trace:
    frame: tables.Frame
    unit: tables.AnchorUnit
    shapes: dict[str, Shape]
    weights: dict[str, onnx.TensorProto]
    # The axes of those tensors whose shape depends on the input size.
    axes: dict[str, Axes] = field(default_factory=dict)
    made: dict[str, Array] = field(default_factory=dict)
    # Tensors that depend on a position: computed from a grid or a position embedding, or picked
    # from among the cells.
    placed: set[str] = field(default_factory=set)
    # Tensors computed from positions along an axis, such as a TopK's indices.
    indices: dict[str, Axis] = field(default_factory=dict)
    # Sums over the cells of an axis. A later node may divide them by the number of cells.
    sums: dict[str, Axis] = field(default_factory=dict)
    # Tensors that have been through a layer.
    features: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Step:
    """One node, which a rule reads and edits in place."""

    node: onnx.NodeProto
    trace: Trace

    def attribute(self, name: str, default: Any = None) -> Any:
        found = (helper.get_attribute_value(a) for a in self.node.attribute if a.name == name)
        return next(found, default)

    def set_attribute(self, name: str, value: Any) -> None:
        [attribute] = (a for a in self.node.attribute if a.name == name)
        attribute.CopyFrom(helper.make_attribute(name, value))

    def has(self, index: int) -> bool:
        return index < len(self.node.input) and bool(self.node.input[index])

    def is_constant(self, index: int) -> bool:
        return self.has(index) and self.node.input[index] in self.trace.weights

    def constant(self, index: int) -> Array:
        if not self.is_constant(index):
            raise FixedSizeError("takes its lengths from the picture's content")
        return numpy_helper.to_array(self.trace.weights[self.node.input[index]])

    def set_constant(self, index: int, value: Any) -> None:
        """Gives the node a new constant, since other nodes may share the old constant."""
        name = f"{self.node.output[0]}_sized_{index}"
        self.trace.made[name] = np.asarray(value, self.constant(index).dtype)
        self.node.input[index] = name

    def setting(self, name: str, index: int, default: Any = None) -> Any:
        """A list that older opsets give as an attribute, and newer ones as an input."""
        return self.constant(index).tolist() if self.has(index) else self.attribute(name, default)

    def set_setting(self, name: str, index: int, value: Any) -> None:
        if self.has(index):
            self.set_constant(index, value)
        else:
            self.set_attribute(name, value)

    def axes(self, index: int = 0) -> Axes:
        name = self.node.input[index]
        return self.trace.axes.get(name) or tuple(map(fixed, self._lengths(name)))

    def old_output(self, index: int = 0) -> list[int]:
        return self._lengths(self.node.output[index])

    def fit(self, index: int, wanted: Axes) -> None:
        """Resizes a constant input to match these axes, or checks that another input will match
        them. Axes along which the input is broadcast are left alone."""
        given = self.axes(index)
        pairs = list(zip(given, wanted[len(wanted) - len(given) :], strict=True))
        target = tuple(
            axis if varies(axis) and old_length(own) == old_length(axis) else own
            for own, axis in pairs
        )
        if self.is_constant(index) and any(map(varies, target)):
            table, frame, unit = self.constant(index), self.trace.frame, self.trace.unit
            table, tells_places = tables.remade(table, target, self.node.op_type, frame, unit)
            self.set_constant(index, table)
            if tells_places:
                self.trace.placed.update(self.node.output)
            return
        for own, axis in zip(given, target, strict=True):
            if new_length(own) != new_length(axis):
                lengths = f"{new_length(own)} and {new_length(axis)}"
                raise FixedSizeError(f"would have to combine lengths of {lengths}")

    def _lengths(self, name: str) -> list[int]:
        if name not in self.trace.shapes:
            raise FixedSizeError("works on a tensor whose shape is unknown")
        return [length or UNKNOWN for length in self.trace.shapes[name]]
