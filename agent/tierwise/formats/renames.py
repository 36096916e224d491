"""Stored files may name the backends and variants of LiteRT.js, which releases once carried. This
says what takes the place of each."""

from itertools import product
from typing import Any

SUCCESSORS = {"litert": ("compiled", "wasm"), "litert-webgpu": ("webgpu",)}
# A variant that was a .tflite file gives way to the graph that was converted from it.
TFLITE, CONVERTED = "tflite-", ("fp32-", "int8-")


def current_backends(stored: Any) -> Any:
    if not isinstance(stored, list | tuple) or not all(isinstance(name, str) for name in stored):
        return stored
    return list(dict.fromkeys(new for name in stored for new in SUCCESSORS.get(name, (name,))))


def current_backend(stored: Any) -> Any:
    return current_backends([stored])[-1]


def current_names(stored: str) -> list[str]:
    """What a variant or a plan may be called now, beginning with the name itself."""
    variant, at, engine = stored.partition("@")
    variants = (variant.replace(TFLITE, kind) for kind in CONVERTED)
    old = max((name for name in SUCCESSORS if engine.startswith(name)), key=len, default="")
    engines = [new + engine.removeprefix(old) for new in SUCCESSORS.get(old, ("",))]
    return [stored, *(name + at + new for name, new in product(variants, engines))]
