"""Tidies an exported graph: makes its weights constants, and precomputes what it can."""

from collections.abc import Callable

import numpy as np
import onnx

from tierwise.build.causes import model_fault
from tierwise.build.graphs.graph import copy_of, fed_inputs, folded, precision_of
from tierwise.formats.model import Tensors
from tierwise.native.runtime.cpu import CpuModel

# Before this version of the format, every weight had to be listed as an input.
WEIGHTS_APART_IR = 4
# Folding a batch norm changes only the rounding.
TOLERANCE = 1e-3
# Folding can blow a small constant up to the size of a feature map.
MOST_GROWTH, FREE_BYTES = 1.1, 500_000


def cleaned(model: onnx.ModelProto, trial: Tensors, say: Callable[[str], None]) -> onnx.ModelProto:
    """Returns the cleaned graph if it gives the same outputs for `trial`, and otherwise `model`."""
    try:
        result = with_constant_weights(model)
        # For other precisions, the optimiser would make changes that suit only this processor.
        if precision_of(model) == "fp32":
            result = _smaller_of(folded(result), result)
        require_alike(model, result, trial)
    except Exception as error:  # onnx and onnxruntime share no narrower base class
        cause = model_fault(error)
        say(f"  The graph is used as it was exported, since it could not be cleaned: {cause}")
        return model
    return result


def with_constant_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """Removes the weights from the list of inputs. While they are listed, a caller could override
    them, so no runtime may fold or prepack them."""
    result = copy_of(model)
    del result.graph.input[:]
    result.graph.input.extend(fed_inputs(model))
    result.ir_version = max(model.ir_version, WEIGHTS_APART_IR)
    return result


def _smaller_of(folded: onnx.ModelProto, plain: onnx.ModelProto) -> onnx.ModelProto:
    del folded.graph.value_info[:]
    folded.graph.initializer.sort(key=lambda weight: weight.name)
    folded.metadata_props.sort(key=lambda entry: entry.key)
    return folded if folded.ByteSize() <= plain.ByteSize() * MOST_GROWTH + FREE_BYTES else plain


def require_alike(source: onnx.ModelProto, result: onnx.ModelProto, trial: Tensors) -> None:
    expected, found = (CpuModel(model.SerializeToString())(trial) for model in (source, result))
    domains = [{node.domain for node in model.graph.node} for model in (source, result)]
    if added := domains[1] - domains[0] - {""}:
        raise ValueError(f"it brought in operators of {', '.join(sorted(added))}")
    if list(found) != list(expected):
        raise ValueError("it changed the outputs' names")
    for name, values in expected.items():
        slack = TOLERANCE * np.abs(values[np.isfinite(values)].astype(float)).max(initial=0)
        is_alike = found[name].shape == values.shape and np.allclose(
            found[name], values, rtol=0, atol=slack, equal_nan=True
        )
        if not is_alike:
            raise ValueError(f"it changed the output {name}")
