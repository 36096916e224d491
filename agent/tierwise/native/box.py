"""One release's agent on this box."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from urllib.parse import urljoin

from tierwise.core.agent import Agent
from tierwise.core.situation import Situation
from tierwise.errors import TierwiseError
from tierwise.formats.baseline import read_baseline
from tierwise.formats.config import Layers
from tierwise.formats.descriptor import Descriptor
from tierwise.native.locate import Deployment, read_document
from tierwise.native.platform import NativePlatform
from tierwise.native.probe import probe
from tierwise.native.runtime.providers import for_this_box, require_declared
from tierwise.native.store import Store
from tierwise.native.threads import in_thread


@dataclass(frozen=True)
class Box:
    store: Store
    device: Descriptor
    runtime_version: str

    @classmethod
    async def probed(cls, store: Store) -> "Box":
        return cls(store, *await probe())

    def situation(self, deployment: Deployment) -> Situation:
        self.require_runtimes(deployment.layers)
        release = for_this_box(deployment.release, self.device, self.runtime_version)
        if not any(variant.backends for variant in release.variants):
            problem = "The release has no variant for this box. Build it with fp32 or int8."
            raise TierwiseError("no_plan", problem)
        return Situation(release, deployment.layers, self.device)

    def require_runtimes(self, layers: Layers) -> None:
        require_declared(layers.resolve(), self.device)

    async def start(
        self, deployment: Deployment, emit: Callable[[str, Any], None] = lambda *_: None
    ) -> Agent:
        """Returns when a verified plan is serving."""
        situation, platform = (
            self.situation(deployment),
            NativePlatform(deployment, self.store, emit),
        )
        situation.recall(platform.recalled(), (), platform.epoch_ms())
        await platform.load_script()
        if name := situation.config.baseline:
            try:
                content = await in_thread(lambda: read_document(urljoin(deployment.base, name)))
                situation.use_baseline(read_baseline(content, name))
            except TierwiseError as error:  # it only improves a first guess
                situation.baseline_notice = f"it was ignored: {error}"
        agent = Agent(situation, platform)
        agent.signal(hidden=False, pressure=self.device.thermal)
        try:
            await agent.start()
        except BaseException:
            agent.stop()
            raise
        return agent
