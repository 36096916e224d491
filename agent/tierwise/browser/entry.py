"""Where the agent worker hands over to Python: answers the page's calls."""

from collections.abc import Awaitable, Callable
from typing import Any

from tierwise.browser.channel import Channel
from tierwise.browser.frames import open_frame
from tierwise.browser.platform import WebPlatform
from tierwise.browser.probe import probe
from tierwise.core.agent import Agent
from tierwise.core.config import Layers
from tierwise.core.release import read_release
from tierwise.core.situation import Situation
from tierwise.schema import camel_case


class Visit:
    _agent: Agent

    def __init__(self, port: Any, fetch_pinned: Callable[[Any], Awaitable[Any]]) -> None:
        self._fetch_pinned = fetch_pinned
        handlers: dict[str, Callable[[Any], Any]] = {
            "ping": lambda _: self._page.notify("pong"),
            "start": self._start,
            "infer": lambda source: self._agent.infer(lambda: open_frame(source)),
            "explain": lambda _: self._agent.explain(),
        }
        self._page: Channel = Channel(port, handlers)

    async def _start(self, request: dict[str, Any]) -> None:
        release = read_release(request["release"])
        layers = (
            Layers()
            .add(release.config, "the release's config")
            .add(request["configFile"], "the config file")
            .add_text(request["attributes"], "the script tag", _attribute_name)
            .add(request["options"], "the options of start()", camel_case)
        )
        platform = WebPlatform(self._page, release, request["base"], self._fetch_pinned)
        platform.emit("progress", {"stage": "probe"})
        device = await probe(self._page, layers.resolve().probe_timeout_ms, request["hungSteps"])
        self._agent = Agent(Situation(release, layers, device), platform)
        await self._agent.start()


def _attribute_name(setting: str) -> str:
    return "data-" + setting.replace("_", "-")
