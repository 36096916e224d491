"""One node of an ONNX graph, with the values of its inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from tierwise.compiler.operations import Graph, UnsupportedError
from tierwise.compiler.tensors import Array, Shape, Tensor

# What depends on the model's inputs is a Tensor. The rest is known at build time.
Value = Tensor | Array
FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)
FATAL_ONLY = 4


@dataclass(frozen=True)
class Node:
    """`inputs` has None for one that is left out. `type` is its first output's element type."""

    graph: Graph
    proto: onnx.NodeProto
    opset: int
    inputs: Sequence[Value | None]
    type: int
    attributes: dict[str, Any] = field(default_factory=dict)

    def refusal(self, detail: str) -> UnsupportedError:
        return UnsupportedError(f"the compiler has no {self.proto.op_type} {detail}")

    def given(self, position: int) -> Value | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def value(self, position: int) -> Value:
        value = self.inputs[position]
        assert value is not None
        return value

    def tensor(self, position: int = 0) -> Tensor:
        return as_tensor(self.value(position))

    def constant(self, position: int) -> Array:
        value = self.value(position)
        if isinstance(value, Tensor):
            raise self.refusal(f'whose input "{self.proto.input[position]}" changes between frames')
        return value

    def setting(self, name: str, position: int, default: Any = None) -> Any:
        """Later opsets have turned many attributes into inputs."""
        if self.given(position) is None:
            return self.attributes.get(name, default)
        return self.constant(position).tolist()

    def axis(self, default: int) -> int:
        return int(self.attributes.get("axis", default)) % len(self.value(0).shape)

    def evaluate(self, inputs: Sequence[Array | None], without: Sequence[str] = ()) -> list[Array]:
        """What onnxruntime gives for these inputs, `without` those attributes."""
        feeds = {f"in{i}": np.asarray(value) for i, value in enumerate(inputs) if value is not None}
        names = [f"in{i}" if f"in{i}" in feeds else "" for i in range(len(inputs))]
        outputs = [f"out{i}" for i in range(len(self.proto.output))]
        node = helper.make_node(self.proto.op_type, names, outputs)
        node.attribute.extend(one for one in self.proto.attribute if one.name not in without)
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), None)
            for name, value in feeds.items()
        ]
        graph = helper.make_graph(
            [node], "node", declared, [onnx.ValueInfoProto(name=n) for n in outputs]
        )
        opsets = [helper.make_opsetid("", self.opset)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = FATAL_ONLY, 1
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        return list(session.run(None, feeds))

    def output_shape(self) -> Shape:
        """For an operator whose other inputs are all constants."""
        others = [None if v is None else self.constant(i) for i, v in enumerate(self.inputs) if i]
        return self.evaluate([np.zeros(self.value(0).shape, np.float32), *others])[0].shape


def as_tensor(value: Value, order: Sequence[int] | None = None) -> Tensor:
    return value if isinstance(value, Tensor) else Tensor.of(value.astype(np.float32), order)
