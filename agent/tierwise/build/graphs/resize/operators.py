"""For each operator: the axes of its outputs, and the edits that it needs at the new size."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from tierwise.build.graphs.resize.axes import (
    Axes,
    Axis,
    Factor,
    FixedSizeError,
    direction_of,
    fixed,
    joined,
    new_length,
    old_length,
    parts_of,
    regrouped,
    varies,
    with_lengths,
)
from tierwise.build.graphs.resize.trace import UNKNOWN, Step

# A rule gives the axes of the node's first outputs.
Rule = Callable[[Step], Sequence[Axes]]
# A slice this close to an edge is taken to trim a border, whose width is the same at every size.
WIDEST_BORDER = 4


def _same(step: Step) -> list[Axes]:
    return [step.axes()]


def _broadcast(step: Step) -> list[Axes]:
    inputs = [index for index in range(len(step.node.input)) if step.has(index)]
    axes = _widest([step.axes(index) for index in inputs])
    for index in inputs:
        step.fit(index, axes)
    return [axes]


def _widest(operands: Sequence[Axes]) -> Axes:
    rank = max(map(len, operands))
    padded = [((),) * (rank - len(axes)) + axes for axes in operands]
    return tuple(
        max(axes, key=lambda axis: (varies(axis), abs(old_length(axis))))
        for axes in zip(*padded, strict=True)
    )


def _window(step: Step) -> list[Axes]:
    """Convolutions and pools."""
    batch, channels, *sides = step.axes()
    operator, count = step.node.op_type, len(sides)
    is_pool = operator.endswith("Pool")
    if varies(channels) and not is_pool:
        raise FixedSizeError("has a weight for each cell of its input")
    kernel = step.attribute("kernel_shape") or [
        old_length(axis) for axis in step.axes(3 if operator == "QLinearConv" else 1)[2:]
    ]
    strides, gaps = (step.attribute(name, [1] * count) for name in ("strides", "dilations"))
    pads, old = step.attribute("pads", [0] * 2 * count), step.old_output()
    is_same = step.attribute("auto_pad", b"").startswith(b"SAME")
    covers = [
        not (pads[at] or pads[at + count] or is_same) and old[at + 2] == 1 and varies(side)
        for at, side in enumerate(sides)
    ]
    if any(covers) and not is_pool:
        raise FixedSizeError("is a dense layer, with a weight for each cell of its input")
    if all(covers) and len(step.node.output) == 1 and operator != "LpPool":
        step.node.op_type = f"Global{operator}"
        del step.node.attribute[:]
        return [(batch, channels, *[()] * count)]
    result = []
    for at, side in enumerate(sides):
        new, reach = new_length(side), (kernel[at] - 1) * gaps[at] + 1
        room = new + pads[at] + pads[at + count] - reach
        if reach == strides[at] == 1 and old[at + 2] == old_length(side):
            result.append(side)  # YOLO runs such a convolution along its list of anchors
            continue
        if covers[at]:
            kernel[at], length = new, 1
            step.set_attribute("kernel_shape", kernel)
        elif is_same:
            length = math.ceil(new / strides[at])
        elif step.attribute("ceil_mode"):
            length = math.ceil(room / strides[at]) + 1
            length -= (length - 1) * strides[at] >= new + pads[at]
        else:
            length = room // strides[at] + 1
            if reach == strides[at] and new % reach and not old_length(side) % reach:
                raise FixedSizeError(f"needs a length that divides by {reach}, and would get {new}")
        result.append(with_lengths(side, old[at + 2], length))
    return [(batch, channels if is_pool else fixed(old[1]), *result)]


def _transposed_convolution(step: Step) -> list[Axes]:
    batch, _, *sides = step.axes()
    old, strides = step.old_output(), step.attribute("strides", [1] * len(sides))
    result = [
        with_lengths(side, length, length - stride * (old_length(side) - new_length(side)))
        for side, length, stride in zip(sides, old[2:], strides, strict=True)
    ]
    if step.attribute("output_shape"):
        step.set_attribute("output_shape", [new_length(axis) for axis in result])
    return [(batch, fixed(old[1]), *result)]


def _global_pool(step: Step) -> list[Axes]:
    batch, channels, *sides = step.axes()
    return [(batch, channels, *[()] * len(sides))]


def _per_channel(step: Step) -> list[Axes]:
    if varies(step.axes()[1]):
        raise FixedSizeError("has a weight for each cell of its input")
    return _same(step)


def _blocks_to_depth(step: Step) -> list[Axes]:
    """SpaceToDepth, and its reverse."""
    (batch, _, *sides), old = step.axes(), step.old_output()
    result = [_in_proportion(side, length) for side, length in zip(sides, old[2:], strict=True)]
    return [(batch, fixed(old[1]), *result)]


def _in_proportion(axis: Axis, old: int) -> Axis:
    new, remainder = divmod(new_length(axis) * old, old_length(axis))
    if remainder:
        raise FixedSizeError(f"cannot scale {new_length(axis)} as {old_length(axis)} to {old}")
    return with_lengths(axis, old, new)


def _reshape(step: Step) -> list[Axes]:
    if UNKNOWN in step.old_output():
        raise FixedSizeError("takes its lengths from the picture's content")
    axes = regrouped(step.axes(), step.old_output())
    if step.node.op_type == "Reshape":
        lengths = [new_length(axis) for axis in axes]
        varying = [at for at, axis in enumerate(axes) if varies(axis)]
        if len(varying) == 1:
            lengths[varying[0]] = -1
        step.set_constant(1, lengths)
    has_shrunk_to_one = any(varies(axis) and new_length(axis) == 1 for axis in axes)
    if step.node.op_type == "Squeeze" and step.setting("axes", 1) is None and has_shrunk_to_one:
        raise FixedSizeError("would drop an axis that has shrunk to one cell")
    return [axes]


def _transpose(step: Step) -> list[Axes]:
    axes = step.axes()
    return [tuple(axes[at] for at in step.attribute("perm", range(len(axes))[::-1]))]


def _concat(step: Step) -> list[Axes]:
    operands = [step.axes(index) for index in range(len(step.node.input))]
    at, axes = step.attribute("axis"), _widest(operands)
    for index, own in enumerate(operands):
        step.fit(index, _with(axes, at, own[at]))
    return [_with(axes, at, joined([own[at] for own in operands]))]


def _with(axes: Axes, at: int, axis: Axis) -> Axes:
    result = list(axes)
    result[at] = axis
    return tuple(result)


def _split(step: Step) -> list[Axes]:
    axes, at = step.axes(), step.attribute("axis", 0)
    lengths = [step.old_output(index)[at] for index in range(len(step.node.output))]
    ends = accumulate(lengths)
    pieces = [_cut(axes[at], end - n, end)[1] for n, end in zip(lengths, ends, strict=True)]
    new = [new_length(piece) for piece in pieces]
    if varies(axes[at]) and step.setting("split", 1):
        step.set_setting("split", 1, new)
    elif varies(axes[at]) and len(set(new)) > 1:
        raise FixedSizeError("splits a grid into equal parts that would differ")
    return [_with(axes, at, piece) for piece in pieces]


def _cut(axis: Axis, start: int, end: int) -> tuple[int, Axis]:
    """For a range of an axis, gives its start at the new size and the axis that it cuts out."""
    if not varies(axis):
        return start, fixed(end - start)
    parts = parts_of(axis)
    if len(parts) == 1 and not varies(axis[:1]):
        parts = (axis[1:],) * axis[0].old
    new_start, taken, offset = 0, [], 0
    for part in parts:
        old = old_length(part)
        first, last = (min(max(edge - offset, 0), old) for edge in (start, end))
        offset += old
        new_start += _moved(part, first)
        if last - first == old:
            taken.append(part)
        elif last > first:
            length = _moved(part, last) - _moved(part, first)
            taken.append(with_lengths(part, last - first, length))
    return new_start, joined(taken)


def _moved(axis: Axis, position: int) -> int:
    old = old_length(axis)
    if position == 0 or not varies(axis):
        return position
    if position == old:
        return new_length(axis)
    if len(axis) == 1 and min(position, old - position) <= min(WIDEST_BORDER, (old - 1) // 3):
        return position if position < old / 2 else new_length(axis) - (old - position)
    raise FixedSizeError("cuts a grid at a fixed place")


def _slice(step: Step) -> list[Axes]:
    axes, old = list(step.axes()), step.old_output()
    starts, ends = step.setting("starts", 1), step.setting("ends", 2)
    chosen = step.setting("axes", 3, range(len(starts)))
    strides = step.setting("steps", 4, [1] * len(starts))
    is_edited = False
    for index, (at, stride) in enumerate(zip(chosen, strides, strict=True)):
        if not varies(axis := axes[at]):
            axes[at] = fixed(old[at])
            continue
        if stride < 0:
            raise FixedSizeError("reverses a grid")
        start, end, _ = slice(starts[index], ends[index]).indices(old_length(axis))
        starts[index], piece = _cut(axis, start, end)
        is_open = end == old_length(axis)
        ends[index] = np.iinfo(np.int32).max if is_open else starts[index] + new_length(piece)
        strided = math.ceil(new_length(piece) / stride)
        axes[at], is_edited = piece if stride == 1 else with_lengths(piece, old[at], strided), True
    if is_edited:
        step.set_setting("starts", 1, starts)
        step.set_setting("ends", 2, ends)
    return [tuple(axes)]


def _pad(step: Step) -> list[Axes]:
    return [
        tuple(
            axis
            if old == old_length(axis)
            else with_lengths(axis, old, new_length(axis) + old - old_length(axis))
            for axis, old in zip(step.axes(), step.old_output(), strict=True)
        )
    ]


def _resize(step: Step) -> list[Axes]:
    axes, old = step.axes(), step.old_output()
    chosen = [at % len(axes) for at in step.attribute("axes", range(len(axes)))]
    if step.has(3):
        if step.node.input[0] not in step.trace.features:
            raise FixedSizeError("scales the picture to a size of its own")
        result = _spread(step)
        step.set_constant(3, [new_length(result[at]) for at in chosen])
        return [result]
    scales = dict(zip(chosen, step.setting("scales", len(step.node.input[:3]) - 1), strict=True))
    return [
        tuple(
            with_lengths(axis, old[at], int(np.float32(scales[at]) * new_length(axis)))
            if varies(axis) and scales.get(at, 1) != 1
            else axis
            if varies(axis)
            else fixed(old[at])
            for at, axis in enumerate(axes)
        )
    ]


def _spread(step: Step) -> Axes:
    """The axes of a tensor that is scaled or repeated to the lengths of an earlier map."""
    old = step.old_output()
    axes = list(((),) * (len(old) - len(step.axes())) + step.axes())
    changed = [at for at, axis in enumerate(axes) if old_length(axis) != old[at]]
    maps = (tuple(filter(varies, other)) for other in reversed(step.trace.axes.values()))
    lengths = [old[at] for at in changed]
    like = next((m for m in maps if len(m) == 2 and list(map(old_length, m)) == lengths), None)
    for index, at in enumerate(changed):
        if like and (not varies(axes[at]) or direction_of(axes[at]) == direction_of(like[index])):
            axes[at] = like[index]
        else:
            axes[at] = _in_proportion(axes[at], old[at]) if varies(axes[at]) else fixed(old[at])
    return tuple(axes)


def _expand(step: Step) -> list[Axes]:
    axes, shape = _spread(step), step.constant(1).tolist()
    pairs = zip(shape, axes[len(axes) - len(shape) :], strict=True)
    if any(map(varies, axes)):
        step.set_constant(1, [1 if length == 1 else new_length(axis) for length, axis in pairs])
    return [axes]


def _tile(step: Step) -> list[Axes]:
    pairs = zip(step.constant(1).tolist(), step.axes(), strict=True)
    return [tuple((*fixed(times), *axis) for times, axis in pairs)]


def _reduce(step: Step) -> list[Axes]:
    axes, operator = step.axes(), step.node.op_type
    if operator.startswith("Arg"):
        chosen = [step.attribute("axis", 0)]
    else:
        everything = () if step.attribute("noop_with_empty_axes") else range(len(axes))
        chosen = list(step.setting("axes", 1) or everything)
    chosen = sorted(at % len(axes) for at in chosen)
    if varies(reduced := tuple(factor for at in chosen for factor in axes[at])):
        counted = step.trace.indices if operator.startswith("Arg") else step.trace.sums
        if operator in ("ArgMax", "ArgMin", "ReduceSum", "ReduceSumSquare", "ReduceL1"):
            counted[step.node.output[0]] = reduced
    keeps = step.attribute("keepdims", 1)
    return [
        tuple(() if at in chosen else a for at, a in enumerate(axes) if keeps or at not in chosen)
    ]


def _product(step: Step) -> list[Axes]:
    second = 3 if step.node.op_type == "QLinearMatMul" else 1
    left, right = step.axes(), step.axes(second)
    left = left[::-1] if step.attribute("transA") else left
    right = right[::-1] if step.attribute("transB") else right
    inner = left[-1], right[-2:][0]
    if varies(inner[0]) != varies(inner[1]) or new_length(inner[0]) != new_length(inner[1]):
        raise FixedSizeError("is a dense layer, with a weight for each cell of its input")
    if varies(inner[0]):
        step.trace.sums[step.node.output[0]] = inner[0]
    axes = (*_widest([left[:-2], right[:-2]]), *left[-2:-1], *right[1:][-1:])
    if step.node.op_type == "Gemm" and step.has(2):
        step.fit(2, axes)
    return [axes]


def _einsum(step: Step) -> list[Axes]:
    terms, arrow, result = step.attribute("equation").decode().replace(" ", "").partition("->")
    if not arrow or "." in terms:
        raise FixedSizeError("has an equation that leaves axes unnamed")
    named: dict[str, Axis] = {}
    for index, term in enumerate(terms.split(",")):
        for letter, axis in zip(term, step.axes(index), strict=True):
            if new_length(named.setdefault(letter, axis)) != new_length(axis):
                raise FixedSizeError("has a weight for each cell of its input")
    return [tuple(named[letter] for letter in result)]


def _top_k(step: Step) -> list[Axes]:
    axes, at = step.axes(), step.attribute("axis", -1)
    count, best = step.old_output()[at], fixed(step.old_output()[at])
    if varies(axes[at]):
        step.trace.indices[step.node.output[1]] = axes[at]
        step.trace.placed.update(step.node.output)
    if count > new_length(axes[at]):
        best = (Factor(count, new_length(axes[at]), "best"),)
        step.set_setting("k", 1, [new_length(best)] if step.has(1) else new_length(best))
    return [_with(axes, at, best)] * 2


def _gather(step: Step) -> list[Axes]:
    at = step.attribute("axis", 0) % len(step.axes())
    source, picks = step.trace.indices.get(step.node.input[1]), step.axes(1)
    axes = step.axes()
    if source and not varies(axes[at]) and old_length(axes[at]) == old_length(source):
        axes = _with(axes, at, source)
        step.fit(0, axes)
    elif varies(axes[at]) and step.is_constant(1):
        tokens = parts_of(axes[at])[0] if step.constant(1).min() >= 0 else axes[at]
        if varies(tokens) or step.constant(1).max() >= old_length(tokens):
            raise FixedSizeError("picks cells at fixed places")
    if step.node.op_type == "Gather":
        return [(*axes[:at], *picks, *axes[at + 1 :])]
    picks = _with(_widest([_with(axes, at, ()), picks]), at, picks[at])
    step.fit(1, picks)
    return [picks]


def _gather_nd(step: Step) -> list[Axes]:
    axes, (*picks, depth) = step.axes(), step.axes(1)
    used = step.attribute("batch_dims", 0) + old_length(depth)
    if step.is_constant(1) and any(map(varies, axes[:used])):
        raise FixedSizeError("picks cells at fixed places")
    source = step.trace.indices.get(step.node.input[1], ())
    if source and any(not varies(a) and old_length(a) == old_length(source) for a in axes[:used]):
        raise FixedSizeError("looks cells up in a table of a fixed length")
    return [(*picks, *axes[used:])]


def _selection(step: Step) -> list[Axes]:
    """NonZero and NonMaxSuppression give as many positions as they find."""
    step.trace.indices[step.node.output[0]] = max(filter(varies, step.axes()), key=old_length)
    step.trace.placed.update(step.node.output)
    return []


def _grid_sample(step: Step) -> list[Axes]:
    return [(*step.axes()[:2], *step.axes(1)[1:-1])]


def _table(*rows: tuple[Rule, str]) -> dict[str, Rule]:
    return {operator: rule for rule, operators in rows for operator in operators.split()}


# Operators that treat each cell separately, or only move cells around.
CELLWISE = _table(
    (
        _same,
        """Abs Acos Asin Atan Cast Ceil Celu Clip Cos DequantizeLinear Dropout DynamicQuantizeLinear
        Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg Not
        QuantizeLinear Reciprocal Relu Round Selu Sigmoid Sign Sin Softplus Softsign Sqrt Tan Tanh
        ThresholdedRelu""",
    ),
    (
        _broadcast,
        """Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or PRelu
        Pow Sub Sum Where Xor""",
    ),
    (_reshape, "Flatten Reshape Squeeze Unsqueeze"),
    (_transpose, "Transpose"),
    (_concat, "Concat"),
    (_split, "Split"),
    (_slice, "Slice"),
)
RULES = CELLWISE | _table(
    (_same, "CumSum Hardmax LogSoftmax LpNormalization LRN MeanVarianceNormalization Softmax"),
    (_broadcast, "LayerNormalization RMSNormalization"),
    (_per_channel, "BatchNormalization GroupNormalization InstanceNormalization"),
    (_window, "AveragePool Conv ConvInteger LpPool MaxPool QLinearConv"),
    (_transposed_convolution, "ConvTranspose"),
    (_global_pool, "GlobalAveragePool GlobalLpPool GlobalMaxPool"),
    (_blocks_to_depth, "DepthToSpace SpaceToDepth"),
    (_pad, "Pad"),
    (_resize, "Resize Upsample"),
    (_expand, "Expand"),
    (_tile, "Tile"),
    (
        _reduce,
        """ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceSum
        ReduceSumSquare""",
    ),
    (_product, "Gemm MatMul MatMulInteger QLinearMatMul"),
    (_einsum, "Einsum"),
    (_top_k, "TopK"),
    (_gather, "Gather GatherElements"),
    (_gather_nd, "GatherND"),
    (_selection, "NonMaxSuppression NonZero"),
    (_grid_sample, "GridSample"),
)
