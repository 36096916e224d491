"""Runs a compiled model on this machine, with no browser."""

from collections.abc import Mapping
from functools import cache
from math import prod
from typing import Any

import numpy as np
import wasmtime

from tierwise.compiler.tensors import Array

# wasmtime's Python binding cannot pass a shared memory to a module. So this module owns that
# memory, and copies between it and a plain one, which Python can reach.
HOST = """(module
  (memory $shared (export "memory") {pages} {pages} shared)
  (memory $plain (export "plain") {pages})
  (func (export "put") (param i32 i32)
    (memory.copy $shared $plain (local.get 0) (i32.const 0) (local.get 1)))
  (func (export "get") (param i32 i32)
    (memory.copy $plain $shared (i32.const 0) (local.get 0) (local.get 1))))"""


@cache
def _engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    config.wasm_threads = config.shared_memory = config.wasm_relaxed_simd = True
    config.cranelift_opt_level = "none"
    return wasmtime.Engine(config)


class LoadedModule:
    """Loading validates the module."""

    def __init__(self, binary: bytes, weights: bytes, description: Mapping[str, Any]) -> None:
        engine, self._description = _engine(), description
        self._store, self._linker = wasmtime.Store(engine), wasmtime.Linker(engine)
        for source in (HOST.format(pages=description["pages"]), binary):
            instance = self._linker.instantiate(self._store, wasmtime.Module(engine, source))
            self._linker.define_instance(self._store, "tierwise", instance)
        self._put(description["weights"]["at"], weights)
        self._export("prepare")(self._store)

    def __call__(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        for name, place in self._description["inputs"].items():
            assert feeds[name].shape == tuple(place["dims"]), f"{name} has another shape"
            self._put(place["at"], feeds[name].astype(place["type"]).tobytes())
        self._export("run")(self._store)
        return {name: self._get(place) for name, place in self._description["outputs"].items()}

    def _put(self, address: int, content: bytes) -> None:
        if content:
            self._export("plain").write(self._store, content, 0)
            self._export("put")(self._store, address, len(content))

    def _get(self, place: Mapping[str, Any]) -> Array:
        size = prod(place["dims"]) * np.dtype(place["type"]).itemsize
        self._export("get")(self._store, place["at"], size)
        content = self._export("plain").read(self._store, 0, size)
        return np.frombuffer(content, place["type"]).reshape(place["dims"])

    def _export(self, name: str) -> Any:
        return self._linker.get(self._store, "tierwise", name)
