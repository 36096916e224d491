"""Every conversion between Python and JavaScript values."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any

import js
import numpy as np
from numpy.typing import DTypeLike, NDArray
from pyodide.ffi import JsProxy, to_js

from tierwise.browser.event_loop import listener

ATTACHMENT = "__attachment__"
TYPED_ARRAYS = {
    "float32": "Float32Array",
    "float64": "Float64Array",
    "int8": "Int8Array",
    "uint8": "Uint8Array",
    "bool": "Uint8Array",
    "int16": "Int16Array",
    "uint16": "Uint16Array",
    "int32": "Int32Array",
    "uint32": "Uint32Array",
    "int64": "BigInt64Array",
}


# Not looked up on import: a memory snapshot cannot hold a JavaScript value.
@cache
def _constructor(dtype: str | np.dtype[Any]) -> Any:
    return getattr(js, TYPED_ARRAYS[np.dtype(dtype).name]).new


@cache
def helper(name: str) -> Any:
    """One of the functions that the agent worker's script keeps for Python."""
    return getattr(js, name)


def options(**members: object) -> Any:
    return to_js(members)


def member(parent: Any, *path: str) -> Any:
    """`parent?.a?.b`, with None for both null and undefined."""
    for name in path:
        parent = getattr(parent, name, None)
    return parent if isinstance(parent, JsProxy | str | int | float) else None


def new_array(dtype: str | np.dtype[Any], length: int) -> Any:
    return _constructor(dtype)(length)


def typed_array(array: NDArray[Any], spare: Any = None) -> Any:
    """`spare` is a typed array of the same kind and size, to fill instead of a new one."""
    result = spare if spare is not None else new_array(array.dtype, array.size)
    result.assign(np.ascontiguousarray(array).ravel())
    return result


def numpy_array(typed: Any, dtype: DTypeLike, shape: tuple[int, ...]) -> NDArray[Any]:
    array = np.empty(shape, dtype)
    typed.assign_to(array.reshape(-1))
    return array


def post(port: Any, message: dict[str, Any]) -> None:
    """Sends JSON, with arrays and JavaScript objects beside it. See `channel.js`."""
    attachments: list[JsProxy] = []

    def attach(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, np.ndarray):
            value = typed_array(value)
        elif not isinstance(value, JsProxy):
            raise TypeError(f"a {type(value).__name__} cannot be sent to the page")
        attachments.append(value)
        return {ATTACHMENT: len(attachments) - 1}

    text = json.dumps(message, default=attach, allow_nan=False, check_circular=False)
    helper("postParts")(port, *attachments, text)


def listen(port: Any, receive: Callable[[dict[str, Any]], None]) -> Any:
    """Gives the listener, which lives until its `destroy()`."""

    def on_message(*parts: Any) -> None:
        def restore(table: dict[str, Any]) -> Any:
            return parts[table[ATTACHMENT]] if ATTACHMENT in table else table

        receive(json.loads(parts[-1], object_hook=restore if len(parts) > 1 else None))

    proxy = listener(on_message)
    helper("listenForParts")(port, proxy)
    return proxy
