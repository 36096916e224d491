"""Builds an ONNX graph from TFLite's tensors, one operator at a time.

TFLite keeps channels last, while onnxruntime is fast with channels first. So each tensor stays in
the layout that its operator gave it, and is transposed only when another operator needs the other
layout.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tierwise.build.convert.tflite.flatbuffer import LARGEST_TENSOR, Array, Tensor, UnsupportedError
from tierwise.native.runtime.cpu import CpuModel

OPSET = 17  # the last in which reductions take their axes as WebGL reads them
IR_VERSION = 8
TO_NCHW, TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
PREFIX = "tflite/"
Operand = str | Array | Sequence[int] | float


@dataclass(frozen=True)
class Value:
    """An ONNX tensor that holds a TFLite tensor, as it is or with its channels first."""

    name: str
    is_nchw: bool = False

    def axis(self, axis: int, rank: int) -> int:
        return TO_NHWC[axis] if self.is_nchw else axis % rank

    def ordered(self, for_each_axis: Sequence[Any]) -> list[Any]:
        return [for_each_axis[axis] for axis in TO_NCHW] if self.is_nchw else list(for_each_axis)


class Graph:
    def __init__(self) -> None:
        self.values: dict[Tensor, Value] = {}
        self.stored: dict[Tensor, Value] = {}  # quantised tensors, as uint8
        self._inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, Array] = {}
        self._types: dict[str, onnx.TypeProto] = {}
        self._transposed: dict[Value, str] = {}

    def input(self, name: str, element: str, shape: Sequence[int]) -> str:
        code = helper.np_dtype_to_tensor_dtype(np.dtype(element))
        self._inputs.append(helper.make_tensor_value_info(name, code, shape))
        self._types[name] = self._inputs[-1].type
        return name

    def constant(self, array: Array) -> str:
        name = f"{PREFIX}constant_{len(self._types)}"
        self._constants[name] = array
        code = helper.np_dtype_to_tensor_dtype(array.dtype)
        self._types[name] = helper.make_tensor_type_proto(code, array.shape)
        return name

    def add(self, kind: str, *operands: Operand, **attributes: Any) -> str:
        return self.add_many(kind, 1, *operands, **attributes)[0]

    def add_many(self, kind: str, count: int, *operands: Operand, **attributes: Any) -> list[str]:
        """Adds a node, or computes its result now if all its inputs are constants. An operand given
        as a list becomes an int64 constant."""
        inputs = [self._named(operand) for operand in operands]
        outputs = [f"{PREFIX}{kind}_{len(self._types) + index}" for index in range(count)]
        node = helper.make_node(kind, inputs, outputs, outputs[0], **attributes)
        known = {name: self._constants[name] for name in inputs if name in self._constants}
        types = {name: self._types[name] for name in inputs if name}
        small = {n: numpy_helper.from_array(v, n) for n, v in known.items() if v.size <= 16}
        definition = onnx.defs.get_schema(kind, OPSET)
        self._types |= onnx.shape_inference.infer_node_outputs(definition, node, types, small)
        if any(math.prod(self.sides(name)) > LARGEST_TENSOR for name in outputs):
            raise UnsupportedError("with a result larger than a tab can hold")
        if len(known) == len(types) and kind != "DequantizeLinear":  # weights stay quantised
            model = self._model([node], [], {name: self._types[name] for name in outputs})
            return [self.constant(v) for v in CpuModel(model.SerializeToString())({}).values()]
        self._nodes.append(node)
        return outputs

    def reshaped(self, name: str, shape: Sequence[int], free: int | None = None) -> str:
        """Adds a Reshape. The axis `free` is written as -1, so that it can follow the picture's
        size."""
        if self.sides(name) == tuple(shape):
            return name
        sides = [-1 if axis == free else side for axis, side in enumerate(shape)]
        return self.add("Reshape", name, sides)

    def cast(self, name: str, element: Any) -> str:
        if self.dtype(name) == element:
            return name
        return self.add("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(element)))

    def sides(self, name: str) -> tuple[int, ...]:
        return tuple(side.dim_value for side in self._types[name].tensor_type.shape.dim)

    def dtype(self, name: str) -> np.dtype[Any]:
        return helper.tensor_dtype_to_np_dtype(self._types[name].tensor_type.elem_type)

    def value(self, tensor: Tensor) -> Value:
        """The tensor's real numbers, in whichever layout they are."""
        if tensor not in self.values:
            if tensor.data is None:
                raise ValueError(f"nothing gives the tensor {tensor.name} a value")
            real = tensor.quantisation.real(tensor.data) if tensor.quantisation else tensor.data
            is_float = real.dtype.kind == "f"
            self.values[tensor] = Value(self.constant(real.astype("f4") if is_float else real))
        return self.values[tensor]

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        """The tensor's shape in TFLite's order. It is inferred, because the shapes in a file can be
        missing or stale."""
        value = self.value(tensor)
        sides = self.sides(value.name)
        return tuple(sides[axis] for axis in TO_NHWC) if value.is_nchw else sides

    def is_known(self, tensor: Tensor) -> bool:
        return self.value(tensor).name in self._constants

    def known(self, tensor: Tensor) -> Array:
        if not self.is_known(tensor):
            raise UnsupportedError("with a shape or setting that is computed from the picture")
        return self._constants[self.plain(tensor)]

    def integers(self, tensor: Tensor) -> list[int]:
        return [int(number) for number in self.known(tensor).flat]

    def plain(self, tensor: Tensor) -> str:
        value = self.value(tensor)
        return self._in_other_layout(value) if value.is_nchw else value.name

    def nchw(self, tensor: Tensor) -> str:
        value = self.value(tensor)
        return value.name if value.is_nchw else self._in_other_layout(value)

    def alike(self, tensors: Sequence[Tensor]) -> tuple[list[str], bool]:
        """The tensors in one layout, ready to broadcast, and whether that is NCHW."""
        is_nchw = any(self.value(tensor).is_nchw for tensor in tensors)
        is_nchw = is_nchw and all(len(self.shape(tensor)) <= 4 for tensor in tensors)
        return [self.nchw(t) if is_nchw else self.plain(t) for t in tensors], is_nchw

    def weights(self, tensor: Tensor, order: Sequence[int], is_quantised: bool) -> str:
        """The weights, with their axes in `order`. Quantised weights go through DequantizeLinear,
        which is the pattern that makes onnxruntime use its integer kernels."""
        quantisation = tensor.quantisation
        if is_quantised and quantisation and tensor.data is not None:
            stored, scale = tensor.data.transpose(order), quantisation.scale.squeeze()
            zero = quantisation.zero.astype(stored.dtype).squeeze()
            axis = list(order).index(quantisation.axis) if scale.ndim else 0
            return self.add("DequantizeLinear", stored, scale, zero, axis=axis)
        if self.is_known(tensor):
            return self.constant(self.known(tensor).transpose(order))
        return self.add("Transpose", self.plain(tensor), perm=order)

    def put(self, tensor: Tensor, value: Value) -> None:
        """Gives a tensor its value. A quantised one is rounded and clamped as LiteRT would."""
        name = value.name
        if tensor.quantisation and name not in self._constants:
            scale, zero = uint8_parameters(tensor)
            stored = self.add("QuantizeLinear", self.cast(name, "float32"), scale, zero)
            self.stored[tensor] = Value(stored, value.is_nchw)
            name = self.add("DequantizeLinear", stored, scale, zero)
        elif not tensor.quantisation:
            name = self.cast(name, computed_as(tensor))
        self.values[tensor] = Value(name, value.is_nchw)

    def finish(self, outputs: dict[str, Tensor]) -> onnx.ModelProto:
        ends = {name: self.plain(tensor) for name, tensor in outputs.items()}
        nodes = self._nodes + [helper.make_node("Identity", [v], [k], k) for k, v in ends.items()]
        needed, kept = set(outputs), []
        for node in reversed(nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                kept.append(node)
        return self._model(kept[::-1], self._inputs, {k: self._types[v] for k, v in ends.items()})

    def _model(
        self,
        nodes: list[onnx.NodeProto],
        inputs: list[onnx.ValueInfoProto],
        outputs: dict[str, onnx.TypeProto],
    ) -> onnx.ModelProto:
        used = dict.fromkeys(n for node in nodes for n in node.input if n in self._constants)
        constants = [numpy_helper.from_array(self._constants[name], name) for name in used]
        ends = [helper.make_value_info(name, kind) for name, kind in outputs.items()]
        return helper.make_model(
            helper.make_graph(nodes, "tflite", inputs, ends, constants),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="tierwise",
        )

    def _named(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if isinstance(operand, np.ndarray):
            return self.constant(operand)
        is_real = isinstance(operand, float)
        return self.constant(np.array(operand, np.float32 if is_real else np.int64))

    def _in_other_layout(self, value: Value) -> str:
        if value not in self._transposed:
            self._transposed[value] = self._transpose(value)
        return self._transposed[value]

    def _transpose(self, value: Value) -> str:
        sides, order = self.sides(value.name), TO_NHWC if value.is_nchw else TO_NCHW
        if not sides:
            return value.name
        padded = (1,) * (4 - len(sides)) + sides
        if value.name in self._constants:
            return self.constant(self._constants[value.name].reshape(padded).transpose(order))
        return self.add("Transpose", self.reshaped(value.name, padded), perm=order)


def computed_as(tensor: Tensor) -> str:
    return "float32" if tensor.quantisation or "float" in tensor.type else tensor.type


def uint8_offset(tensor: Tensor) -> int:
    """int8 activations are held as uint8, which is what onnxruntime's fast kernels take."""
    return 128 if tensor.type == "int8" else 0


def uint8_parameters(tensor: Tensor) -> tuple[Array, Array]:
    quantisation = tensor.quantisation
    if not quantisation or tensor.type not in ("int8", "uint8") or quantisation.scale.size > 1:
        raise UnsupportedError(f"with activations quantised to {tensor.type}")
    zero = np.array(quantisation.zero[0] + uint8_offset(tensor), np.uint8)
    return quantisation.scale.reshape(()), zero
