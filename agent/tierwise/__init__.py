"""In-browser vision inference that holds a p95 latency budget on every device."""

from tierwise.errors import TierwiseError
from tierwise.vision.decide.hooks import Frame, decode, on_result, preprocess
from tierwise.vision.tasks.classify import Classification
from tierwise.vision.tasks.detect import Detections
from tierwise.vision.tasks.embed import Embedding
from tierwise.vision.tasks.raw import RawOutputs
from tierwise.vision.tasks.segment import Mask

__version__ = "0.1.0"
__all__ = [
    "Classification",
    "Detections",
    "Embedding",
    "Frame",
    "Mask",
    "RawOutputs",
    "TierwiseError",
    "__version__",
    "decode",
    "on_result",
    "preprocess",
]
