"""Writes a timm ResNet's weights as an ONNX graph, so that the first run needs no PyTorch."""

import re
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from tierwise.errors import TierwiseError

# The variants with other stems or blocks (resnet18d, seresnet50, ...) do not match.
PLAIN_RESNET = re.compile(r"resnet\d+|wide_resnet\d+_2|resnext\d+_\d+x\d+d")
BATCH_NORM_EPSILON = 1e-5
OPSET, IR_VERSION = 13, 8
# As in exports from transformers, so that other libraries can run the same file.
INPUT = "pixel_values"


def resnet_to_onnx(weights: Path, architecture: str | None) -> onnx.ModelProto:
    if not PLAIN_RESNET.fullmatch(architecture or ""):
        raise TierwiseError(
            "bad_model",
            f"{weights.name} holds weights ({architecture or 'not a timm model'}), not a graph, "
            "and only plain timm ResNets are converted. "
            "Export it with `tierwise convert`, and name that.",
        )
    return _Writer(load_file(weights)).write()


class _Writer:
    def __init__(self, weights: dict[str, NDArray[Any]]) -> None:
        self._weights = weights
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._channels = {INPUT: 3}

    def write(self) -> onnx.ModelProto:
        x = self._node("Relu", [self._conv(INPUT, "conv1", "bn1", stride=2)])
        x = self._node("MaxPool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage in range(1, 5):
            blocks = (f"layer{stage}.{index}" for index in count())
            for block in takewhile(lambda name: f"{name}.conv1.weight" in self._weights, blocks):
                x = self._block(x, block, stride=2 if stage > 1 and block.endswith(".0") else 1)
        x = self._node("Flatten", [self._node("GlobalAveragePool", [x])])
        head = [self._constant(name, self._weights[name]) for name in ("fc.weight", "fc.bias")]
        self._nodes.append(helper.make_node("Gemm", [x, *head], ["logits"], "fc", transB=1))
        classes = len(self._weights["fc.bias"])
        graph = helper.make_graph(
            self._nodes,
            "resnet",
            [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, [1, 3, "height", "width"])],
            [helper.make_tensor_value_info("logits", TensorProto.FLOAT, [1, classes])],
            self._constants,
        )
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)

    def _block(self, x: str, name: str, stride: int) -> str:
        is_bottleneck = f"{name}.conv3.weight" in self._weights
        strides = [1, stride, 1] if is_bottleneck else [stride, 1]
        branch = x
        for number, step in enumerate(strides, 1):
            if number > 1:
                branch = self._node("Relu", [branch])
            branch = self._conv(branch, f"{name}.conv{number}", f"{name}.bn{number}", step)
        if f"{name}.downsample.0.weight" in self._weights:
            x = self._conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self._node("Relu", [self._node("Add", [branch, x])])

    def _conv(self, x: str, conv: str, norm: str, stride: int) -> str:
        """A convolution with its batch norm folded in."""
        kernel = self._weights[f"{conv}.weight"]
        gamma, beta, mean, variance = (
            self._weights[f"{norm}.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        gain = gamma / np.sqrt(variance + BATCH_NORM_EPSILON)
        inputs = [
            x,
            self._constant(f"{conv}.weight", kernel * gain[:, None, None, None]),
            self._constant(f"{conv}.bias", beta - mean * gain),
        ]
        side = kernel.shape[-1]
        output = self._node(
            "Conv",
            inputs,
            kernel_shape=[side, side],
            strides=[stride, stride],
            pads=[side // 2] * 4,
            group=self._channels[x] // kernel.shape[1],
        )
        self._channels[output] = len(kernel)
        return output

    def _constant(self, name: str, values: NDArray[Any]) -> str:
        self._constants.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def _node(self, operator: str, inputs: list[str], **attributes: Any) -> str:
        name = f"{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        self._channels[name] = self._channels[inputs[0]]
        return name
