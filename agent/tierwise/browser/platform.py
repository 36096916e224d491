"""The agent's platform inside a worker."""

import asyncio
from contextlib import suppress
from functools import partial
from time import perf_counter, time
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from pyodide.ffi import JsException

from tierwise.browser import interop
from tierwise.browser.channel import Channel
from tierwise.browser.compiled import CompiledSession
from tierwise.browser.gpu_way import GpuWay
from tierwise.browser.runtime import WebSession
from tierwise.browser.trial import Trial
from tierwise.core.choose.head_start import head_start, load_request
from tierwise.core.choose.memory import serving_name
from tierwise.core.choose.plan import Plan
from tierwise.core.plans.trial_runs import verification_pictures
from tierwise.errors import FileError
from tierwise.formats.release import ModelVariant, PinnedFile, Release
from tierwise.formats.schema import to_data

if TYPE_CHECKING:
    from tierwise.formats.messages import StartedRuntime

# A plan that has served for this long is not blamed if the tab dies, since the cause may as well be
# a power cut.
PROBATION_S = 1800


class WebPlatform:
    def __init__(
        self,
        page: Channel,
        release: Release,
        files: Any,
        head_start: "StartedRuntime | None",
        trial: Trial,
        hung_steps: set[str],
    ) -> None:
        self._page, self._release, self._files = page, release, files
        self._head_start, self._trial, self._hung_steps = head_start, trial, hung_steps
        self._cached: set[str] = set(files.cached)
        self._ahead: dict[PinnedFile, Any] = {}
        self._serving: str | None = None
        self._probation: asyncio.TimerHandle | None = None

    def now_ms(self) -> float:
        return perf_counter() * 1000

    def epoch_ms(self) -> float:
        return time() * 1000

    def remember(self, findings: dict[str, Any], serving: Plan | None) -> None:
        next_time = head_start(serving, self._release, serving.files) if serving else None
        self._page.notify("remember", {**findings, "head_start": next_time})
        self._mark_serving(serving_name(serving) if serving else None)

    def has_head_start(self, plan: Plan) -> bool:
        return self._head_start is not None and self._head_start["load"] == load_request(plan)

    async def mark_attempt(self, plan: Plan) -> None:
        await self._page.call("attempt", plan.id)

    def clear_attempt(self) -> None:
        self._page.notify("attempt")

    def emit(self, name: str, detail: object) -> None:
        self._page.notify(name, detail)

    def has(self, file: PinnedFile) -> bool:
        return file.sha256 in self._cached

    async def prefetch(self, file: PinnedFile) -> None:
        await self._load(file)
        await self._files.written()

    def read_ahead(self, file: PinnedFile) -> None:
        """Begins a download that `read` will need later. A failure is ignored here, because `read`
        tries again and reports it."""
        if not self.has(file):
            self._ahead[file] = self._files.load(interop.options(**to_data(file)), "python")
            self._ahead[file].add_done_callback(lambda load: load.cancelled() or load.exception())

    async def read(self, file: PinnedFile) -> bytes:
        if ahead := self._ahead.pop(file, None):
            with suppress(JsException):
                return bytes((await ahead).to_bytes())
        return bytes((await self._load(file)).to_bytes())

    async def open(self, plan: Plan, timeout_ms: float) -> CompiledSession | WebSession:
        is_wanted, head_start, self._head_start = self.has_head_start(plan), self._head_start, None
        if head_start and head_start["port"] and not is_wanted:
            WebSession(self._page, head_start).close()
        if head_start and head_start["load"]["model"] != to_data(plan.model_files[0]):
            self._files.dropEarly()
        session: CompiledSession | WebSession
        if plan.runtime.is_compiled:
            session = CompiledSession(
                self._page, partial(self._load, stage="model"), self._hung_steps
            )
        else:
            gpu_way = GpuWay(self._trial, self._pictures) if plan.traits.takes_gpu_buffers else None
            session = WebSession(self._page, head_start if is_wanted else None, gpu_way)
        try:
            await session.load(plan, timeout_ms)
        except BaseException:
            session.close()
            raise
        return session

    async def add(
        self,
        session: CompiledSession | WebSession,
        plan: Plan,
        part: ModelVariant,
        timeout_ms: float,
    ) -> None:
        await session.add(plan, part, timeout_ms)

    def _mark_serving(self, name: str | None) -> None:
        if name == self._serving:
            return
        self._serving = name
        self._page.notify("serving", name)
        if self._probation:
            self._probation.cancel()
        loop = asyncio.get_running_loop()
        self._probation = loop.call_later(PROBATION_S, self._page.notify, "serving")

    async def _pictures(self) -> NDArray[np.uint8]:
        return await verification_pictures(self, self._release)

    async def _load(self, file: PinnedFile, stage: str = "python") -> Any:
        try:
            return await self._files.load(interop.options(**to_data(file)), stage)
        except JsException as error:
            raise FileError(error.code, error.message, file.sha256, error.url) from None
