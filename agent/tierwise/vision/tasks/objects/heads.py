"""Decodes detectors that give a row for each cell of several grids, in units of the cell's side.
Few cells pass the threshold, so only their boxes are decoded."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import OutputSpec, Tensors
from tierwise.vision.tasks.objects.anchors import cell_counts, exp_sizes
from tierwise.vision.tasks.scores import activate

Size = tuple[int, int]
Values = NDArray[Any]


class Grid(NamedTuple):
    """One stride's outputs. The rows run along the cells, and a cell may have several."""

    stride: int
    scores: Values
    boxes: Values
    objectness: Values | None = None
    keypoints: Values | None = None


def read_grids(
    outputs: Tensors, spec: OutputSpec, size: Size, floor: float
) -> tuple[Values, Values, Values]:
    """The corners, class scores and keypoints of the rows that may reach `floor`, in pixels."""
    grids = _apart(outputs, spec) if spec.heads else _joined(outputs, spec, size)
    chosen = [_chosen(grid, spec, size, floor) for grid in grids]
    cells, scores, boxes, points = (np.concatenate(column) for column in zip(*chosen, strict=True))
    origins, strides = cells[:, :2], cells[:, 2:]
    if spec.box_coding == "offsets":
        centres, half = origins + boxes[:, :2], exp_sizes(boxes[:, 2:]) / 2
        corners = centres - half, centres + half
    else:
        if spec.box_coding == "distributions":
            bins = boxes.shape[1] // 4
            shares = activate(boxes.reshape(len(boxes), 4, bins), "softmax")
            boxes = shares @ np.arange(bins, dtype=np.float32)
        corners = origins - boxes[:, :2], origins + boxes[:, 2:]
    width = len(spec.keypoint_values)
    for axis, name in enumerate("xy" if spec.keypoints else ""):
        along = points[:, spec.keypoint_values.index(name) :: width]
        along[:] = (along + origins[:, axis, None]) * strides
    return np.concatenate(corners, 1) * strides, scores, points


def _apart(outputs: Tensors, spec: OutputSpec) -> Iterator[Grid]:
    def rows(name: str) -> Values:
        return outputs[name].reshape(-1, outputs[name].shape[-1])

    for head in spec.heads:
        objectness = outputs[head.objectness].reshape(-1, 1) if head.objectness else None
        points = rows(head.keypoints) if head.keypoints else None
        yield Grid(head.stride, rows(head.scores), rows(head.boxes), objectness, points)


def _joined(outputs: Tensors, spec: OutputSpec, size: Size) -> Iterator[Grid]:
    """One table for all the strides, in which a row has class scores and then a box."""
    rows, start = outputs[spec.name][0], 0
    counts = [math.prod(cell_counts(size, stride)) for stride in spec.strides]
    if rows.ndim != 2 or len(rows) != sum(counts):
        raise ValueError(f"it gives {len(rows)} rows, but its strides have {sum(counts)} cells")
    classes = rows.shape[1] - 4 * (spec.bins if spec.box_coding == "distributions" else 1)
    if classes < 1:
        raise ValueError(f"its {rows.shape[1]} values for each box leave none for the classes")
    for stride, count in zip(spec.strides, counts, strict=True):
        own, start = rows[start : start + count], start + count
        yield Grid(stride, own[:, :classes], own[:, classes:])


def _chosen(grid: Grid, spec: OutputSpec, size: Size, floor: float) -> tuple[Values, ...]:
    """For each row that may reach `floor`: its cell as (x, y, stride), and its values."""
    across, down = cell_counts(size, grid.stride)
    _require_shapes(grid, spec, across * down)
    # A geometric mean is at most the root of either score.
    least = floor if grid.objectness is None else floor**2
    if spec.activation == "sigmoid":
        least = math.log(least / (1.000001 - least)) if least > 0 else -math.inf
    tested = grid.scores if grid.objectness is None else grid.objectness
    rows = np.flatnonzero(tested >= least)
    if tested.shape[1] > 1:  # far quicker than any() along a short axis
        rows //= tested.shape[1]
        rows = np.concatenate([rows[:1], rows[1:][rows[1:] != rows[:-1]]])
    scores = activate(grid.scores[rows], spec.activation)
    if grid.objectness is not None:
        scores = np.sqrt(np.maximum(scores * activate(tested[rows], spec.activation), 0))
    cells = np.full((len(rows), 3), grid.stride, np.float32)
    cells[:, 1], cells[:, 0] = np.divmod(rows // (len(tested) // (across * down)), across)
    cells[:, :2] += spec.cell_offset
    points = cells[:, :0] if grid.keypoints is None else grid.keypoints[rows]
    return cells, scores, grid.boxes[rows], points


def _require_shapes(grid: Grid, spec: OutputSpec, cells: int) -> None:
    count, width = grid.boxes.shape
    if count % cells or any(own is not None and len(own) != count for own in grid[1:]):
        raise ValueError(f"its rows for the stride {grid.stride} do not fit those {cells} cells")
    if width != 4 * (spec.bins if spec.box_coding == "distributions" else 1):
        raise ValueError(f"it has {width} values for each box")
    values = 0 if grid.keypoints is None else grid.keypoints.shape[1]
    if values != spec.keypoints * len(spec.keypoint_values):
        raise ValueError(f"it has {values} values for {spec.keypoints} keypoints")
