"""Makes Pyodide's event loop run ready callbacks in one go.

As it comes, each callback is a browser task of its own with a new proxy and stack, and a frame
passes through several of them.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import Context
from typing import Any

import js
from pyodide.ffi import create_proxy

# A callback stays here while it runs, so this is empty only if none is running or due.
_ready: deque[asyncio.Handle] = deque()


def batch_callbacks() -> None:
    """After this call, `sleep(0)` yields to other coroutines but no longer to the browser."""
    loop = asyncio.get_event_loop()

    def call_soon(
        callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        if not _ready:
            queue_microtask(runner)
        _ready.append(asyncio.Handle(callback, args, loop, context))
        return _ready[-1]

    runner, queue_microtask = create_proxy(lambda: _run_ready(loop)), js.queueMicrotask
    loop.call_soon = call_soon  # type: ignore[method-assign,assignment]


def listener(function: Callable[..., None]) -> Any:
    """A JavaScript function that lives until its `destroy()`. Whatever `function` wakes runs in the
    same call."""
    loop = asyncio.get_event_loop()

    def call(*arguments: Any) -> None:
        _ready.append(asyncio.Handle(function, arguments, loop))
        if len(_ready) == 1:
            _run_ready(loop)

    return create_proxy(call)


def _run_ready(loop: asyncio.AbstractEventLoop) -> None:
    asyncio._set_running_loop(loop)
    while _ready:
        try:
            if not _ready[0].cancelled():
                _ready[0]._run()
        finally:
            _ready.popleft()
