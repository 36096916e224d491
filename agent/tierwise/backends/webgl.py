"""WebGL 2. It runs none of the ordinary variants, but graphs that the build rewrites for it."""

import re
from typing import Any

from tierwise.backends.backend import (
    GPU_PROCESS,
    UNKNOWN,
    Backend,
    BackendFacts,
    Browser,
    Estimate,
    InBrowser,
)

SOFTWARE_RENDERER = re.compile("swiftshader|llvmpipe|softpipe|software|basic render", re.I)


async def _probe(browser: Browser, _: dict[str, Any]) -> BackendFacts:
    gl = browser.scope.OffscreenCanvas.new(1, 1).getContext("webgl2")
    if not gl:
        return BackendFacts(reason="the browser gives workers no WebGL 2 context")
    try:
        if not gl.getExtension("EXT_color_buffer_float"):
            return BackendFacts(reason="its WebGL cannot render to float textures")
        unmasked = gl.getExtension("WEBGL_debug_renderer_info")
        name = gl.getParameter(unmasked.UNMASKED_RENDERER_WEBGL) if unmasked else None
        return BackendFacts(
            available=True,
            name=name or UNKNOWN,
            software=bool(SOFTWARE_RENDERER.search(name)) if name else UNKNOWN,
            limits={"maxTextureSize": gl.getParameter(gl.MAX_TEXTURE_SIZE)},
        )
    finally:
        if switch := gl.getExtension("WEBGL_lose_context"):
            switch.loseContext()


WEBGL = Backend(
    "webgl",
    InBrowser(_probe, runtimes=("webgl",)),
    processor="gpu",
    precisions=(),
    estimate=Estimate(250, overhead_ms=8, runtime_mb=40, copies_of_weights=5, software_gflops=1.3),
    outage=GPU_PROCESS,
)
