"""A release shaped like the demo's, and descriptors of typical devices, with no files behind."""

from tierwise.backends.backend import BackendFacts
from tierwise.formats.descriptor import Descriptor
from tierwise.formats.release import (
    AgentFiles,
    Cost,
    Pictures,
    PinnedFile,
    References,
    Release,
    Runtime,
    Variant,
)

QUALITY = {224: 1.0, 160: 0.85, 128: 0.77, 96: 0.68}
SIGNATURES = ((1.0, 0.0), (0.0, 1.0))


def pinned(name, megabytes=1):
    return PinnedFile(f"files/{name}", f"hash of {name}", int(megabytes * 1e6))


def variant(kind, size, megabytes, backends, needs=()):
    return Variant(
        id=f"{kind}-{size}",
        model="main",
        file=pinned(f"webgl-{size}" if kind == "webgl" else kind, megabytes),
        width=size,
        height=size,
        precision="fp32" if kind == "webgl" else kind,
        backends=backends,
        needs=needs,
        cost=Cost(3.64 * (size / 224) ** 2, 3.2 * (size / 224) ** 2),
        quality=QUALITY[size] - (0.02 if kind == "int8" else 0),
        agreement=1,
        references=References(SIGNATURES, 0.1),
    )


RELEASE = Release(
    format=1,
    agent=AgentFiles("0", pinned("worker"), pinned("python"), pinned("stdlib"), ()),
    runtimes=(
        Runtime("ort-wasm", "1", ("wasm",), ("simd",), pinned("wasm.js")),
        Runtime("ort-jspi", "1", ("webgpu",), ("simd", "jspi"), pinned("jspi.js")),
        Runtime("ort-webgpu", "1", ("webgpu",), ("simd",), pinned("webgpu.js")),
        Runtime("ort-webgl", "1", ("webgl",), (), pinned("webgl.js")),
    ),
    models={},
    variants=(
        *(variant("fp32", size, 47, ("webgpu", "wasm")) for size in QUALITY),
        *(variant("fp16", size, 23, ("webgpu",), ("shader-f16",)) for size in QUALITY),
        *(variant("int8", size, 12, ("wasm",)) for size in QUALITY),
        *(variant("webgl", size, 47, ("webgl",)) for size in (224, 128)),
    ),
    pictures=Pictures(pinned("pictures"), 2, 1),
)


def device(wasm=("simd",), webgpu=None, webgl=None, **facts):
    backends = {"wasm": BackendFacts(True, features=wasm), "webgpu": webgpu, "webgl": webgl}
    return Descriptor({name: found for name, found in backends.items() if found}, **facts)


REAL_GPU = BackendFacts(True, software=False)
SOFTWARE_GPU = BackendFacts(True, software=True)
GAMING_PC = device(
    ("simd", "threads", "jspi"),
    webgpu=BackendFacts(True, software=False, features=("shader-f16",)),
    webgl=REAL_GPU,
    cores=16,
    cpu_score=1.6,
    memory_mb=32768,
)
OLD_ANDROID = device(webgl=REAL_GPU, cores=8, cpu_score=0.2, memory_mb=1024)
IPHONE = device(
    webgpu=BackendFacts(True, features=("shader-f16",)), webgl=BackendFacts(True), cpu_score=1.3
)
OFFICE_LAPTOP = device(cores=4, cpu_score=1.0, memory_mb=8192)
WITH_GPU = device(webgpu=REAL_GPU, cores=4, cpu_score=1.0, memory_mb=8192)
