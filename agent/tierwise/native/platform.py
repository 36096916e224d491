"""The agent's platform on a box."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from pathlib import Path, PurePath
from time import monotonic, time
from typing import Any

from tierwise.core.plan import Plan
from tierwise.errors import as_plain
from tierwise.formats.release import PinnedFile, Variant
from tierwise.native.locate import Deployment
from tierwise.native.runtime.providers import PROVIDERS
from tierwise.native.runtime.session import Load, ProcessSession
from tierwise.native.store import Store
from tierwise.native.threads import in_thread
from tierwise.published import file_url
from tierwise.vision.decide.decisions import Decider
from tierwise.vision.decide.hooks import Script
from tierwise.vision.pipeline import Pipeline


class NativePlatform:
    def __init__(
        self, deployment: Deployment, store: Store, emit: Callable[[str, Any], None]
    ) -> None:
        self._deployment, self._store, self._emit = deployment, store, emit
        self._models_url = deployment.layers.resolve().models_url
        self._hung_steps: set[str] = set()
        self._use(Script())

    async def load_script(self) -> None:
        if pinned := self._deployment.release.script:
            name = PurePath(pinned.uri).name.partition(".")[0] + ".py"
            source = (await self.read(pinned)).decode()
            self._use(Script(source, name, self._within_deadline, self._hung_steps))

    def now_ms(self) -> float:
        return monotonic() * 1000

    def epoch_ms(self) -> float:
        return time() * 1000

    def recalled(self) -> object:
        return self._store.read(memory_name(self._deployment.id)).get("memory")

    def remember(self, findings: dict[str, Any], serving: Plan | None) -> None:
        if self._deployment.layers.resolve().remember_days:
            self._store.write(memory_name(self._deployment.id), findings)

    def attempting(self, plan: Plan) -> AbstractAsyncContextManager[None]:
        """No mark is needed: a load that runs out of memory ends only the runtime's process."""
        return nullcontext()

    def has_head_start(self, plan: Plan) -> bool:
        return False

    def emit(self, name: str, detail: object) -> None:
        self._emit(name, detail)

    def pipeline(self, variant: Variant) -> Pipeline:
        model = self._deployment.release.models[variant.model]
        return Pipeline(model, variant.width, variant.height, self._script)

    def has(self, file: PinnedFile) -> bool:
        return self._store.has(file)

    async def prefetch(self, file: PinnedFile) -> None:
        await self._fetch(file)

    async def read(self, file: PinnedFile) -> bytes:
        return (await self._fetch(file)).read_bytes()

    async def open(self, plan: Plan, timeout_ms: float) -> ProcessSession:
        session = await ProcessSession.spawn()
        try:
            load = Load(
                str(await self._fetch(plan.variant.file)),
                PROVIDERS[plan.backend],
                profile=str(self._store.scratch / f"profile-{os.urandom(4).hex()}"),
                threads=plan.threads,
                options=plan.options,
                dimensions=plan.variant.dimensions if plan.has_fixed_size else {},
            )
            await session.call("load", load, timeout_ms, "load_timeout")
        except BaseException:
            session.close()
            raise
        return session

    async def _fetch(self, file: PinnedFile) -> Path:
        url = file_url(file, self._deployment.base, self._models_url)
        return await in_thread(lambda: self._store.fetch(file, url))

    def _use(self, script: Script) -> None:
        self._script = script
        self.decider = Decider(script, lambda error: self.emit("error", as_plain(error)))

    @contextmanager
    def _within_deadline(self, step: str, timeout_ms: float) -> Iterator[None]:
        def interrupt(*_: object) -> None:
            self._hung_steps.add(step)
            raise SystemExit(
                f"it did not return in {timeout_ms:g} ms"
            )  # `except Exception` lets it by

        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, timeout_ms / 1000)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


def memory_name(release_id: str) -> str:
    return f"memory/{release_id}.json"
