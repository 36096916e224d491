"""Adapts an exported graph to what the agent feeds it. Afterwards its only inputs are the image and
any state, its other inputs are constants, and none of its inputs or outputs is fp16."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tierwise.build.graphs.graph import ImageInput, copy_of, fed_inputs, shape_of
from tierwise.build.state_entry import StateEntry
from tierwise.errors import TierwiseError

SIZE_WORDS = ("width_height", "height_width")


def adapted(
    model: onnx.ModelProto,
    image: ImageInput,
    constants: Mapping[str, Any],
    state: Sequence[StateEntry] = (),
) -> onnx.ModelProto:
    model = copy_of(model)
    extras = {value.name: value for value in fed_inputs(model) if value.name != image.name}
    for entry in state:
        if entry.input in constants or extras.pop(entry.input, None) is None:
            problem = f'The model has no input "{entry.input}" beside its image and its constants.'
            raise TierwiseError("bad_config", f"{problem} Name each input once in [[model.state]].")
    _free_state_axes(model.graph, state)
    for name in constants.keys() - extras.keys():
        problem = f'The model has no extra input "{name}". Remove it from [model.constants].'
        raise TierwiseError("bad_config", problem)
    first = [node for value in extras.values() for node in _constant(value, image, constants)]
    last = []
    for value in extras.values():
        model.graph.input.remove(value)
    fed = fed_inputs(model)
    for value in (*fed, *model.graph.output):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            inner = _rename_inside(model.graph, value.name)
            value.type.tensor_type.elem_type = TensorProto.FLOAT
            if value in fed:
                first.append(
                    helper.make_node("Cast", [value.name], [inner], to=TensorProto.FLOAT16)
                )
            else:
                last.append(helper.make_node("Cast", [inner], [value.name], to=TensorProto.FLOAT))
    nodes = [*first, *model.graph.node, *last]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model


def _free_state_axes(graph: onnx.GraphProto, state: Sequence[StateEntry]) -> None:
    """Gives the state's free axes names of their own. Exporters often call them "height" and
    "width", like the picture's, and a runtime assumes that axes with the same name have the same
    length."""
    names = {name for entry in state for name in (entry.input, entry.output)}
    for value in (*graph.input, *graph.output):
        for index, axis in enumerate(value.type.tensor_type.shape.dim):
            if value.name in names and axis.dim_value <= 0:
                axis.dim_param = f"{value.name}_{index}"
    if state:
        del graph.value_info[:]


def _constant(
    value: onnx.ValueInfoProto, image: ImageInput, constants: Mapping[str, Any]
) -> list[onnx.NodeProto]:
    name, shape, element = value.name, shape_of(value), value.type.tensor_type.elem_type
    if name not in constants:
        raise TierwiseError(
            "bad_config",
            f"The model also takes {name}, of shape {[side or '?' for side in shape]}. Set "
            f"model.constants.{name} in tierwise.toml to a number, a list, or one of {SIZE_WORDS}. "
            "If it takes an output of the frame before, name the two in [[model.state]].",
        )
    nodes: list[onnx.NodeProto] = []

    def add(operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{name}_{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def literal(values: Any) -> str:
        return add("Constant", value=numpy_helper.from_array(np.array(values)))

    def image_sides(order: str) -> str:
        axes = [image.layout.index(word[0].upper()) for word in order.split("_")]
        return add("Gather", add("Shape", image.name), literal(axes))

    given, sides = constants[name], [side or 1 for side in shape]
    if given in SIZE_WORDS:
        made = add("Reshape", image_sides(given), literal([*sides[:-1], 2]))
    elif isinstance(given, int | float) and len(shape) > 2 and shape[-2:] == (None, None):
        extent = add("Concat", literal(sides[:-2]), image_sides("height_width"), axis=0)
        made = add("Expand", literal(float(given)), extent)  # a mask as large as the image
    else:
        try:
            made = literal(np.broadcast_to(np.array(given, float), sides))
        except ValueError:
            problem = (
                f"model.constants.{name} must be numbers of shape {sides}, or in {SIZE_WORDS}."
            )
            raise TierwiseError("bad_config", problem) from None
    return [*nodes, helper.make_node("Cast", [made], [name], to=element)]


def _rename_inside(graph: onnx.GraphProto, name: str) -> str:
    inner = f"{name}_fp16"
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [inner if other == name else other for other in names]
    del graph.value_info[:]
    return inner
