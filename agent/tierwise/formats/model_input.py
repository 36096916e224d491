"""How a picture becomes a model's input."""

from dataclasses import dataclass
from typing import Annotated, Literal

from tierwise.formats.schema import Between, Count

Byte = Annotated[int, Between(0, 255)]
Resize = Literal["crop", "stretch", "letterbox", "stretch-crop", "letterbox-crop", "line"]


@dataclass(frozen=True)
class InputSpec:
    """How a picture becomes the input tensor: (pixel * scale - mean) / std."""

    name: str = ""
    layout: Literal["NCHW", "NHWC"] = "NCHW"
    color: Literal["RGB", "BGR", "gray"] = "RGB"
    dtype: Literal["float32", "uint8"] = "float32"
    # The modes that end in "crop" keep `crop_fraction` of the scaled picture. "line" fills the
    # height, and pads on the right.
    resize: Resize = "crop"
    # Further widths for "line". A picture gets the narrowest input that holds it.
    widths: tuple[Count, ...] = ()
    crop_fraction: Annotated[float, Between(0.1, 1)] = 1.0
    # "bilinear" is Pillow's, which averages as it shrinks. "linear" is OpenCV's, which does not.
    # "warp" is MediaPipe's: as "linear", but a pixel is read at its corner, not at its centre.
    interpolation: Literal["bicubic", "bilinear", "linear", "warp", "nearest"] = "bicubic"
    align: Literal["center", "top-left"] = "center"
    # A grey level, or red, green and blue.
    padding: Byte | tuple[Byte, ...] = 114
    scale: float = 1 / 255
    mean: tuple[float, ...] = (0.0,)
    std: tuple[Annotated[float, Between(1e-6)], ...] = (1.0,)

    def __post_init__(self) -> None:
        if self.widths and self.resize != "line":
            raise ValueError('widths needs resize = "line".')
        if isinstance(self.padding, tuple) and len(self.padding) != 3:
            raise ValueError("padding must be one grey level, or three for red, green and blue.")
        for key, values in (("mean", self.mean), ("std", self.std)):
            if len(values) not in (1, self.channels):
                raise ValueError(
                    f"{key} has {len(values)} values, but {self.color} input has "
                    f"{self.channels} channel(s). Give one value, or one for each channel."
                )

    @property
    def channels(self) -> int:
        return 1 if self.color == "gray" else 3

    def shape(self, width: int, height: int) -> tuple[int, int, int, int]:
        if self.layout == "NCHW":
            return (1, self.channels, height, width)
        return (1, height, width, self.channels)
