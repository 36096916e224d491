"""Gives the agent what it needs from a box: files, a clock, storage and runtime processes."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path, PurePath
from time import monotonic, time
from typing import Any

from tierwise.backends import ON_BOXES
from tierwise.core.choose.plan import Plan
from tierwise.formats.release import ModelVariant, PinnedFile
from tierwise.native import system
from tierwise.native.findings import Findings
from tierwise.native.locate import Deployment
from tierwise.native.runtime.providers import providers_behind
from tierwise.native.runtime.session import Load, ProcessSession
from tierwise.native.store import Store
from tierwise.native.threads import in_thread
from tierwise.published import file_url
from tierwise.vision.decide.hooks import Script


class NativePlatform:
    def __init__(
        self, deployment: Deployment, store: Store, emit: Callable[[str, Any], None]
    ) -> None:
        self._deployment, self._store, self._emit = deployment, store, emit
        self._models_url = deployment.layers.resolve().models_url
        self._findings = Findings(store, deployment.id)
        self._hung_steps: set[str] = set()

    async def load_script(self) -> Script:
        if not (pinned := self._deployment.release.script):
            return Script()
        name = PurePath(pinned.uri).name.partition(".")[0] + ".py"
        source = (await self.read(pinned)).decode()
        return Script(source, name, self._within_deadline, self._hung_steps)

    def now_ms(self) -> float:
        return monotonic() * 1000

    def epoch_ms(self) -> float:
        return time() * 1000

    def recalled(self) -> object:
        return self._findings.read()

    def remember(self, findings: dict[str, Any], serving: Plan | None) -> None:
        if self._deployment.layers.resolve().remember_days:
            self._findings.write(findings)

    async def mark_attempt(self, plan: Plan) -> None:
        """A browser notes each load in case it kills the tab. A box need not, because a load that
        runs out of memory ends only the process of the runtime."""

    def clear_attempt(self) -> None:
        pass

    def has_head_start(self, plan: Plan) -> bool:
        return False

    def emit(self, name: str, detail: object) -> None:
        self._emit(name, detail)

    def has(self, file: PinnedFile) -> bool:
        return self._store.has(file)

    async def prefetch(self, file: PinnedFile) -> None:
        await self._fetch(file)

    async def read(self, file: PinnedFile) -> bytes:
        return (await self._fetch(file)).read_bytes()

    async def open(self, plan: Plan, timeout_ms: float) -> ProcessSession:
        session = await ProcessSession.spawn()
        try:
            await self.add(session, plan, plan.variant, timeout_ms)
        except BaseException:
            session.close()
            raise
        return session

    async def add(
        self, session: ProcessSession, plan: Plan, part: ModelVariant, timeout_ms: float
    ) -> None:
        load = Load(
            str(await self._fetch(part.file)),
            ON_BOXES[plan.backend].provider,
            profile=str(self._store.scratch_path()),
            threads=plan.threads,
            options=plan.options,
            behind=providers_behind(plan.backend, self._deployment.layers.resolve()),
            dimensions=part.dimensions if plan.has_fixed_size else {},
            name=part.session_name,
            takes_turns=bool(plan.variant.stages),
        )
        await session.call("load", load, timeout_ms, "load_timeout")

    async def _fetch(self, file: PinnedFile) -> Path:
        url = file_url(file, self._deployment.base, self._models_url)
        return await in_thread(lambda: self._store.fetch(file, url))

    def _within_deadline(self, step: str, timeout_ms: float) -> AbstractContextManager[None]:
        def interrupt() -> None:
            self._hung_steps.add(step)
            # A hook's own `except Exception` does not catch SystemExit.
            raise SystemExit(f"it did not return in {timeout_ms:g} ms")

        return system.alarm(timeout_ms / 1000, interrupt)
