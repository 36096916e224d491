"""Writes small TFLite flatbuffers, and runs them whole on LiteRT and as ONNX."""

import io
import zipfile

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import flexbuffers

from tierwise.build.convert.tflite.check import packed
from tierwise.native.runtime.cpu import CpuModel

SAME, VALID = 0, 1
RELU, RELU6 = 1, 3


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


class Lite:
    """A model under construction. Tensors are their indices; lists become int32 constants."""

    def __init__(self):
        self.graph = schema.SubGraphT(tensors=[], inputs=[], operators=[])
        self.model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()]
        )

    def tensor(self, shape=(), dtype="float32", scale=None, zero=0, axis=0, name=None):
        tensor = schema.TensorT(shape=list(shape), type=getattr(schema.TensorType, dtype.upper()))
        tensor.name = f"t{len(self.graph.tensors)}" if name is None else name
        if scale is not None:
            scales = np.float32(scale).reshape(-1)
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=[zero] * len(scales), quantizedDimension=axis
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, *shape, **details):
        self.graph.inputs.append(self.tensor(shape, **details))
        return self.graph.inputs[-1]

    def constant(self, values, **details):
        array = values if isinstance(values, np.ndarray | np.generic) else np.int32(values)
        index = self.tensor(array.shape, array.dtype.name, **details)
        self.graph.tensors[index].buffer = self._buffer(array.tobytes())
        return index

    def op(self, kind, *inputs, options=None, out=None, count=1, version=1, **fields):
        """`options` names the schema's table for `fields`. `out` describes the outputs."""
        number = getattr(schema.BuiltinOperator, kind, schema.BuiltinOperator.CUSTOM)
        code = schema.OperatorCodeT(
            deprecatedBuiltinCode=min(number, 127), builtinCode=number, version=version
        )
        operator = schema.OperatorT(opcodeIndex=len(self.model.operatorCodes))
        if number == schema.BuiltinOperator.CUSTOM:
            code.customCode = kind
            operator.customOptions = list(options or flexbuffers.Dumps(fields))
        elif options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        operator.inputs = [x if type(x) is int else self.constant(x) for x in inputs]
        operator.outputs = [self.tensor(**out or {}) for _ in range(count)]
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return operator.outputs if count > 1 else operator.outputs[0]

    def conv(self, x, weights, bias=None, stride=1, **fields):
        bias = noise(len(weights), seed=1) if bias is None else bias
        return self.op(
            "CONV_2D", x, weights, bias, options="Conv2D", strideH=stride, strideW=stride, **fields
        )

    def content(self, outputs, metadata=None, files=None):
        self.graph.outputs = outputs if isinstance(outputs, list) else [outputs]
        if metadata:
            self.model.metadata = [
                schema.MetadataT(name="TFLITE_METADATA", buffer=self._buffer(metadata))
            ]
        return zipped(files, packed(self.model)) if files else packed(self.model)

    def _buffer(self, content):
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(content, np.uint8)))
        return len(self.model.buffers) - 1


def small_model(seed=0, **extras):
    """From an 8 by 8 picture to three scores."""
    m = Lite()
    features = m.conv(m.input(1, 8, 8, 3, name="image"), noise(3, 3, 3, 3, seed=seed))
    scores = m.op(
        "MEAN", features, [1, 2], options="Reducer", out={"name": "scores", "shape": (1, 3)}
    )
    return m.content(scores, **extras)


def zipped(files, start=b"", method=zipfile.ZIP_STORED):
    buffer = io.BytesIO(start)
    with zipfile.ZipFile(buffer, "a", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def on_litert(content, *inputs):
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return [
        interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()
    ]


def on_onnx(model, *inputs):
    feeds = {value.name: array for value, array in zip(model.graph.input, inputs, strict=True)}
    return list(CpuModel(model.SerializeToString())(feeds).values())


def properties(model):
    return {entry.key: entry.value for entry in model.metadata_props}
