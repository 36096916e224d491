"""Merges the graphs for several sizes into one, so that a device can change size without a
download."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tierwise.build.graphs.graph import ImageInput, copy_of, opset_of
from tierwise.build.project import Size

# Slice takes its range as inputs from this opset on.
LEAST_OPSET = 10


def merged(
    graphs: dict[Size, onnx.ModelProto], weights: dict[str, onnx.TensorProto], image: ImageInput
) -> onnx.ModelProto | None:
    """One graph with a free height and width, which looks up its constants by the input's size.
    Returns None if the graphs differ in more than their constants. Each of `graphs` holds only the
    constants that are not in `weights`."""
    first, *others = aligned = _aligned(list(graphs.values()), weights)
    if any(other.graph.node != first.graph.node for other in others):
        return None
    versions = [{w.name: numpy_helper.to_array(w) for w in g.graph.initializer} for g in aligned]
    differing = [
        name
        for name, value in versions[0].items()
        if not all(np.array_equal(value, version[name]) for version in versions)
    ]
    if differing and opset_of(first) < LEAST_OPSET:
        return None
    graph = first.graph
    constants = {name: value for name, value in versions[0].items() if name not in differing}
    nodes: list[onnx.NodeProto] = []

    def add(operator: str, *inputs: str | np.typing.ArrayLike, output: str = "") -> str:
        output, names = output or f"size_lookup_{len(nodes)}", []
        for index, value in enumerate(inputs):
            names.append(value if isinstance(value, str) else f"{output}_{index}")
            if not isinstance(value, str):
                constants[names[-1]] = np.asarray(value)
        nodes.append(helper.make_node(operator, names, [output]))
        return output

    if differing:
        # Any other size gets an index past the end of the tables, so the run fails.
        widths, heights = (sorted({size[at] for size in graphs}) for at in (0, 1))
        numbers = np.full((len(widths) + 1, len(heights) + 1), len(graphs))
        for number, (width, height) in enumerate(graphs):
            numbers[widths.index(width), heights.index(height)] = number
        shape, which = add("Shape", image.name), numbers
        for letter, sides in (("W", widths), ("H", heights)):
            ranks = np.full(sides[-1] + 1, len(sides), np.int32)
            ranks[sides] = range(len(sides))
            rank = add("Gather", ranks, add("Gather", shape, image.layout.index(letter)))
            which = add("Gather", which, rank)  # type: ignore[assignment]
    for name in differing:
        values = [version[name] for version in versions]
        if len({value.shape for value in values}) == 1:
            add("Gather", np.stack(values), which, output=name)
            continue
        edges = np.cumsum([0, *(value.size for value in values)])[:, None]
        start, end = add("Gather", edges[:-1], which), add("Gather", edges[1:], which)
        flat = add("Slice", np.concatenate([value.ravel() for value in values]), start, end)
        add("Reshape", flat, add("Gather", [value.shape for value in values], which), output=name)
    nodes += graph.node
    del graph.node[:], graph.initializer[:]
    graph.node.extend(nodes)
    graph.initializer.extend(numpy_helper.from_array(v, name) for name, v in constants.items())
    _free_dimensions(first, others, image)
    return first


def _aligned(
    graphs: list[onnx.ModelProto], weights: dict[str, onnx.TensorProto]
) -> list[onnx.ModelProto]:
    """Makes the graphs use the same names. If one graph replaced a constant, the others get the
    original constant under the new name."""
    graphs = [copy_of(model) for model in graphs]
    for nodes in zip(*(model.graph.node for model in graphs), strict=True):
        for index, names in enumerate(zip(*(node.input for node in nodes), strict=True)):
            new_name = next((name for name in names if name not in weights), None)
            for model, node, name in zip(graphs, nodes, names, strict=True):
                if new_name and name in weights:
                    node.input[index] = new_name
                    array = numpy_helper.to_array(weights[name])
                    model.graph.initializer.append(numpy_helper.from_array(array, new_name))
    return graphs


def _free_dimensions(
    model: onnx.ModelProto, others: list[onnx.ModelProto], image: ImageInput
) -> None:
    [value] = model.graph.input
    for letter, name in (("H", "height"), ("W", "width")):
        value.type.tensor_type.shape.dim[image.layout.index(letter)].dim_param = name
    for index, output in enumerate(model.graph.output):
        shapes = [other.graph.output[index].type.tensor_type.shape for other in others]
        for at, dimension in enumerate(output.type.tensor_type.shape.dim):
            if any(shape.dim[at] != dimension for shape in shapes):
                dimension.Clear()
