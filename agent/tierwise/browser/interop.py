"""Every conversion between Python and JavaScript values."""

import json
from dataclasses import dataclass
from functools import cache
from typing import Any

import js
import numpy as np
from numpy.typing import NDArray
from pyodide.ffi import JsProxy, create_proxy, to_js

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
def _constructor(dtype: str) -> Any:
    return getattr(js, TYPED_ARRAYS[dtype]).new


@dataclass(frozen=True)
class Copied:
    """A JavaScript value that a message copies, since it cannot be moved."""

    value: Any


def options(**members: object) -> Any:
    return to_js(members)


def listener(function: Any) -> Any:
    """A JavaScript function that lives until its `destroy()`."""
    return create_proxy(function)


def member(parent: Any, *path: str) -> Any:
    """`parent?.a?.b`, with None for both null and undefined."""
    for name in path:
        parent = getattr(parent, name, None)
    return parent if isinstance(parent, JsProxy | str | int | float) else None


def typed_array(array: NDArray[Any], spare: Any = None) -> Any:
    """`spare` is a typed array of the same kind and size, to fill instead of a new one."""
    result = spare if spare is not None else _constructor(array.dtype.name)(array.size)
    result.assign(np.ascontiguousarray(array).ravel())
    return result


def numpy_array(typed: Any, dtype: str, shape: tuple[int, ...]) -> NDArray[Any]:
    array = np.empty(shape, dtype)
    typed.assign_to(array.reshape(-1))
    return array


def post(port: Any, message: dict[str, Any]) -> None:
    """Sends JSON, with arrays and JavaScript objects moved beside it. See `channel.js`."""
    attachments, transfers = js.Array.new(), js.Array.new()

    def attach(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, np.ndarray):
            value = typed_array(value)
            transfers.push(value.buffer)
        elif isinstance(value, Copied):
            value = value.value
        elif isinstance(value, JsProxy):
            transfers.push(getattr(value, "buffer", value))
        else:
            raise TypeError(f"a {type(value).__name__} cannot be sent to the page")
        return {ATTACHMENT: attachments.push(value) - 1}

    text = json.dumps(message, default=attach, allow_nan=False)
    attachments.push(text)
    port.postMessage(attachments, transfers)


def receive(event: Any) -> dict[str, Any]:
    *attachments, text = event.data

    def restore(table: dict[str, Any]) -> Any:
        return attachments[table[ATTACHMENT]] if ATTACHMENT in table else table

    message: dict[str, Any] = json.loads(text, object_hook=restore if attachments else None)
    return message
