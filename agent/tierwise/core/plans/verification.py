"""Decides whether a plan's outputs match the reference outputs in the release.

The error is the distance to the reference, divided by the distance from that reference to the
nearest reference of another picture. So another picture's output scores 1 or more, whatever the
model's scale, and any tolerance below 1 refuses it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from tierwise.backends.backend import Precision
from tierwise.errors import TierwiseError
from tierwise.formats.model import Tensors
from tierwise.formats.release import References

TOLERANCES: dict[Precision, float] = {"fp32": 0.02, "fp16": 0.1, "int8": 0.25}


def separation(signatures: Sequence[Sequence[float]], index: int) -> float:
    distances = np.linalg.norm(np.subtract(signatures, signatures[index]), axis=1)
    return float(np.delete(distances, index).min())


def require_finite(outputs: Tensors, code: str = "wrong_answer") -> None:
    for name, tensor in outputs.items():
        if tensor.dtype.kind == "f" and not np.isfinite(tensor).all():
            raise TierwiseError(code, f'gave NaN or infinity in output "{name}"')


def require_match(signature: ArrayLike, references: References, index: int) -> None:
    _require_near(
        signature, references.signatures[index], references, index, f"picture {index + 1}"
    )


def require_second_frame(signature: ArrayLike, references: References) -> None:
    _require_near(signature, references.second_frame, references, 1, "a video's second frame")


def _require_near(
    signature: ArrayLike, expected: Sequence[float], references: References, index: int, what: str
) -> None:
    if np.shape(signature) != (len(expected),):
        raise TierwiseError("wrong_answer", "failed verification: the output has another shape")
    distance = np.linalg.norm(np.subtract(signature, expected))
    error = distance / separation(references.signatures, index)
    if not error <= references.tolerance:
        raise TierwiseError(
            "wrong_answer",
            f"failed verification: on {what} its error is {error:.3g}, "
            f"and the tolerance is {references.tolerance:g}",
        )
