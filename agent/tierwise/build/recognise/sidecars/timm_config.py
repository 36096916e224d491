"""Preprocessing as timm's config.json states it, with timm's defaults for the rest."""

from typing import Any

from tierwise.build.recognise.sidecars.contents import IMAGENET_MEAN, IMAGENET_STD, Sidecars, Values

CROP_MODES = {"center": "crop", "squash": "stretch", "border": "letterbox"}
CROP_FRACTION = 0.875


def timm_settings(config: dict[str, Any]) -> dict[str, Any]:
    """Finds timm's preprocessing settings. Older configs have them at the top level."""
    if isinstance(table := config.get("pretrained_cfg"), dict):
        return table
    return config if "architecture" in config and "input_size" in config else {}


def from_timm(config: Values) -> Sidecars:
    shape = config.sides("input_size") or [3, 224, 224]
    if len(shape) != 3:
        raise config.unreadable("input_size")
    sidecars = Sidecars(config.origin, (shape[2], shape[1]))
    interpolation = config.get("interpolation") or "bicubic"
    if interpolation not in ("bicubic", "bilinear", "nearest"):
        sidecars.doubt("interpolation", f"asks for {interpolation}, which Tierwise lacks.")
        interpolation = "bicubic"
    sidecars.input = {
        "color": "gray" if shape[0] == 1 else "RGB",
        "interpolation": interpolation,
        "scale": 1 / 255,
        "mean": config.per_channel("mean") or IMAGENET_MEAN,
        "std": config.per_channel("std", above=0) or IMAGENET_STD,
    }
    mode = str(config.get("crop_mode") or "center")
    if mode not in CROP_MODES:
        sidecars.doubt("resize", f"has the unknown crop_mode {mode}.")
    sidecars.crop(CROP_MODES.get(mode, "crop"), config.positive("crop_pct") or CROP_FRACTION)
    if mode == "border":
        sidecars.pad_with_the_mean()
    return sidecars
