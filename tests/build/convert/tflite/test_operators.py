"""Each operator, in a small flatbuffer, against LiteRT on an input that the conversion never saw."""

import itertools
import struct

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.support.tflite_models import RELU, RELU6, SAME, VALID, Lite, noise, on_litert, on_onnx
from tierwise.build.convert.tflite.convert import tflite_to_onnx
from tierwise.build.convert.tflite.operators import CONVERSIONS

HEIGHT, WIDTH, CHANNELS = SHAPE = (6, 7, 4)
BOOL, INT32, INT64 = ({"dtype": name} for name in ("bool", "int32", "int64"))
PADS = [[0, 0], [1, 2], [3, 0], [0, 1]]
i32, f32 = np.int32, np.float32


def positive(m, x):
    return m.op("ADD", m.op("ABS", x), f32(0.5), options="Add")


def above(m, x, level):
    return m.op("GREATER", x, f32(level), out=BOOL)


def strided(m, x, *bounds, **masks):
    return m.op("STRIDED_SLICE", x, *bounds, options="StridedSlice", **masks)


def windows():
    for padding, (down, across) in itertools.product((SAME, VALID), ((1, 1), (2, 2), (3, 2))):
        yield {"padding": padding, "strideH": down, "strideW": across}


def transposed(m, x, kernel, padding, strideH, strideW, extra=0):  # noqa: N803
    sides = np.array([HEIGHT, WIDTH]) * (strideH, strideW)
    sides += (
        -extra * (sides > (HEIGHT, WIDTH))
        if padding == SAME
        else np.subtract(kernel, (strideH, strideW)) + extra * (strideH > 1)
    )
    return m.op(
        "TRANSPOSE_CONV",
        [1, *sides, 2],
        noise(2, kernel, kernel, 4),
        x,
        noise(2),
        options="TransposeConv",
        padding=padding,
        strideH=strideH,
        strideW=strideW,
    )


def dilated_the_old_way(m, x):
    cells = m.op("SPACE_TO_BATCH_ND", x, [2, 3], [[2, 2], [3, 5]])
    return m.op(
        "BATCH_TO_SPACE_ND",
        m.conv(cells, noise(2, 3, 3, 4), padding=VALID),
        [2, 3],
        [[0, 0], [0, 2]],
    )


def computed_shape(m, x):
    shape = m.op("SHAPE", x, options="Shape", outType=schema.TensorType.INT32, out=INT32)
    sides = strided(m, shape, [1], [3], [1], out=INT32)
    return m.op(
        "RESIZE_BILINEAR",
        x,
        m.op("MUL", sides, [2, 3], options="Mul", out=INT32),
        options="ResizeBilinear",
    )


def top_two(m, x):
    values, indices = m.op("TOPK_V2", x, i32(2), count=2)
    m.graph.tensors[indices].type = schema.TensorType.INT32
    return [values, indices]


def peaks(m, x):
    """MoveNet's decoder: where each heat map is highest, and the value there."""
    flat = m.op("RESHAPE", x, [-1, CHANNELS])
    place = m.op(
        "ARG_MAX", flat, i32(0), options="ArgMax", outputType=schema.TensorType.INT32, out=INT32
    )
    row, column = (m.op(kind, place, i32(WIDTH), out=INT32) for kind in ("FLOOR_DIV", "FLOOR_MOD"))
    joints = m.op("RANGE", i32(0), i32(CHANNELS), i32(1), out=INT32)
    indices = m.op(
        "PACK",
        [0] * CHANNELS,
        row,
        column,
        joints,
        options="Pack",
        valuesCount=4,
        axis=1,
        out=INT32,
    )
    return [m.op("CAST", row), m.op("GATHER_ND", x, indices)]


UNARY = "ABS CEIL COS ELU EXP FLOOR HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND SIGN SIN SQUARE TANH ZEROS_LIKE"
OPERANDS = (
    f32(0.7),
    noise(CHANNELS),
    noise(WIDTH, 1),
    noise(HEIGHT, 1, CHANNELS),
    noise(1, *SHAPE),
    noise(2, 1, 1, 1, CHANNELS),
)
FLAGS = ({}, {"alignCorners": True}, {"halfPixelCenters": True})
# Each takes a model and a tensor of SHAPE, and gives the outputs.
CASES = {
    "unary": lambda m, x: [m.op(kind, x) for kind in UNARY.split()],
    "of positives": lambda m, x: (
        [m.op(kind, positive(m, x)) for kind in ("LOG", "RSQRT", "SQRT")]
        + [m.op("POW", positive(m, x), f32(1.5))]
    ),
    "broadcast": lambda m, x: [
        m.op(kind, y, x, options=kind.title(), fusedActivationFunction=RELU6)
        for kind in ("ADD", "SUB", "MUL")
        for y in OPERANDS
    ],
    "binary": lambda m, x: (
        [
            m.op(kind, x, noise(CHANNELS))
            for kind in (
                "DIV",
                "FLOOR_DIV",
                "FLOOR_MOD",
                "MAXIMUM",
                "MINIMUM",
                "SQUARED_DIFFERENCE",
            )
        ]
        + [m.op("ADD_N", x, x, noise(1, *SHAPE))]
    ),
    "whole numbers": lambda m, x: [
        m.op(kind, m.op("CAST", x, out=INT32), i32(divisor), out=INT32)
        for kind in ("DIV", "FLOOR_DIV", "FLOOR_MOD")
        for divisor in (2, -3)
    ],
    "comparisons": lambda m, x: [
        m.op(kind, m.op("ROUND", x), f32(1), out=BOOL)
        for kind in ("EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL")
    ],
    "logic": lambda m, x: [
        m.op(kind, above(m, x, 0), m.op("LOGICAL_NOT", above(m, x, 1), out=BOOL), out=BOOL)
        for kind in ("LOGICAL_AND", "LOGICAL_OR")
    ],
    "select": lambda m, x: [
        m.op("SELECT_V2", above(m, x, 0), x, noise(CHANNELS)),
        m.op("SELECT", np.arange(4) > 1, m.op("RESHAPE", x, [4, -1]), noise(4, 42)),
    ],
    "activations": lambda m, x: [
        m.op("PRELU", x, noise(1, 1, CHANNELS)),
        m.op("LEAKY_RELU", x, options="LeakyRelu", alpha=0.2),
        *(m.op("GELU", x, options="Gelu", approximate=flag) for flag in (False, True)),
    ],
    "normalising": lambda m, x: [
        *(m.op("SOFTMAX", x, options="Softmax", beta=beta) for beta in (1.0, 0.5)),
        m.op("L2_NORMALIZATION", x, options="L2Norm"),
    ],
    "reductions": lambda m, x: (
        [
            m.op(kind, x, axes, options="Reducer", keepDims=keeps)
            for kind in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
            for axes in ([1, 2], [-1], [1], [0], [2, 3])
            for keeps in (False, True)
        ]
        + [m.op("REDUCE_PROD", x, [3], options="Reducer")]
    ),
    "ranking": lambda m, x: (
        [
            m.op(
                f"ARG_{end.upper()}",
                x,
                i32(axis),
                options=f"Arg{end}",
                outputType=schema.TensorType.INT64,
                out=INT64,
            )
            for end in ("Max", "Min")
            for axis in (-1, 1)
        ]
        + top_two(m, x)
    ),
    "cumulative sums": lambda m, x: [
        m.op("CUMSUM", x, i32(2), options="Cumsum", exclusive=flag, reverse=flag)
        for flag in (False, True)
    ],
    "peaks": peaks,
    "convolutions": lambda m, x: [
        m.op(
            "CONV_2D",
            x,
            noise(5, *kernel, depth)[: 5 if depth == 4 else 4],
            noise(5 if depth == 4 else 4),
            options="Conv2D",
            fusedActivationFunction=RELU,
            **window,
        )
        for window in windows()
        for kernel, depth in (((1, 1), 4), ((3, 2), 4), ((3, 3), 2))
    ],
    "dilation": lambda m, x: (
        [
            m.conv(x, noise(2, 3, 3, 4), stride=stride, dilationHFactor=2, dilationWFactor=3)
            for stride in (1, 2)
        ]
        + [dilated_the_old_way(m, x)]
    ),
    "depthwise": lambda m, x: [
        m.op(
            "DEPTHWISE_CONV_2D",
            x,
            noise(1, 3, 5, 4 * times),
            noise(4 * times),
            options="DepthwiseConv2D",
            depthMultiplier=times,
            **window,
        )
        for window in windows()
        for times in (1, 2)
    ],
    "transposed": lambda m, x: [
        transposed(m, x, kernel, extra=extra, **window)
        for window in windows()
        for kernel in (3, 4)
        for extra in (0, 1)
    ],
    "MediaPipe's transposed": lambda m, x: m.op(
        "Convolution2DTransposeBias",
        x,
        noise(2, 4, 4, 4),
        noise(2),
        options=struct.pack("<3i", 1, 2, 2),
        out={"shape": (1, 12, 14, 2)},
    ),
    "pools": lambda m, x: [
        m.op(kind, x, options="Pool2D", filterHeight=down, filterWidth=across, **window)
        for kind in ("AVERAGE_POOL_2D", "MAX_POOL_2D")
        for window in windows()
        for down, across in ((2, 2), (3, 4), (HEIGHT, WIDTH))
    ],
    "bilinear": lambda m, x: [
        m.op("RESIZE_BILINEAR", x, size, options="ResizeBilinear", **flags)
        for size in ([12, 14], [13, 9], [4, 1])
        for flags in FLAGS
    ],
    "nearest": lambda m, x: [
        m.op("RESIZE_NEAREST_NEIGHBOR", x, size, options="ResizeNearestNeighbor", **flags)
        for size in ([12, 21], [13, 9], [3, 4])
        for flags in FLAGS
    ],
    "products": lambda m, x: (
        [
            m.op(
                "FULLY_CONNECTED",
                x,
                noise(3, depth),
                bias,
                options="FullyConnected",
                keepNumDims=keeps,
            )
            for depth, bias, keeps in ((4, noise(3), True), (4, -1, False), (168, noise(3), False))
        ]
        + [
            m.op("BATCH_MATMUL", x, x, options="BatchMatMul", adjX=flag, adjY=not flag)
            for flag in (False, True)
        ]
    ),
    "reshapes": lambda m, x: [
        m.op("RESHAPE", x, [1, -1, 2]),
        m.op("RESHAPE", x, options="Reshape", newShape=[7, 24]),
        m.op("SQUEEZE", x, options="Squeeze"),
        m.op("SQUEEZE", x, options="Squeeze", squeezeDims=[-4]),
        m.op("EXPAND_DIMS", x, i32(-1)),
        computed_shape(m, x),
    ],
    "transposes": lambda m, x: [
        m.op("TRANSPOSE", x, [0, *order]) for order in itertools.permutations((1, 2, 3))
    ],
    "joins": lambda m, x: (
        [
            m.op("CONCATENATION", x, noise(1, *SHAPE), options="Concatenation", axis=axis)
            for axis in (1, 2, -1)
        ]
        + [m.op("PACK", x, x, options="Pack", valuesCount=2, axis=-1)]
    ),
    "splits": lambda m, x: (
        m.op("SPLIT", i32(-1), x, options="Split", numSplits=2, count=2)
        + m.op("SPLIT_V", x, [2, -1, 1], i32(2), options="SplitV", numSplits=3, count=3)
        + m.op("UNPACK", x, options="Unpack", num=6, axis=1, count=6)
    ),
    "pads": lambda m, x: [
        m.op("PAD", x, PADS),
        m.op("PADV2", x, PADS, f32([2])),
        *(m.op("MIRROR_PAD", x, PADS, options="MirrorPad", mode=mode) for mode in (0, 1)),
    ],
    "slices": lambda m, x: [
        m.op("SLICE", x, [0, 1, 2, 1], [1, -1, 3, 2]),
        m.op("REVERSE_V2", x, [3]),
        strided(m, x, [0, 1, -5, 0], [1, 0, 7, 3], [1, 2, 3, 1], endMask=2),
        strided(m, x, [0, 0, 5, 0], [0, 0, 1, 0], [1, -1, -2, 1], beginMask=11, endMask=11),
        strided(m, x, [0, -1, 2], [1, 0, 5], [1, 1, 1], shrinkAxisMask=3),
        strided(m, x, [0, 1], [0, 3], [1, 1], ellipsisMask=1),
        strided(m, x, [0, 0, 2], [1, 0, 4], [1, 1, 1], newAxisMask=2),
    ],
    "gathers": lambda m, x: [
        m.op("GATHER", x, [2, 0], options="Gather", axis=-1),
        m.op("GATHER", x, [[3, 1]], options="Gather", axis=1, batchDims=1),
    ],
    "repeats": lambda m, x: [
        m.op("TILE", x, [1, 2, 1, 3]),
        m.op("BROADCAST_TO", x, [2, *SHAPE], version=2),
        m.op("MUL", x, m.op("FILL", [WIDTH, 1], f32(3)), options="Mul"),
    ],
    "blocks": lambda m, x: m.op(
        "SPACE_TO_DEPTH",
        m.op("DEPTH_TO_SPACE", m.op("TILE", x, [1, 1, 3, 2]), options="DepthToSpace", blockSize=2),
        options="SpaceToDepth",
        blockSize=3,
    ),
}


@pytest.mark.parametrize("follows_a_convolution", [False, True], ids=["NHWC", "NCHW"])
@pytest.mark.parametrize("case", CASES)
def test_an_operator_answers_as_on_litert_in_either_layout(case, follows_a_convolution):
    m = Lite()
    x = m.input(1, *SHAPE)
    content = m.content(
        CASES[case](
            m,
            m.conv(x, noise(4, 1, 1, 4), out={"shape": (1, *SHAPE)})
            if follows_a_convolution
            else x,
        )
    )
    picture = 2 * noise(1, *SHAPE, seed=7)
    ours = on_onnx(tflite_to_onnx(content, "m"), picture)
    for mine, theirs in zip(ours, on_litert(content, picture), strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-4, atol=1e-4, strict=True)


def test_every_operator_is_tried():
    m = Lite()
    x = m.input(1, *SHAPE)
    for case in CASES.values():
        case(m, x)
    tried = {code.customCode or code.builtinCode for code in m.model.operatorCodes}
    left = {
        kind for kind in CONVERSIONS if getattr(schema.BuiltinOperator, kind, kind) not in tried
    }
    below = {"DENSIFY", "DEQUANTIZE", "QUANTIZE", "TFLite_Detection_PostProcess"}
    assert left == below | {
        "Landmarks2TransformMatrix",
        "TransformLandmarks",
        "TransformTensorBilinear",
    }


def test_half_precision_weights_in_sparse_blocks_are_made_whole():
    dense = np.float16([[0, 0, 1, 2], [0, 0, 3, 4], [5, 6, 0, 0], [7, 8, 0, 0]])
    m = Lite()
    sparse = m.constant(np.arange(1, 9, dtype=np.float16))
    whole = schema.DimensionMetadataT(denseSize=2)
    vector = schema.SparseIndexVector.Int32Vector
    rows = schema.DimensionMetadataT(
        schema.DimensionType.SPARSE_CSR,
        0,
        vector,
        schema.Int32VectorT([0, 1, 2]),
        vector,
        schema.Int32VectorT([1, 0]),
    )
    m.graph.tensors[sparse].shape = [4, 4]
    m.graph.tensors[sparse].sparsity = schema.SparsityParametersT(
        [0, 1, 2, 3], [0, 1], [whole, rows, whole, whole]
    )
    weights = m.op(
        "DEQUANTIZE",
        m.op("DENSIFY", sparse, out={"dtype": "float16", "shape": (4, 4)}),
        out={"shape": (4, 4)},
    )
    model = tflite_to_onnx(
        m.content(m.op("FULLY_CONNECTED", m.input(4, 4), weights, -1, options="FullyConnected")),
        "m",
    )
    assert on_onnx(model, np.eye(4, dtype=f32))[0].T.tolist() == dense.tolist()


def quantised_network(dtype, is_per_channel, **image):
    """A MobileNet in small. Its last convolution clamps by its output's range alone."""
    m, shift, rng = Lite(), 128 * (dtype == "uint8"), np.random.default_rng(0)

    def out(scale, zero=0):
        return {"dtype": dtype, "scale": scale, "zero": zero + shift}

    def weighted(kind, x, shape, axis, options, result, **fields):
        scale = rng.uniform(0.002, 0.006, shape[axis] if is_per_channel else 1)
        weights = m.constant(
            (rng.integers(-127, 128, shape) + shift).astype(dtype),
            scale=scale,
            zero=shift,
            axis=axis,
        )
        bias = m.constant(
            rng.integers(-999, 999, shape[axis], i32),
            scale=f32(scale) * m.graph.tensors[x].quantization.scale,
        )
        return m.op(kind, x, weights, bias, options=options, out=result, **fields)

    step = {"strideH": 1, "strideW": 1}
    x = m.op("QUANTIZE", m.input(1, 8, 8, 3, **image), out=out(1 / 100))
    x = weighted(
        "CONV_2D",
        x,
        (8, 3, 3, 3),
        0,
        "Conv2D",
        out(0.03, -100),
        fusedActivationFunction=RELU6,
        **step,
    )
    y = weighted(
        "DEPTHWISE_CONV_2D",
        x,
        (1, 3, 3, 8),
        3,
        "DepthwiseConv2D",
        out(0.04),
        depthMultiplier=1,
        **step,
    )
    x = m.op("ADD", x, y, options="Add", out=out(0.05, 3))
    x = weighted("CONV_2D", x, (8, 1, 1, 8), 0, "Conv2D", out(0.005, -128), **step)
    x = m.op("MEAN", x, [1, 2], options="Reducer", out=out(0.005, -128))
    x = weighted("FULLY_CONNECTED", x, (5, 8), 0, "FullyConnected", out(0.02))
    return m.content([x, m.op("SOFTMAX", x, options="Softmax", beta=1.0, out=out(1 / 256, -128))])


@pytest.mark.parametrize(
    ("dtype", "is_per_channel"), [("int8", True), ("int8", False), ("uint8", False)]
)
def test_a_quantised_network_keeps_its_weights_and_gives_real_numbers(dtype, is_per_channel):
    content = quantised_network(dtype, is_per_channel)
    model, picture = tflite_to_onnx(content, "m"), noise(1, 8, 8, 3, seed=3) / 2
    (logits, shares), (stored, _) = on_onnx(model, picture), on_litert(content, picture)
    np.testing.assert_allclose(logits, (stored - 128.0 * (dtype == "uint8")) * 0.02, atol=0.021)
    assert shares.sum() == pytest.approx(1, abs=0.02)
    assert {
        len(w.raw_data) // np.prod(w.dims) for w in model.graph.initializer if len(w.dims) > 1
    } == {1}


def test_weights_that_alone_are_quantised_become_floats():
    m, stored = Lite(), np.random.default_rng(0).integers(-127, 128, (4, 3, 3, 3)).astype(np.int8)
    scales = f32([0.01, 0.02, 0.03, 0.04])
    hybrid = m.content(m.conv(m.input(1, 8, 8, 3), m.constant(stored, scale=scales), noise(4)))
    m = Lite()
    exact = m.content(m.conv(m.input(1, 8, 8, 3), stored * scales[:, None, None, None], noise(4)))
    picture = noise(1, 8, 8, 3)
    np.testing.assert_allclose(
        on_onnx(tflite_to_onnx(hybrid, "m"), picture), on_litert(exact, picture), atol=1e-4
    )


@pytest.mark.parametrize("is_regular", [False, True])
@pytest.mark.parametrize(
    ("threshold", "background", "count"), [(0.25, 1, 12), (1.0, 0, 3), (2.0, 1, 0)]
)
def test_ssd_postprocessing_finds_litert_s_boxes(is_regular, threshold, background, count):
    m, rng = Lite(), np.random.default_rng(1)
    anchors = rng.uniform(0.2, 0.6, (60, 4)).astype(f32)
    options = {
        "max_detections": 12,
        "max_classes_per_detection": 1,
        "detections_per_class": 5,
        "num_classes": 3,
        "use_regular_nms": is_regular,
    }
    options |= {
        "nms_score_threshold": threshold,
        "nms_iou_threshold": 0.4,
        "y_scale": 10.0,
        "x_scale": 8.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
    }
    content = m.content(
        m.op(
            "TFLite_Detection_PostProcess",
            m.input(1, 60, 6),
            m.input(1, 60, 3 + background),
            anchors,
            count=4,
            **options,
        )
    )
    scores = f32(
        rng.integers(0, 16, (1, 60, 3 + background)) / 16
    )  # ties, as quantised scores have
    scores[0, [3, 20, 41], [-1, -2, -3]] = 1
    offsets = noise(1, 60, 6)
    offsets[0, [3, 20, 41], 0] = -50, 0, 50  # the best three lie apart
    inputs = offsets, scores
    *ours, found = on_onnx(tflite_to_onnx(content, "m"), *inputs)
    *theirs, expected = on_litert(content, *inputs)
    assert found.tolist() == expected.tolist() == [count]
    for mine, reference in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine[:, :count], reference[:, :count], atol=1e-6)
        assert mine.shape == reference.shape and not mine[:, count:].any()
