"""Where the files that are not Python live, in an installed package or in a checkout."""

import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

PACKAGE = Path(__file__).parent
_INSTALLED = (PACKAGE / "_assets").is_dir()
_ROOT = PACKAGE / "_assets" if _INSTALLED else PACKAGE.parents[1]

WEB = _ROOT / "web"
PHOTOS = WEB / "photos"
WHEEL_PINS = _ROOT / "wheels" / "browser.txt"


def cache_dir(name: str) -> Path:
    folder = Path(os.environ.get("TIERWISE_CACHE") or user_cache_path("tierwise")) / name
    with suppress(OSError):  # a cache that cannot be written may still be read, or done without
        folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve()


def wheels_dir() -> Path:
    return cache_dir("wheels") if _INSTALLED else WHEEL_PINS.parent
