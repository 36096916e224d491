"""In-browser vision inference that holds a p95 latency budget on every device."""

from tierwise.errors import TierwiseError
from tierwise.vision.decide.hooks import Frame, before_stage, decode, on_result, preprocess
from tierwise.vision.tasks.classify import Classification
from tierwise.vision.tasks.embed import Embedding
from tierwise.vision.tasks.objects.anchors import anchor_grid
from tierwise.vision.tasks.objects.detections import Detections
from tierwise.vision.tasks.objects.keypoints import Keypoints
from tierwise.vision.tasks.objects.masks import InstanceMasks
from tierwise.vision.tasks.objects.oriented import OrientedBoxes
from tierwise.vision.tasks.objects.suppression import nms, weighted_nms
from tierwise.vision.tasks.raw import RawOutputs
from tierwise.vision.tasks.segment import Mask
from tierwise.vision.tasks.text import Text

__version__ = "0.1.0"
__all__ = [
    "Classification",
    "Detections",
    "Embedding",
    "Frame",
    "InstanceMasks",
    "Keypoints",
    "Mask",
    "OrientedBoxes",
    "RawOutputs",
    "Text",
    "TierwiseError",
    "__version__",
    "anchor_grid",
    "before_stage",
    "decode",
    "nms",
    "on_result",
    "preprocess",
    "weighted_nms",
]
