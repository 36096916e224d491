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


def with_labels(model, names):
    helper.set_model_props(model, {"names": repr(dict(enumerate(names)))})
    return model


def colour_yolo():
    """Shaped like YOLOv8: scores and pixel coordinates share one tensor. It finds the red, green
    and blue cells of a 4 by 4 grid on a 256-pixel input."""
    centres = np.stack(np.meshgrid(*[np.arange(32, 256, 64)] * 2)).reshape(2, 16)
    constants = {
        "colours": np.tile((1.5 * np.eye(3) - 0.5)[:, :, None, None], (1, 1, 8, 8)) * 8 / 64,
        "offset": np.full(3, -3),
        "jitter": random(4, 3, 8, 8) / 200,
        "anchors": np.vstack([centres, np.full((2, 16), 64)])[None],
    }
    constants = {name: value.astype(np.float32) for name, value in constants.items()}
    constants |= {"four": [1, 4, 16], "three": [1, 3, 16]}
    cells = {"kernel_shape": [8, 8], "strides": [8, 8]}
    nodes = [
        node("AveragePool", "images", "small", **cells),
        node("Conv", "small colours offset", "logits", **cells),
        node("Conv", "small jitter", "shifts", **cells),
        node("Reshape", "shifts four", "flat_shifts"),
        node("Add", "flat_shifts anchors", "boxes"),
        node("Reshape", "logits three", "flat_logits"),
        node("Sigmoid", "flat_logits", "scores"),
        node("Concat", "boxes scores", "output0", axis=1),
    ]
    model = make_model(nodes, {"images": [1, 3, 256, 256]}, {"output0": [1, 7, 16]}, constants)
    return with_labels(model, ["red", "green", "blue"])


def colour_segmenter():
    """Each pixel's class is its strongest channel. Dynamic, uint8 and channels last."""
    nodes = [node("Cast", "frame", "logits", to=TensorProto.FLOAT)]
    shape = [1, "h", "w", 3]
    model = make_model(nodes, {"frame": (TensorProto.UINT8, shape)}, {"logits": shape})
    return with_labels(model, ["red", "green", "blue"])


def bright_matte():
    """The foreground is whatever is bright. Grey, and not square."""
    nodes = [
        node("Mul", "luma gain", "steep"),
        node("Add", "steep shift", "logits"),
        node("Sigmoid", "logits", "alpha"),
    ]
    constants = {"gain": np.float32(40), "shift": np.float32(-20)}
    return make_model(nodes, {"luma": [1, 1, 36, 64]}, {"alpha": [1, 1, 36, 64]}, constants)


def with_extra_inputs():
    """Takes a pixel mask, its own size and a gain beside an fp16 image, and gives them back."""
    nodes = [
        node("GlobalAveragePool", "image", "pooled"),
        node("Flatten", "pooled", "embedding"),
        node("ReduceSum", "pixel_mask", "area", keepdims=0),
        node("Identity", "target_size", "size"),
        node("Identity", "gain", "same_gain"),
    ]
    half, whole = TensorProto.FLOAT16, TensorProto.INT64
    inputs = {
        "pixel_mask": (whole, [1, "h", "w"]),
        "image": (half, [1, 3, "h", "w"]),
        "target_size": (whole, ["n", 2]),
        "gain": [1],
    }
    outputs = {
        "embedding": (half, [1, 3]),
        "area": (whole, []),
        "size": (whole, [1, 2]),
        "same_gain": [1],
    }
    return make_model(nodes, inputs, outputs)
