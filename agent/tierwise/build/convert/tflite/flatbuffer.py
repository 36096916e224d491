"""Reads a TFLite flatbuffer's main graph: its tensors, their weights, and its operators."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import NDArray

Array = NDArray[Any]
LARGEST_TENSOR = 400_000_000  # elements: as float32, more than a tab can hold
TYPES = ("float32", "float16", "float64", "int64", "int32", "int16", "int8", "uint8", "bool")


class UnsupportedError(Exception):
    """The model is valid, but uses something that cannot be converted. The message names it."""


def _names(enumeration: type) -> dict[int, str]:
    return {value: name for name, value in vars(enumeration).items() if name.isupper()}


OPERATOR_NAMES = _names(schema.BuiltinOperator)
TYPE_NAMES = _names(schema.TensorType)


@dataclass(frozen=True)
class Quantisation:
    """real = (stored - zero) * scale. With several scales, they run along `axis`."""

    scale: Array
    zero: Array
    axis: int

    def real(self, stored: Array) -> Array:
        shape = [-1 if axis == self.axis else 1 for axis in range(stored.ndim)]
        steps = stored.astype(np.int64) - self.zero.reshape(shape)
        return np.asarray(steps * self.scale.reshape(shape), np.float32)


@dataclass(frozen=True, eq=False)
class Tensor:
    index: int
    name: str
    shape: tuple[int, ...]
    free_axes: tuple[int, ...]
    type: str
    quantisation: Quantisation | None
    data: Array | None


@dataclass(frozen=True, eq=False)
class Operator:
    kind: str
    version: int
    inputs: tuple[Tensor, ...]  # without the optional ones that are left out
    outputs: tuple[Tensor, ...]
    options: Any
    custom_options: bytes


@dataclass(frozen=True)
class Network:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    tensors: tuple[Tensor, ...]
    metadata: bytes


def unpacked(content: bytes) -> Any:
    """Parses the file into the schema's objects, with any buffers stored after the flatbuffer."""
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    for buffer in model.buffers:
        if buffer.offset > 1:
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    return model


def kind_of(code: Any) -> str:
    if code.customCode:
        return str(code.customCode.decode())
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    return OPERATOR_NAMES.get(number, f"operator {number}")


def read_network(content: bytes) -> Network:
    model = unpacked(content)
    graph = model.subgraphs[0]
    tensors = tuple(
        _tensor(index, tensor, _bytes(model.buffers[tensor.buffer].data))
        for index, tensor in enumerate(graph.tensors)
    )

    def at(indices: Any) -> tuple[Tensor, ...]:
        return tuple(tensors[index] for index in _listed(indices) if index >= 0)

    operators = tuple(
        Operator(
            kind_of(model.operatorCodes[operator.opcodeIndex]),
            model.operatorCodes[operator.opcodeIndex].version,
            at(operator.inputs),
            at(operator.outputs),
            operator.builtinOptions,
            _bytes(operator.customOptions),
        )
        for operator in graph.operators
    )
    buffers = {entry.name: model.buffers[entry.buffer] for entry in model.metadata or ()}
    metadata = _bytes(buffers[b"TFLITE_METADATA"].data) if b"TFLITE_METADATA" in buffers else b""
    return Network(at(graph.inputs), at(graph.outputs), operators, tensors, metadata)


def _listed(vector: Any) -> list[Any]:
    return [] if vector is None else list(np.asarray(vector).tolist())


def _bytes(vector: Any) -> bytes:
    return b"" if vector is None else np.asarray(vector, np.uint8).tobytes()


def _tensor(index: int, tensor: Any, content: bytes) -> Tensor:
    shape = tuple(_listed(tensor.shape))
    if math.prod(shape) > LARGEST_TENSOR:
        raise UnsupportedError(f"a tensor of shape {list(shape)}, more than a tab can hold")
    element = TYPE_NAMES.get(tensor.type, f"type {tensor.type}").lower()
    data = None
    if content and element in TYPES:
        values = np.frombuffer(content, element)
        data = _dense(values, tensor.sparsity, shape) if tensor.sparsity else values.reshape(shape)
    free = tuple(axis for axis, side in enumerate(_listed(tensor.shapeSignature)) if side < 0)
    name = (tensor.name or b"").decode(errors="replace")
    quantisation = _quantisation(tensor.quantization, shape) if "int" in element else None
    return Tensor(index, name, shape, free, element, quantisation, data)


def _quantisation(stored: Any, shape: tuple[int, ...]) -> Quantisation | None:
    scale = np.array(_listed(stored.scale) if stored else [], np.float32)
    if not scale.any():
        return None
    zero = np.broadcast_to(np.array(_listed(stored.zeroPoint) or [0], np.int64), scale.shape)
    # Some exporters give a bias the quantisation axis of its weights, though a bias has one axis.
    return Quantisation(scale, zero, stored.quantizedDimension if len(shape) > 1 else 0)


def _dense(values: Array, sparsity: Any, shape: tuple[int, ...]) -> Array:
    """Expands a sparse tensor. Each level of the format describes one axis of the tensor or of its
    blocks, and is stored either densely or as compressed rows."""
    order, blocked = _listed(sparsity.traversalOrder), _listed(sparsity.blockMap)
    coordinates = np.zeros((1, 0), np.int64)
    for level in sparsity.dimMetadata:
        if level.format == schema.DimensionType.DENSE:
            if not 0 < level.denseSize * len(coordinates) <= math.prod(shape):
                raise ValueError("a sparse tensor is larger than its shape")
            counts = np.full(len(coordinates), level.denseSize)
            indices = np.tile(np.arange(level.denseSize), len(coordinates))
        else:
            counts = np.diff(np.array(_listed(level.arraySegments.values)))
            indices = np.array(_listed(level.arrayIndices.values), np.int64)
            if counts.sum() != len(indices):
                raise ValueError("a sparse tensor's rows do not match its indices")
        coordinates = np.column_stack([np.repeat(coordinates, counts, axis=0), indices])
    along = {axis: coordinates[:, level] for level, axis in enumerate(order)}
    for inner, axis in enumerate(blocked, len(shape)):
        block = sparsity.dimMetadata[order.index(inner)].denseSize
        along[axis] = along[axis] * block + along[inner]
    dense = np.zeros(shape, values.dtype)
    dense[tuple(along[axis] for axis in range(len(shape)))] = values
    return dense
