"""onnxruntime's execution providers as backends, and a release as a box sees it."""

from dataclasses import replace
from typing import Any

from tierwise.backends import BACKENDS, COMPILED, ON_BOXES
from tierwise.errors import TierwiseError
from tierwise.formats.config import Config
from tierwise.formats.descriptor import Descriptor
from tierwise.formats.release import Release, Runtime, Variant


def for_this_box(release: Release, device: Descriptor, version: str) -> Release:
    """The same release, with each variant's browser backends replaced by the installed providers
    that can run it."""
    installed = [name for name in ON_BOXES if device.backend(name).available]

    # The other variants suit onnxruntime less well, and serve only if a release has nothing else.
    ordinary = {v.id for v in release.variants if {"webgpu", "wasm"}.intersection(v.backends)}

    def adapted(variant: Variant) -> Variant:
        is_wanted = variant.id in ordinary or not ordinary
        # The browser's WASM backend is onnxruntime's CPU provider, so the CPU can run whatever WASM
        # can. That includes an fp16 file if it is the user's own model.
        suited = (
            name
            for name in installed
            if all(p.precision in BACKENDS[name].precisions for p in variant.by_stage.values())
            or (name == "cpu" and {"wasm", COMPILED}.intersection(variant.backends))
        )
        return replace(variant, backends=tuple(suited) if is_wanted else (), needs=())

    return replace(
        release,
        runtimes=tuple(Runtime.of_provider(name, version) for name in installed),
        variants=tuple(map(adapted, release.variants)),
    )


def providers_behind(backend: str, config: Config) -> dict[str, dict[str, Any]]:
    """The provider to list after this backend's own, if it needs one, with its options."""
    if not (second := ON_BOXES[backend].backed_by):
        return {}
    # Both must use the same GPU.
    device_id = config.backend_options.get(backend, {}).get("device_id", 0)
    options = {**config.backend_options.get(second, {}), "device_id": device_id}
    return {ON_BOXES[second].provider: options}


def require_declared(config: Config, device: Descriptor) -> None:
    for name in (name for name in config.backends if name in ON_BOXES):
        if not device.backend(name).available:
            raise TierwiseError(
                "missing_runtime",
                f"The config's backends name {name}, but {device.backend(name).reason}. "
                f"Install {ON_BOXES[name].package} as the only onnxruntime, "
                f"or take {name} off the list.",
            )
