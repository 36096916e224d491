"""Holds a compiled graph to onnxruntime's answers."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from tierwise.compiler import compile_model


def values(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def graph_of(nodes, feeds, constants=None, outputs=("y",), opset=17):
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    results = [helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, None) for n in outputs]
    weights = [numpy_helper.from_array(np.asarray(v), n) for n, v in (constants or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, results, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def on_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    answers = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    return dict(zip((output.name for output in model.graph.output), answers, strict=True))


def compiled_for(model, feeds, outputs=None):
    return compile_model(model, {name: x.shape for name, x in feeds.items()}, outputs)


def assert_answers_alike(model, feeds, tolerance=1e-4, is_relaxed=True):
    """After a frame of NaN, so that whatever a kernel fails to write, or keeps, would show."""
    compiled, expected = compiled_for(model, feeds), on_onnxruntime(model, feeds)
    run = compiled.loaded(is_relaxed)
    run({name: np.full_like(x, np.nan if x.dtype.kind == "f" else 0) for name, x in feeds.items()})
    for name, found in run(feeds).items():
        right = expected[name]
        assert found.shape == right.shape
        scale = np.abs(right[np.isfinite(right)]).max(initial=1)
        np.testing.assert_allclose(found, right, rtol=0, atol=tolerance * scale, err_msg=name)
    return compiled


def assert_alike(nodes, feeds, constants=None, tolerance=1e-4, is_relaxed=True, **options):
    model = graph_of(nodes, feeds, constants, **options)
    return assert_answers_alike(model, feeds, tolerance, is_relaxed)


def kinds(compiled):
    return [operation.kind for operation, _ in compiled.assembly.steps]
