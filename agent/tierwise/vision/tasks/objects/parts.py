"""Joins the keypoints of a model that looks closer at some parts of its subject."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import OutputSpec, Tensors


def with_parts(points: NDArray[Any], outputs: Tensors, spec: OutputSpec) -> NDArray[Any]:
    """`points` has a row of `keypoint_values` for each point of the main output."""
    whole = np.zeros((spec.keypoints, points.shape[1]), np.float32)
    whole[: len(points)] = points
    if len(points) < spec.points_before_parts:
        raise ValueError(f"it gives {len(points)} keypoints, and its parts do not give the rest")
    for part in spec.parts:
        rows, neighbours = part.indices
        if (finer := outputs[part.name]).size == len(rows) * whole.shape[1]:
            whole[rows] = finer.reshape(len(rows), -1)
            continue
        if finer.size != 2 * len(rows):
            problem = f"{part.name} has {finer.size} values"
            raise ValueError(f"{problem}, which is not x and y for each of {len(rows)} points")
        whole[rows, :2] = finer.reshape(-1, 2)
        if part.z_from:
            whole[rows, 2] = sum(whole[:, 2].take(neighbours).tolist()) / len(neighbours)
    return whole
