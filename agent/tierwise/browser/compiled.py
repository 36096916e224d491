"""Runs compiled models on this thread, so that a run needs no message. See `compiled-model.js`."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from time import perf_counter
from typing import Any

import js
import numpy as np
from pyodide.ffi import JsException

from tierwise.browser import interop
from tierwise.browser.channel import Channel
from tierwise.browser.event_loop import listener
from tierwise.browser.frames import put
from tierwise.core.choose.plan import Plan
from tierwise.errors import TierwiseError
from tierwise.formats.model import Tensors
from tierwise.formats.reduction import EVERYTHING, Wanted
from tierwise.formats.release import ModelVariant, PinnedFile
from tierwise.vision.input.order import Feeds

# The page is told of a longer run, so that it does not take this thread's silence for a hang.
QUICK_RUN_S = 0.025
# What the page notes of a worker that went silent outside any step.
UNANNOUNCED = "unannounced"


class CompiledSession:
    _step: str

    def __init__(
        self, page: Channel, load: Callable[[PinnedFile], Awaitable[Any]], hung_steps: set[str]
    ) -> None:
        """A hang ends this worker. The next one finds the plan's step among `hung_steps`."""
        self._page, self._load, self._hung_steps = page, load, hung_steps
        self._models: dict[str, _Model] = {}
        self._on_death: Callable[[TierwiseError], None] | None = None
        self._died = listener(self._die)
        self._script: Any = None

    async def load(self, plan: Plan, timeout_ms: float) -> None:
        self._step = f"plan:{plan.id}"
        if self._step in self._hung_steps:
            self._hung_steps.remove(self._step)  # like any failed plan, it may be tried again later
            raise TierwiseError("load_timeout", "it hung, and the agent had to start again")
        assert plan.runtime.worker
        thread_script = await self._load(plan.runtime.worker)
        self._script = js.CompiledModels.new(plan.threads, thread_script, self._died)
        await self.add(plan, plan.variant, timeout_ms)

    async def add(self, plan: Plan, part: ModelVariant, timeout_ms: float) -> None:
        files = await asyncio.gather(*map(self._load, part.files_for(plan.runtime)))
        try:
            with self._page.step(self._step, timeout_ms + 1000):
                opened = await asyncio.wait_for(self._script.open(*files), timeout_ms / 1000)
        except TimeoutError:
            problem = f"the runtime was silent for {timeout_ms / 1000:.1f} s"
            raise TierwiseError("load_timeout", problem) from None
        except JsException as error:
            raise TierwiseError("runtime_error", str(error)) from None
        self._models[part.session_name] = _Model(opened)

    async def run(
        self, name: str, feeds: Feeds, timeout_ms: float, wanted: Wanted = EVERYTHING
    ) -> Tensors:
        if not (model := self._models.get(name)):
            raise TierwiseError("runtime_closed", "the runtime was closed")
        try:
            is_trusted = model.is_quick and UNANNOUNCED not in self._hung_steps
            with nullcontext() if is_trusted else self._page.step(self._step, timeout_ms):
                return model.run(feeds, wanted)
        except JsException as error:
            raise TierwiseError("runtime_crashed", str(error)) from None

    def on_death(self, listener: Callable[[TierwiseError], None]) -> None:
        self._on_death = listener

    def close(self) -> None:
        self._models.clear()
        if self._script:
            self._script.close()
        self._died.destroy()

    def _die(self, message: str) -> None:
        if self._on_death:
            self._on_death(TierwiseError("runtime_crashed", message))


class _Model:
    """Its tensors lie at fixed places, so each is looked up only once."""

    def __init__(self, opened: Any) -> None:
        description, self.is_quick = json.loads(opened.description), False
        self._run, self._reduce = opened.run, opened.reduce
        self._inputs, self._outputs = (
            {
                name: (
                    tuple(place["dims"]),
                    np.dtype(place["type"]),
                    js.Reflect.get(tensors, name).data,
                )
                for name, place in description[side].items()
            }
            for side, tensors in (("inputs", opened.inputs), ("outputs", opened.outputs))
        )

    def run(self, feeds: Feeds, wanted: Wanted) -> Tensors:
        for name, (shape, _, data) in self._inputs.items():
            if feeds[name].shape != shape:
                raise TierwiseError("runtime_error", f'"{name}" was compiled as {list(shape)}')
            put(feeds[name], data)
        began = perf_counter()
        self._run()
        self.is_quick = perf_counter() - began < QUICK_RUN_S
        outputs = {}
        for name in wanted.outputs or self._outputs:
            shape, dtype, data = self._outputs[name]
            if wanted.reduction and wanted.reduction["output"] == name:
                text, data = self._reduce(json.dumps(wanted.reduction))
                name, dtype, shape = json.loads(text)
            outputs[name] = interop.numpy_array(data, dtype, shape)
        return outputs
