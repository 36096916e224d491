"""Tiny generated models. A software GPU is too slow for real ones."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file


def make_model(nodes, inputs, outputs, constants=None, opset=13):
    """Inputs and outputs map names to shapes, or to (element type, shape)."""

    def values(table):
        typed = {k: v if isinstance(v, tuple) else (TensorProto.FLOAT, v) for k, v in table.items()}
        return [helper.make_tensor_value_info(name, *kind) for name, kind in typed.items()]

    weights = [numpy_helper.from_array(np.asarray(v), k) for k, v in (constants or {}).items()]
    graph = helper.make_graph(nodes, "generated", values(inputs), values(outputs), weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def node(operator, inputs, output, **attributes):
    return helper.make_node(operator, inputs.split(), output.split(), **attributes)


def random(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def plain_classifier(shape=(1, 3, 32, 32), tail=None, opset=13):
    """One convolution and one dense layer, with ten classes."""
    nodes = [
        node("Conv", "pixels kernel", "convolved", kernel_shape=[3, 3]),
        node("Relu", "convolved", "active"),
        node("GlobalAveragePool", "active", "pooled"),
        node("Flatten", "pooled", "features"),
        node("Gemm", "features dense bias", "logits" if tail else "scores"),
        *([node(tail, "logits", "scores")] if tail else []),
    ]
    constants = {"kernel": random(16, 3, 3, 3) / 4, "dense": random(16, 10), "bias": random(10)}
    return make_model(nodes, {"pixels": list(shape)}, {"scores": [1, 10]}, constants, opset)


def save(model, path):
    onnx.save(model, path)
    return path


def save_timm_resnet(folder, bottleneck=False):
    """Random weights in timm's layout, with its config: two stages, 64 pixels, ten classes."""
    rng, weights = np.random.default_rng(1), {}

    def layer(conv, norm, inputs, outputs, side):
        scale = np.sqrt(2 / (inputs * side * side))
        weights[f"{conv}.weight"] = rng.normal(0, scale, (outputs, inputs, side, side))
        for part in ("weight", "running_var"):
            weights[f"{norm}.{part}"] = rng.uniform(0.7, 1.3, outputs)
        for part in ("bias", "running_mean"):
            weights[f"{norm}.{part}"] = rng.normal(0, 0.1, outputs)

    layer("conv1", "bn1", 3, 8, 7)
    for block, inputs, outputs in (("layer1.0", 8, 8), ("layer2.0", 8, 16)):
        for number, side in enumerate((1, 3, 1) if bottleneck else (3, 3), 1):
            width = inputs if number == 1 else outputs
            layer(f"{block}.conv{number}", f"{block}.bn{number}", width, outputs, side)
    layer("layer2.0.downsample.0", "layer2.0.downsample.1", 8, 16, 1)
    weights |= {"fc.weight": rng.normal(0, 0.3, (10, 16)), "fc.bias": rng.normal(0, 0.1, 10)}
    save_file({k: v.astype(np.float32) for k, v in weights.items()}, folder / "model.safetensors")
    config = {
        "architecture": "resnet10",
        "num_classes": 10,
        "label_names": [f"class {index}" for index in range(10)],
        "pretrained_cfg": {
            "input_size": [3, 64, 64],
            "crop_pct": 0.9,
            "mean": [0.5],
            "std": [0.25],
        },
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder / "model.safetensors"
