"""The ONNX form of each TFLite operator, by the operator's name."""

from collections.abc import Callable

from tierwise.build.convert.tflite.flatbuffer import Operator
from tierwise.build.convert.tflite.graph import Graph, Value
from tierwise.build.convert.tflite.operators import (
    arithmetic,
    detection,
    landmarks,
    layers,
    movement,
)

Conversion = Callable[[Graph, Operator], Value | list[Value]]
CONVERSIONS: dict[str, Conversion] = {
    **arithmetic.CONVERSIONS,
    **detection.CONVERSIONS,
    **landmarks.CONVERSIONS,
    **layers.CONVERSIONS,
    **movement.CONVERSIONS,
}
