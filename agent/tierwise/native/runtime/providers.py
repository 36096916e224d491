"""onnxruntime's execution providers as backends, and a release as a box sees it."""

from dataclasses import replace

from tierwise.errors import TierwiseError
from tierwise.formats.config import Config
from tierwise.formats.descriptor import Descriptor
from tierwise.formats.release import Precision, Release, Runtime, Variant

PROVIDERS = {
    "tensorrt": "TensorrtExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "openvino": "OpenVINOExecutionProvider",
    "coreml": "CoreMLExecutionProvider",
    "cpu": "CPUExecutionProvider",
}
PACKAGES = {
    "tensorrt": "onnxruntime-gpu, with TensorRT",
    "cuda": "onnxruntime-gpu",
    "openvino": "onnxruntime-openvino",
    "coreml": "onnxruntime for macOS",
    "cpu": "onnxruntime",
}
# The int8 variants have unsigned activations, which are for CPUs.
BACKENDS_BY_PRECISION: dict[Precision, tuple[str, ...]] = {
    "fp32": tuple(PROVIDERS),
    "fp16": ("tensorrt", "cuda", "openvino", "coreml"),
    "int8": ("openvino", "cpu"),
}


def for_this_box(release: Release, device: Descriptor, version: str) -> Release:
    """The same variants, on the installed providers in place of the browser's runtimes."""
    installed = [name for name in PROVIDERS if device.backend(name).available]

    def adapted(variant: Variant) -> Variant:
        suited = BACKENDS_BY_PRECISION[variant.precision] if "webgl" not in variant.backends else ()
        return replace(variant, backends=tuple(b for b in installed if b in suited), needs=())

    return replace(
        release,
        runtimes=tuple(Runtime.of_provider(name, version) for name in installed),
        variants=tuple(map(adapted, release.variants)),
    )


def require_declared(config: Config, device: Descriptor) -> None:
    for name in (name for name in config.backends if name in PROVIDERS):
        if not device.backend(name).available:
            raise TierwiseError(
                "missing_runtime",
                f"The config's backends name {name}, but {device.backend(name).reason}. "
                f"Install {PACKAGES[name]} as the only onnxruntime, or take {name} off the list.",
            )
