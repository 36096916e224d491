"""The agent's platform inside a worker."""

from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import Any

from pyodide.ffi import JsException

from tierwise.browser import interop
from tierwise.browser.channel import Channel
from tierwise.browser.runtime import WebSession
from tierwise.core.plan import Plan
from tierwise.core.platform import FileError
from tierwise.core.release import PinnedFile, Release, Variant
from tierwise.schema import to_data
from tierwise.vision.pipeline import Pipeline


class WebPlatform:
    def __init__(
        self,
        page: Channel,
        release: Release,
        base_url: str,
        fetch_pinned: Callable[[Any], Awaitable[Any]],
    ) -> None:
        self._page = page
        self._release = release
        self._base_url = base_url
        self._fetch_pinned = fetch_pinned

    def now_ms(self) -> float:
        return perf_counter() * 1000

    def emit(self, name: str, detail: object) -> None:
        self._page.notify(name, detail)

    def pipeline(self, variant: Variant) -> Pipeline:
        return Pipeline(self._release.models[variant.model], variant.width, variant.height)

    async def read(self, file: PinnedFile) -> bytes:
        try:
            content = await self._fetch_pinned(interop.options(**to_data(file)))
        except JsException as error:
            raise FileError(error.code, error.message, file.sha256) from None
        return bytes(content.to_bytes())

    async def open(self, plan: Plan, timeout_ms: float) -> WebSession:
        session = WebSession(self._page, lambda progress: self.emit("progress", progress))
        try:
            await session.load(plan, self._base_url, timeout_ms)
        except BaseException:
            session.close()
            raise
        return session
