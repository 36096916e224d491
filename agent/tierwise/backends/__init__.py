"""The table of backends. Configs, descriptors and telemetry batches take their valid backend names
from this table, so it must not import those formats."""

from typing import TYPE_CHECKING, Literal

from tierwise.backends import (
    compiled,
    coreml,
    cpu,
    cuda,
    openvino,
    tensorrt,
    wasm,
    webgl,
    webgpu,
    webnn,
)
from tierwise.backends.backend import InBrowser, OnBox

BACKENDS = {
    backend.name: backend
    for backend in (
        webgpu.WEBGPU,
        webgl.WEBGL,
        compiled.COMPILED,
        wasm.WASM,
        webnn.WEBNN,
        tensorrt.TENSORRT,
        cuda.CUDA,
        openvino.OPENVINO,
        coreml.COREML,
        cpu.CPU,
    )
}
IN_BROWSERS = {name: b.host for name, b in BACKENDS.items() if isinstance(b.host, InBrowser)}
ON_BOXES = {name: b.host for name, b in BACKENDS.items() if isinstance(b.host, OnBox)}
COMPILED = compiled.COMPILED.name
GPUS = tuple(name for name, backend in BACKENDS.items() if backend.processor == "gpu")

if TYPE_CHECKING:
    BackendName = str
    GpuName = str
else:  # readers check values against these
    BackendName, GpuName = Literal[tuple(BACKENDS)], Literal[GPUS]
