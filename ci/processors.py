"""`make processors`: Tierwise's input tensors against transformers', timm's and Ultralytics'."""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import timm.data
import transformers
from PIL import Image
from ultralytics.data.augment import LetterBox, classify_transforms

from tierwise.assets import PHOTOS
from tierwise.build.recognise.sidecars import Sidecars, read_sidecars
from tierwise.build.recognise.sidecars.processor_classes import BORROWERS, DEFAULTS, processor_class
from tierwise.build.sources.fetch import fetch_source
from tierwise.formats.model_input import InputSpec
from tierwise.formats.schema import Reader
from tierwise.formats.settings import Camera
from tierwise.vision.input.geometry import View
from tierwise.vision.input.pillow import PillowFrame, open_image
from tierwise.vision.input.preprocess import to_tensor

# Limits on the mean difference, in grey levels. The other libraries crop at whole pixels and round
# sizes down, which moves a picture by up to one pixel.
MOST_LEVELS, MOST_LEVELS_IF_MOVED = 0.6, 6
# Only these models may differ, and only if Tierwise reports a doubt about their preprocessing.
INEXACT = (
    "mobilevit",
    "conditionaldetr",
    "deformabledetr",
    "detr",
    "rfdetr",
    "yolos",
    "mask2former",
    "maskformer",
)
TRANSFORMERS: list[tuple[str, dict[str, Any]]] = [
    ("vit", {"size": 64, "image_mean": 0.25}),
    ("vit", {"size": {"height": 64, "width": 48}, "resample": 3}),
    ("vit", {"crop_size": None, "do_center_crop": None}),
    ("vit", {"do_normalize": None}),
    ("vit", {"do_rescale": None}),
    ("vit", {"do_normalize": False, "do_rescale": False}),
    ("vit", {"resample": 0}),
    ("vit", {"crop_pct": 0.8}),
    ("clip", {"size": 256}),
    ("clip", {"size": [256, 256]}),
    ("beit", {"size": 256, "do_center_crop": True}),
    ("convnext", {"size": 224}),
    ("convnext", {"size": {"shortest_edge": 224}, "crop_pct": 0.95}),
    ("poolformer", {"size": {"height": 224, "width": 224}}),
    ("mobilevit", {"size": 288, "do_flip_channels": True, "do_normalize": True}),
    ("mobilevit", {"size": 288, "do_flip_channel_order": False}),
    ("efficientnet", {"rescale_offset": True, "rescale_factor": 1 / 127.5, "resample": 0}),
    ("efficientnet", {"do_normalize": False, "image_std": [0.4, 0.5, 0.6]}),
    ("efficientnet", {"include_top": False, "do_center_crop": True}),
    ("dpt", {"size": 380, "ensure_multiple_of": 14}),
    ("detr", {"size": {"height": 320, "width": 480}}),
    (
        "rtdetr",
        {
            "size": {"max_height": 320, "max_width": 320},
            "do_pad": True,
            "pad_size": {"height": 320, "width": 320},
        },
    ),
]
TIMM: list[dict[str, Any]] = [
    {"input_size": [3, 224, 224], "crop_pct": None, "mean": None},
    {"input_size": [3, 256, 192], "crop_pct": 0.95, "interpolation": "bilinear"},
    *(
        {"crop_mode": mode, "crop_pct": kept, "mean": [0.2, 0.4, 0.6], "std": [0.5] * 3}
        for mode in ("center", "squash", "border")
        for kept in (1.0, 0.875)
    ),
]
Case = tuple[str, Sidecars, Callable[[Image.Image], Any]]


def sidecars_from(folder: Path, name: str, content: dict[str, Any]) -> Sidecars:
    for path in folder.iterdir():
        path.unlink()
    (folder / name).write_text(json.dumps(content))
    (folder / "model.onnx").touch()
    return read_sidecars(fetch_source("model.onnx", folder), onnx.ModelProto())


def transformers_cases(folder: Path) -> Iterator[Case]:
    names = [name for name in dir(transformers) if name.endswith("ImageProcessor")]
    classes = {processor_class({}, name): name for name in names}
    for kind, config in [(kind, {}) for kind in DEFAULTS] + TRANSFORMERS:
        name = classes[kind]
        sidecars = sidecars_from(
            folder, "preprocessor_config.json", {"image_processor_type": name} | config
        )
        processor = getattr(transformers, name).from_pretrained(folder)

        def theirs(photo: Image.Image, processor: Any = processor) -> Any:
            return processor(photo, return_tensors="pt")["pixel_values"][0]

        yield f"{kind} {config or ''}".strip(), sidecars, theirs


def timm_cases(folder: Path) -> Iterator[Case]:
    for config in TIMM:
        transform = timm.data.create_transform(**timm.data.resolve_data_config({}, config))
        yield (
            f"timm {config}",
            sidecars_from(folder, "config.json", {"pretrained_cfg": config}),
            transform,
        )


def ultralytics_cases(folder: Path) -> Iterator[Case]:
    def letterboxed(**options: Any) -> Callable[[Image.Image], Any]:
        letterbox = LetterBox((192, 256), **options)
        return lambda photo: letterbox(image=np.asarray(photo)).transpose(2, 0, 1) / 255

    for metadata, theirs in (
        ({"task": "detect"}, letterboxed()),
        ({"task": "detect", "head": "RTDETRDecoder"}, letterboxed(scale_fill=True)),
        ({"task": "classify"}, classify_transforms((192, 256))),
        ({"task": "classify", "imgsz": [224, 224]}, classify_transforms(224)),
    ):
        whole = {"author": "Ultralytics", "imgsz": [192, 256]} | metadata
        yield f"Ultralytics {metadata}", sidecars_from(folder, "metadata.yaml", whole), theirs


def difference(sidecars: Sidecars, theirs: Any, photo: Image.Image) -> float:
    spec = Reader(sidecars.origin).read(InputSpec, sidecars.input)
    view = View.of(PillowFrame(photo), spec, sidecars.size or photo.size, Camera())
    ours, expected = to_tensor(view.pixels(), spec)[0], np.asarray(theirs(photo))
    if ours.shape != expected.shape:
        return np.inf
    return float((np.abs(ours - expected).mean((1, 2)) * spec.std).mean() / spec.scale)


def wrong_borrowers() -> list[str]:
    from transformers.models.auto.image_processing_auto import IMAGE_PROCESSOR_MAPPING_NAMES

    used = {
        model.replace("_", "").replace("-", ""): processor_class({}, next(iter(names.values())))
        for model, names in IMAGE_PROCESSOR_MAPPING_NAMES.items()
        if names
    }
    return [model for model, kind in BORROWERS.items() if used.get(model) != kind]


def main() -> list[str]:
    cat, coffee = (open_image(PHOTOS / name).image for name in ("cat.jpg", "coffee.jpg"))
    photos, failures = (cat, coffee, coffee.transpose(Image.Transpose.ROTATE_90)), wrong_borrowers()
    with TemporaryDirectory() as scratch:
        for cases in (transformers_cases, timm_cases, ultralytics_cases):
            for name, sidecars, theirs in cases(Path(scratch)):
                levels = max(difference(sidecars, theirs, photo) for photo in photos)
                print(f"{levels:6.2f}  {name}  {' '.join(sidecars.doubts.values())}")
                may_move = sidecars.input["resize"].endswith("crop") or "max_height" in name
                is_close = levels <= (MOST_LEVELS_IF_MOVED if may_move else MOST_LEVELS)
                if not (sidecars.doubts if name in INEXACT else is_close):
                    failures.append(name)
    return failures


if __name__ == "__main__":
    sys.exit(f"These differ: {failures}" if (failures := main()) else 0)
