"""Where the agent worker hands over to Python: answers the page's calls."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tierwise.browser import cache
from tierwise.browser.channel import Channel
from tierwise.browser.decoding import open_file
from tierwise.browser.event_loop import batch_callbacks
from tierwise.browser.feed import PageFeed
from tierwise.browser.frames import WebFrame
from tierwise.browser.keeper import Keeper, Parts
from tierwise.browser.packages import load_script
from tierwise.browser.platform import WebPlatform
from tierwise.browser.probe import probe
from tierwise.browser.results import for_the_page
from tierwise.browser.trial import Trial
from tierwise.core.choose.facts import BaselineRead, Recalled
from tierwise.core.choose.knowledge import Knowledge
from tierwise.core.plans.platform import Frame
from tierwise.core.serve.agent import Agent
from tierwise.errors import TierwiseError
from tierwise.formats.baseline import read_baseline
from tierwise.formats.config import Config, Layer, Layers
from tierwise.formats.release import Release, own_release
from tierwise.formats.schema import camel_case, respell, to_data

if TYPE_CHECKING:
    from tierwise.formats import messages

FILE_LAYER = 1


class Visit:
    _agent: Agent
    _pillow: bool
    _trial: Trial

    def __init__(self, port: Any, files: Any) -> None:
        """`files` is the worker's `{ load, dropEarly, written, cached }`."""
        batch_callbacks()
        self._files = files
        self._feed: PageFeed | None = None
        self._evicting: asyncio.Task[None] | None = None
        self._watching: asyncio.Task[None] | None = None
        handlers: dict[str, Callable[[Any], Any]] = {
            "ping": lambda _: self._page.notify("pong"),
            "fetch": lambda _: None,  # a head start that comes this late is of no use
            "start": self._start,
            "infer": self._infer,
            "delivered": lambda it: self._agent.delivered(it["timestamp"], it["latencyMs"]),
            "frame": self._frame,
            "explain": lambda _: self._agent.explain(),
            "configure": self._configure,
            "config_file": self._replace_config_file,
            "camera": lambda _: to_data(self._agent.knowledge.config.camera, camel_case),
            "watch": self._watch,
            "pause": lambda paused: self._agent.pause(paused),
            "signal": self._signal,
        }
        self._page: Channel = Channel(port, handlers)

    async def _start(self, request: "messages.Start") -> None:
        release: Release = own_release(request["release"])
        hashes = [request["id"], *(file.sha256 for file in release.files)]
        self._claiming = asyncio.create_task(cache.keep_claiming(request["id"], hashes))
        layers = (
            Layers()
            .add(release.config, "the release's config")
            .add(request["configFile"], "the config file")
            .add_attributes(request["attributes"])
            .add(request["options"], "the options of start()", camel_case)
            .add(request["changes"], "configure()", camel_case)
        )
        hung_steps = set(request["hungSteps"])
        self._trial = Trial(self._page, hung_steps)
        platform = WebPlatform(
            self._page, release, self._files, request["headStart"], self._trial, hung_steps
        )
        platform.read_ahead(release.pictures.file)
        platform.emit("progress", {"stage": "probe"})
        device = await probe(self._page, layers.resolve(), request["hungSteps"])
        knowledge = Knowledge.at_first(release, layers, device)
        stored: messages.Recalled = await self._page.call("recall")
        knowledge = knowledge.after(
            Recalled(stored["memory"], stored["unfinished"], platform.epoch_ms(), stored["killed"])
        )
        # Store this at once, in case the tab dies again.
        platform.remember(knowledge.for_the_next_visit(platform.epoch_ms()), serving=None)
        script = await load_script(release, platform, self._page, request["hungSteps"])
        if url := knowledge.config.baseline:
            knowledge = knowledge.after(await self._read_baseline(url))
        self._pillow = any(p.filename.lower().startswith("pillow-") for p in release.packages)
        self._agent = Agent(knowledge, platform, script)
        self._keeper = Keeper(self._agent.decider, request["kept"], self._keep, platform.now_ms)
        self._keep_call = self._keeper.keep("calls", 0, self._agent.calls.scenes)
        self._signal(request["signals"])
        await self._agent.pause(request["paused"])
        await self._agent.start()
        self._watch(request["feed"])
        self._evicting = asyncio.create_task(cache.evict(knowledge.config.spare_cache_mb, hashes))

    async def _infer(self, call: "messages.Infer") -> dict[str, Any]:
        source, timestamp = call["source"], call["timestamp"]

        async def opened() -> Frame:
            if call["isFile"]:
                return await open_file(source, timestamp, self._trial, self._pillow)
            return WebFrame(source, timestamp, self._trial, call["mustBeOpaque"])

        result = await self._agent.infer(opened, call["queuedMs"])
        self._keep_call(result)
        return for_the_page(result)

    async def _configure(self, change: Any) -> Layer:
        layers = self._agent.knowledge.layers.amend(change, "configure()", camel_case)
        if fixed := {"release", "config", "canary", "baseline", "modelsUrl"} & set(change):
            problem = f"configure() cannot change {' or '.join(sorted(fixed))}."
            raise TierwiseError("bad_config", f"{problem} Start another agent.")
        await self._agent.configure(layers)
        return dict(respell(Config, self._agent.knowledge.layers.stack[-1], camel_case))

    async def _replace_config_file(self, content: object) -> None:
        layers = self._agent.knowledge.layers.replacing(FILE_LAYER, content, "the config file")
        await self._agent.configure(layers)

    async def _read_baseline(self, url: str) -> BaselineRead:
        try:
            return BaselineRead(read_baseline(await self._page.call("json", url), url))
        except TierwiseError as error:
            return BaselineRead(error)

    def _watch(self, feed: "messages.Feed | None") -> None:
        if feed and not (self._feed and self._feed.id == feed["id"]):
            if self._feed:
                self._feed.end()
            scenes = self._agent.decider.new_scenes(is_video=True)
            keep = self._keeper.keep("watch", feed["id"], scenes)
            self._feed = PageFeed(self._page, feed["id"], feed["isLive"], self._trial, keep)
            watching = self._agent.watch(self._feed, feed["hidesRoom"], scenes)
            self._watching = asyncio.create_task(watching)

    def _keep(self, parts: Parts) -> None:
        self._page.notify("keep", parts)

    def _frame(self, offer: "messages.FeedFrame") -> None:
        if self._feed and self._feed.id == offer["feed"]:
            self._feed.receive(offer)
        elif offer["image"]:
            offer["image"].close()

    def _signal(self, signals: "messages.Signals") -> None:
        self._agent.signal(signals["hidden"], signals["pressure"], signals["online"])
