"""Finds out what this browser and device can do. It never raises and never guesses."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Collection
from typing import Any

import js

from tierwise.browser.channel import Channel
from tierwise.browser.cpu_score import cpu_score
from tierwise.browser.interop import member, options
from tierwise.formats.config import Config
from tierwise.formats.descriptor import UNKNOWN, Backend, Descriptor

WEBGPU_LIMITS = ("maxBufferSize", "maxStorageBufferBindingSize")
SOFTWARE_RENDERER = re.compile("swiftshader|llvmpipe|softpipe|software|basic render", re.I)
# Chromium's string also names Safari, and Edge's names both, so the order matters.
BROWSERS = {"Edg": "Edge", "Firefox": "Firefox", "Chrome": "Chrome", "Version": "Safari"}


async def probe(page: Channel, config: Config, hung_steps: Collection[str]) -> Descriptor:
    timeout_ms = config.probe_timeout_ms

    async def guarded(name: str, look: Callable[[], Awaitable[Backend]]) -> Backend:
        no_answer = Backend(reason=f"its probe gave no answer in {timeout_ms:g} ms")
        if f"probe:{name}" in hung_steps:
            return no_answer
        try:
            # The time-out ends a promise that never settles; the step, a call that blocks.
            with page.step(f"probe:{name}", timeout_ms):
                return await asyncio.wait_for(look(), timeout_ms / 1000)
        except TimeoutError:
            return no_answer
        except Exception as error:
            return Backend(reason=str(error).partition("\n")[0])

    score = cpu_score()  # first, because a GPU that is starting up competes for the CPU
    looks: dict[str, Callable[[], Awaitable[Backend]]] = {
        "webgpu": _webgpu,
        "webgl": _webgl,
        "webnn": lambda: _webnn(config.backend_options.get("webnn", {})),
    }
    backends = {name: await guarded(name, look) for name, look in looks.items()}
    memory_gb = _revealed("deviceMemory")
    return Descriptor(
        backends={**backends, "wasm": _wasm(has_simd=score is not None)},
        cores=_revealed("hardwareConcurrency") or UNKNOWN,
        cpu_score=score or UNKNOWN,
        memory_mb=UNKNOWN if memory_gb == UNKNOWN else memory_gb * 1024,
        save_data=_revealed("connection", "saveData"),
        browser=_browser(_revealed("userAgent")),
    )


def _revealed(*path: str) -> Any:
    try:
        value = member(js.navigator, *path)
    except Exception:  # privacy extensions install getters that throw
        return UNKNOWN
    return UNKNOWN if value is None else value


def _browser(user_agent: str) -> str:
    for token, name in BROWSERS.items():
        if version := re.search(rf"{token}/(\d+)", user_agent):
            return f"{name} {version[1]}"
    return UNKNOWN


async def _webgpu() -> Backend:
    if member(js.navigator, "gpu") is None:
        secure = js.isSecureContext
        return Backend(reason="this browser has no WebGPU" if secure else "WebGPU needs HTTPS")
    adapter = await js.navigator.gpu.requestAdapter()
    if not adapter:
        return Backend(reason="the browser offers no WebGPU adapter")
    (await adapter.requestDevice()).destroy()
    software = member(adapter, "info", "isFallbackAdapter")
    names = (member(adapter, "info", key) for key in ("vendor", "architecture"))
    return Backend(
        available=True,
        name=" ".join(filter(None, names)) or UNKNOWN,
        software=UNKNOWN if software is None else software,
        features=tuple(sorted(adapter.features)),
        limits={limit: getattr(adapter.limits, limit) for limit in WEBGPU_LIMITS},
    )


async def _webgl() -> Backend:
    gl = js.OffscreenCanvas.new(1, 1).getContext("webgl2")
    if not gl:
        return Backend(reason="the browser gives workers no WebGL 2 context")
    try:
        if not gl.getExtension("EXT_color_buffer_float"):
            return Backend(reason="its WebGL cannot render to float textures")
        unmasked = gl.getExtension("WEBGL_debug_renderer_info")
        name = gl.getParameter(unmasked.UNMASKED_RENDERER_WEBGL) if unmasked else None
        return Backend(
            available=True,
            name=name or UNKNOWN,
            software=bool(SOFTWARE_RENDERER.search(name)) if name else UNKNOWN,
            limits={"maxTextureSize": gl.getParameter(gl.MAX_TEXTURE_SIZE)},
        )
    finally:
        if switch := gl.getExtension("WEBGL_lose_context"):
            switch.loseContext()


async def _webnn(context_options: dict[str, Any]) -> Backend:
    if member(js.navigator, "ml") is None:
        return Backend(reason="this browser has no WebNN")
    await js.navigator.ml.createContext(options(**context_options))
    return Backend(available=True)


def _wasm(has_simd: bool) -> Backend:
    present = {
        "simd": has_simd,
        "threads": member(js, "crossOriginIsolated") and member(js, "SharedArrayBuffer"),
        "jspi": member(js.WebAssembly, "Suspending"),
    }
    return Backend(available=True, features=tuple(name for name, has in present.items() if has))
