"""Preprocessing as transformers' preprocessor_config.json states it."""

from typing import Any

import numpy as np

from tierwise.build.project import Size
from tierwise.build.recognise.sidecars.contents import Sidecars, Values
from tierwise.build.recognise.sidecars.processor_classes import DEFAULTS, processor_class

# Pillow's numbers for its filters.
FILTERS = {"0": "nearest", "2": "bilinear", "3": "bicubic"}
# From this size up, ConvNeXt's processor stretches instead of cropping.
CONVNEXT_STRETCHES_FROM = 384
LEVIT_CROP_FRACTION = 224 / 256
# Steps that Tierwise lacks, under the key of [model.input] that they bear on.
OTHER_STEPS = {
    "do_affine_transform": "resize",
    "do_align_long_axis": "resize",
    "do_crop_margin": "resize",
    "do_image_splitting": "resize",
    "do_split_image": "resize",
    "do_thumbnail": "resize",
    "keep_aspect_ratio": "resize",
    "do_color_quantize": "color",
    "do_grayscale": "color",
}


def from_processor(given: dict[str, Any], origin: str, model_type: str = "") -> Sidecars:
    # As in transformers, a null turns a step off. Any other null leaves the default.
    given = {k: v for k, v in given.items() if v is not None or k.startswith(("do_", "include_"))}
    if "do_flip_channels" in given:  # the key's older name
        given.setdefault("do_flip_channel_order", given["do_flip_channels"])
    kind = processor_class(given, model_type)
    config, sidecars = Values(DEFAULTS.get(kind, {}) | given, origin), Sidecars(origin)
    for step, key in OTHER_STEPS.items():
        if config.get(step):
            sidecars.doubt(key, f"asks for {step}, which Tierwise does not do.")
    _read_values(config, kind, sidecars)
    _read_geometry(config, kind, sidecars)
    if (resample := config.get("resample")) is not None:
        name = str(resample).lower().removesuffix(".0")
        name = FILTERS.get(name, name)
        if name not in FILTERS.values():
            sidecars.doubt("interpolation", f"asks for resample {resample}, which Tierwise lacks.")
        sidecars.input["interpolation"] = name if name in FILTERS.values() else "bicubic"
    if (
        kind
        and kind not in DEFAULTS
        and ("image_processor_type" in given or "feature_extractor_type" in given)
    ):
        sidecars.doubt("resize", f"names the processor {kind}, which may take steps of its own.")
    return sidecars


def _read_values(config: Values, kind: str, sidecars: Sidecars) -> None:
    scale, offset, mean, std = 1.0, 0.0, [0.0], [1.0]
    if config.table.get("do_rescale", True):
        scale = config.positive("rescale_factor") or 1 / 255
        offset = 1.0 if config.get("rescale_offset") else 0.0
    means, stds = config.per_channel("image_mean"), config.per_channel("image_std", above=0)
    # MobileViT's processor has no such step, whatever its config says.
    if config.table.get("do_normalize", True) and kind != "mobilevit":
        mean, std = means or mean, stds or std
        if not (means and stds):
            sidecars.doubt(
                "std" if means else "mean", "leaves it to a processor that is not known."
            )
    if config.get("include_top") and stds:  # EfficientNet divides by the deviation once more
        std = np.multiply(std, stds).round(10).tolist()
    mean = [value + offset for value in mean]
    if is_flipped := config.get("do_flip_channel_order"):
        mean, std = mean[::-1], std[::-1]
    sidecars.input |= {"color": "BGR" if is_flipped else "RGB", "scale": scale}
    sidecars.input |= {"mean": mean, "std": std}


def _read_geometry(config: Values, kind: str, sidecars: Sidecars) -> None:
    crop = _exact(_size_table(config, "crop_size", is_square=True))
    if crop and config.get("do_center_crop") is None and kind not in DEFAULTS:
        sidecars.doubt("resize", "has a crop_size, and does not say whether to crop.")
    elif not config.get("do_center_crop"):
        crop = None
    if not config.table.get("do_resize", True):
        sidecars.size = crop
        sidecars.doubt("resize", "does not resize, and Tierwise scales every picture to one size.")
        return

    kept = (
        config.positive("crop_pct")
        if kind in ("convnext", "poolformer") or kind not in DEFAULTS
        else None
    )
    is_square = config.table.get("default_to_square", not (crop or kept or config.get("max_size")))
    size = _size_table(config, "size", is_square)
    exact, shorter = _exact(size), next(iter(size.sides("shortest_edge")), 0)
    if exact and kind == "poolformer" and kept and exact[0] == exact[1]:
        _crop(exact[0] / kept, crop or exact, sidecars)
    elif exact:
        _stretch(exact, crop, config, sidecars)
    elif shorter and kind == "levit" and crop:
        _crop(int(shorter / LEVIT_CROP_FRACTION), crop, sidecars)
    elif shorter and kept and kind != "poolformer" and shorter >= CONVNEXT_STRETCHES_FROM:
        _stretch((shorter, shorter), crop, config, sidecars)
    elif shorter and kept:
        _crop(shorter / kept, crop or (shorter, shorter), sidecars)
    elif shorter and crop:
        _crop(shorter, crop, sidecars)
    elif bounds := _bounds(size):
        _keep_shape(bounds, shorter, config, sidecars)
    elif shorter:
        _crop(shorter, (shorter, shorter), sidecars)
        sidecars.doubt("resize", "keeps the whole picture and its shape, at no one size.")
    else:
        sidecars.size = crop


def _stretch(size: Size, crop: Size | None, config: Values, sidecars: Sidecars) -> None:
    if multiple := next(iter(config.sides("ensure_multiple_of")), 0):
        size = (round(size[0] / multiple) * multiple, round(size[1] / multiple) * multiple)
    sidecars.size = crop or size
    across, down = np.divide(sidecars.size, size).tolist()
    sidecars.crop("stretch", across)
    if abs(across - down) > 0.01:
        sidecars.doubt("crop_fraction", "keeps different shares of the width and the height.")
    padded = _exact(_size_table(config, "pad_size", is_square=True))
    if config.get("do_pad") and padded not in (None, sidecars.size):
        sidecars.size = padded
        sidecars.doubt("resize", "stretches the picture and then pads it.")


def _crop(shorter: float, crop: Size, sidecars: Sidecars) -> None:
    sidecars.size = crop
    sidecars.crop("crop", min(crop) / shorter)
    if crop[0] != crop[1]:
        sidecars.doubt("crop_fraction", "keeps a share that depends on the picture's shape.")


def _keep_shape(bounds: Size, shorter: int, config: Values, sidecars: Sidecars) -> None:
    """For processors that keep the picture's aspect ratio. If they pad, they do so on the right and
    below, after normalising."""
    padded = (
        _exact(_size_table(config, "pad_size", is_square=True)) if config.get("do_pad") else None
    )
    limit = (min(shorter, bounds[0]),) * 2 if shorter else bounds
    sidecars.size = padded or limit
    if padded or limit == bounds:
        sidecars.input |= {"resize": "letterbox", "align": "top-left"}
        sidecars.pad_with_the_mean()
    else:  # DETR's boxes are nearer to its own on a stretched picture than beside unmasked padding
        sidecars.input["resize"] = "stretch"
    if not padded == limit == bounds:
        sidecars.doubt(
            "resize",
            "keeps each picture's shape, at a size that depends on the picture. "
            "Sizes in the shape of your pictures come nearest.",
        )


def _size_table(config: Values, key: str, is_square: bool) -> Values:
    """Older configs have a number, or a height and a width, where newer ones have a table."""
    table = config.get(key)
    if not isinstance(table, dict):
        sides = config.sides(key)
        if len(sides) > 2:
            raise config.unreadable(key)
        if len(sides) == 1 and not is_square:
            table = {"shortest_edge": sides[0], "longest_edge": config.get("max_size")}
        else:
            table = {"height": sides[0], "width": sides[-1]} if sides else {}
    return Values(table, config.origin)


def _exact(size: Values) -> Size | None:
    return _pair(size, "width", "height")


def _bounds(size: Values) -> Size | None:
    return _pair(size, "max_width", "max_height") or _pair(size, "longest_edge", "longest_edge")


def _pair(size: Values, across: str, down: str) -> Size | None:
    width, height = size.sides(across), size.sides(down)
    return (width[0], height[0]) if width and height else None
