"""What the files beside a model say about its preprocessing and labels."""

from ast import literal_eval
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import onnx

from tierwise.build.project import Size
from tierwise.build.read.hub import HubFile
from tierwise.build.read.sources import Source
from tierwise.textfiles import read_json

# timm's configs name no classes; this one lists ImageNet's.
IMAGENET_LABELS = HubFile(
    "microsoft/resnet-50", "34c2154c194f829b11125337b98c8f5f9965ff19", "config.json"
)
PILLOW_BILINEAR = 2
# Above this size, transformers' ConvNeXt processor stops cropping.
CONVNEXT_CROP_BELOW = 384


@dataclass
class Sidecars:
    origin: str = ""
    size: Size | None = None
    input: dict[str, Any] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)
    labels_origin: str = ""
    model_type: str = ""


def read_preprocessing(source: Source) -> Sidecars:
    if timm_config := source.json_beside("config.json").get("pretrained_cfg"):
        return _from_timm(timm_config)
    processor = source.json_beside("preprocessor_config.json")
    return _from_transformers(processor) if processor else Sidecars()


def read_sidecars(source: Source, model: onnx.ModelProto) -> Sidecars:
    config, sidecars = source.json_beside("config.json"), read_preprocessing(source)
    sidecars.model_type = str(config.get("model_type", ""))
    if labels := _listed(config.get("id2label") or config.get("label_names")):
        sidecars.labels, sidecars.labels_origin = labels, "config.json"
    elif labels := _from_metadata(model):
        sidecars.labels, sidecars.labels_origin = labels, "the ONNX metadata"
    elif "pretrained_cfg" in config and config.get("num_classes") == 1000:
        names = _listed(read_json(IMAGENET_LABELS.download())["id2label"])
        sidecars.labels = [name.partition(",")[0] for name in names]
        sidecars.labels_origin = f"{IMAGENET_LABELS.repo}, assuming that the classes are ImageNet's"
    return sidecars


def _from_timm(config: dict[str, Any]) -> Sidecars:
    _, height, width = config.get("input_size", (3, 224, 224))
    settings: dict[str, Any] = {
        "resize": "stretch" if config.get("crop_mode") == "squash" else "crop",
        "crop_fraction": config.get("crop_pct", 1.0),
        "interpolation": "bilinear" if config.get("interpolation") == "bilinear" else "bicubic",
        "scale": 1 / 255,
        **{key: config[key] for key in ("mean", "std") if key in config},
    }
    return Sidecars("config.json", (width, height), settings)


def _from_transformers(config: dict[str, Any]) -> Sidecars:
    normalises = config.get("do_normalize", True) and all(
        map(config.get, ("image_mean", "image_std"))
    )
    settings: dict[str, Any] = {
        "color": "BGR" if config.get("do_flip_channel_order") else "RGB",
        "resize": "stretch",
        "crop_fraction": 1.0,
        "interpolation": "bilinear" if config.get("resample") == PILLOW_BILINEAR else "bicubic",
        "scale": config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1.0,
        "mean": config["image_mean"] if normalises else [0.0],
        "std": config["image_std"] if normalises else [1.0],
    }
    size = _size_in(config.get("size"))
    if size and config.get("do_center_crop") and (crop := _size_in(config.get("crop_size"))):
        settings |= {"resize": "crop", "crop_fraction": round(min(1, crop[0] / size[0]), 4)}
        size = crop
    elif size and config.get("crop_pct") and size[0] < CONVNEXT_CROP_BELOW:
        settings |= {"resize": "crop", "crop_fraction": config["crop_pct"]}
    return Sidecars("preprocessor_config.json", size, settings)


def _size_in(value: Any) -> Size | None:
    if isinstance(value, dict):
        if "width" in value:
            return value["width"], value["height"]
        value = value.get("shortest_edge")
    return (value, value) if isinstance(value, int) else None


def _from_metadata(model: onnx.ModelProto) -> list[str]:
    for entry in model.metadata_props:
        if entry.key in ("names", "labels", "classes", "id2label"):
            with suppress(ValueError, SyntaxError, RecursionError):
                return _listed(literal_eval(entry.value))
    return []


def _listed(labels: Any) -> list[str]:
    """Labels in class order, one line each, from a list or a table by index."""
    if isinstance(labels, dict):
        by_index = {int(index): name for index, name in labels.items()}
        labels = [by_index.get(index, index) for index in range(max(by_index, default=-1) + 1)]
    if not isinstance(labels, list):
        return []
    return [" ".join(str(name).split()) or str(index) for index, name in enumerate(labels)]
