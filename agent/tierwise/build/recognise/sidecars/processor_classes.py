"""The defaults of transformers' image processors, for keys that a config leaves out.

`ci/processors.py` checks each of them against the processor itself.
"""

import re
from typing import Any

from tierwise.build.recognise.sidecars.contents import IMAGENET_MEAN, IMAGENET_STD

BILINEAR, BICUBIC = {"resample": 2}, {"resample": 3}
HALVES = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
IMAGENET = {"image_mean": IMAGENET_MEAN, "image_std": IMAGENET_STD}
CLIP = {
    "image_mean": [0.48145466, 0.4578275, 0.40821073],
    "image_std": [0.26862954, 0.26130258, 0.27577711],
}


def _square(side: int) -> dict[str, Any]:
    return {"size": side, "default_to_square": True}


def _shorter(side: int) -> dict[str, Any]:
    return {"size": side, "default_to_square": False}


def _crop(side: int, is_on: bool = True) -> dict[str, Any]:
    return {"crop_size": side, "do_center_crop": is_on}


DETR = BILINEAR | IMAGENET | _shorter(800) | {"max_size": 1333, "do_pad": True}
DEFAULTS: dict[str, dict[str, Any]] = {
    "beit": BICUBIC | HALVES | _square(224) | _crop(224, False),
    "bit": BICUBIC | CLIP | _shorter(224) | _crop(224),
    "blip": BICUBIC | CLIP | _square(384),
    "chineseclip": BICUBIC | CLIP | _shorter(224) | _crop(224),
    "clip": BICUBIC | CLIP | _shorter(224) | _crop(224),
    "conditionaldetr": DETR,
    "convnext": BICUBIC | HALVES | _shorter(384) | {"crop_pct": 0.875},
    "deformabledetr": DETR,
    "deit": BICUBIC | HALVES | _square(256) | _crop(224),
    "detr": DETR,
    "dinov3vit": BILINEAR | IMAGENET | _square(224),
    "dpt": BICUBIC | HALVES | _square(384),
    "efficientnet": BICUBIC | HALVES | _square(346) | _crop(289, False) | {"include_top": True},
    "levit": BICUBIC | IMAGENET | _shorter(224) | _crop(224),
    "mask2former": DETR,
    "maskformer": DETR,
    "mobilenetv1": BILINEAR | HALVES | _shorter(256) | _crop(224),
    "mobilenetv2": BILINEAR | HALVES | _shorter(256) | _crop(224),
    "mobilevit": BICUBIC | _shorter(224) | _crop(256) | {"do_flip_channel_order": True},
    "owlvit": BICUBIC | CLIP | _square(768) | _crop(768, False),
    "poolformer": BICUBIC | IMAGENET | _shorter(224) | _crop(224) | {"crop_pct": 0.9},
    "pvt": BICUBIC | IMAGENET | _square(224),
    "rfdetr": DETR,
    "rtdetr": BILINEAR
    | IMAGENET
    | _shorter(640)
    | {
        "size": {"height": 640, "width": 640},
        "do_normalize": False,
    },
    "sam": BILINEAR | IMAGENET | {"size": {"longest_edge": 1024}, "do_pad": True, "pad_size": 1024},
    "segformer": BILINEAR | IMAGENET | _square(512),
    "siglip": BICUBIC | HALVES | _shorter(224) | {"size": {"height": 224, "width": 224}},
    "vit": BILINEAR | HALVES | _square(224),
    "yolos": DETR,
}
# Model types that use the processor of another type.
BORROWERS = {
    **dict.fromkeys(("convnextv2", "cvt", "regnet", "resnet"), "convnext"),
    **dict.fromkeys(("swiftformer", "swin", "swinv2", "vitmae", "vitmsn"), "vit"),
    "depthanything": "dpt",
    "dinov2": "bit",
    "mobilevitv2": "mobilevit",
    "tabletransformer": "detr",
    "upernet": "segformer",
}


def processor_class(config: dict[str, Any], model_type: str) -> str:
    """The processor's key in DEFAULTS. If the config names no processor, the model's type is
    used."""
    name = config.get("image_processor_type") or config.get("feature_extractor_type") or model_type
    key = re.sub(r"(imageprocessor|featureextractor).*|[_-]", "", str(name).lower())
    return BORROWERS.get(key, key)
