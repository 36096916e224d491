"""Small copies of pictures, to be written into the page."""

import base64
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tierwise.formats.model_input import InputSpec

LONGEST_SIDE = 1280


def data_url(image: Image.Image) -> str:
    small, file = image.copy(), io.BytesIO()
    small.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    small.save(file, "JPEG", quality=78, comment="")
    return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"


def as_seen(tensor: NDArray[Any], spec: InputSpec, is_hooked: bool) -> Image.Image:
    """The input tensor as a picture, in true colours. What a hook did to the values cannot be
    undone, so those are spread from black to white."""
    values = (tensor[0].transpose(1, 2, 0) if spec.layout == "NCHW" else tensor[0]).astype(float)
    if is_hooked:
        values = 255 * (values - values.min()) / (np.ptp(values) or 1)
    elif spec.dtype != "uint8":
        values = (values * spec.std + spec.mean) / spec.scale
    values = values[..., ::-1] if spec.color == "BGR" else values
    pixels = np.broadcast_to(np.rint(values).clip(0, 255), (*values.shape[:2], 3))
    return Image.fromarray(pixels.astype(np.uint8))
