"""One emulated device: a Chromium, a server and whatever its tier does to them."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from playwright.sync_api import Browser, BrowserContext, Playwright, sync_playwright

from tierwise.assets import PHOTOS, WEB
from tierwise.formats.config import Config, Layer
from tierwise.formats.schema import camel_case, merge, respell
from tierwise.lab.devices import throttle
from tierwise.lab.devices.camera import fake_camera
from tierwise.lab.devices.chromium import crash_gpu, launch, renderer_pids
from tierwise.lab.devices.driver import AgentPage
from tierwise.lab.devices.link import Link
from tierwise.lab.devices.server import ISOLATION, Site
from tierwise.lab.devices.tiers import Emulation, Step

LAB_PAGE = WEB / "lab"
GPU_FLAGS = {
    "none": ("--disable-gpu", "--disable-software-rasterizer"),
    "webgpu": ("--enable-unsafe-webgpu",),
}
# The one memory size that Chromium can be made to report. Others are injected.
LOW_END_MB = 2048
HIDE_THE_DEVICE = """
  for (const key of ["deviceMemory", "hardwareConcurrency", "connection", "gpu", "ml"])
    delete Object.getPrototypeOf(navigator)[key];
  delete globalThis.PressureObserver;
"""


def patch_workers(context: BrowserContext, name: str, source: str) -> None:
    """Runs `source` at the start of Tierwise's workers with that name. Playwright's init scripts do
    not reach workers."""
    patch = (WEB / "lab" / "patch-workers.js").read_text(encoding="utf-8")
    context.add_init_script(f"{{ {patch}; patchWorkers(...{json.dumps([name, source])}); }}")


def cannot_emulate(tier: Emulation) -> str | None:
    if tier.slows_down and not throttle.IS_POSSIBLE:
        return "this system cannot slow a process down"
    return None


class Device:
    def __init__(
        self, tier: Emulation, browser: Browser, link: Link, stack: ExitStack, imposes: bool
    ) -> None:
        """With `imposes`, the tier's config overrides what the page passes to `start()`."""
        self.tier, self.browser, self.link = tier, browser, link
        self.context = browser.new_context()
        if tier.reveals_nothing:
            self.context.add_init_script(HIDE_THE_DEVICE)
            patch_workers(self.context, "agent", HIDE_THE_DEVICE)
        self.context.add_init_script(path=WEB / "lab" / "kill.js")
        if imposes:
            options = respell(Config, self.config, camel_case)
            impose = (WEB / "lab" / "impose.js").read_text(encoding="utf-8").rstrip(";\n")
            self.context.add_init_script(f"({impose})({json.dumps(options)});")
        self.page = self.context.new_page()
        self.page.goto(link.url)
        self.agent = AgentPage(self.page)
        self._throttle = stack.enter_context(throttle.Throttle())
        self._devtools = self.context.new_cdp_session(self.page)
        if any(step.pressure for step in tier.script):
            override = {"enabled": True, "source": "cpu"}
            self._devtools.send("Emulation.setPressureSourceOverrideEnabled", override)

    def slow(self, factor: float) -> None:
        self._throttle.slow(renderer_pids(self.browser), factor)

    @property
    def config(self) -> Layer:
        memory = self.tier.memory_mb
        injected = {"descriptor": {"memory_mb": memory}} if memory not in (None, LOW_END_MB) else {}
        # An emulated device must test the files in dist/, and must not send telemetry.
        return merge({**injected, "collector": None, "models_url": None}, self.tier.config)

    def start(self, config: Layer | None = None) -> AgentPage:
        self.agent.start(merge(self.config, config or {}))
        return self.agent

    def go_offline(self) -> None:
        """Cuts the network and clears the HTTP cache, so the agent has only what it stored
        itself."""
        self.link.is_cut = True
        self._devtools.send("Network.clearBrowserCache")

    def play_script(self) -> None:
        """Carries out the tier's timed steps, and returns after the last."""
        started = time.monotonic()
        for step in sorted(self.tier.script, key=lambda step: step.at_s):
            self.page.wait_for_timeout(1000 * max(0, started + step.at_s - time.monotonic()))
            self.apply(step)

    def apply(self, step: Step) -> None:
        if step.cpu_slowdown:
            self.slow(step.cpu_slowdown)
        if step.pressure:
            state = {"source": "cpu", "state": step.pressure}
            self._devtools.send("Emulation.setPressureStateOverride", state)
        if step.fault == "gpu_crash":
            crash_gpu(self.browser)
        elif step.fault == "cut_network":
            self.go_offline()
        elif step.fault:
            name = step.fault.replace("kill_", "tierwise-")
            self.page.evaluate("(name) => killWorkers(name)", name)

    def lab(self, function: str, *arguments: object) -> Any:
        """Calls a function of the lab's `measure.js` in the page."""
        call = "async ([name, rest]) => (await import('/.lab/measure.js'))[name](...rest)"
        return self.agent.evaluate(call, [function, arguments])


@contextmanager
def emulated(
    dist: Path,
    tier: Emulation,
    page: Path = LAB_PAGE,
    playwright: Playwright | None = None,
    mounts: dict[str, Path] | None = None,
) -> Iterator[Device]:
    """A device with `page` open, at full speed and online."""
    with ExitStack() as stack:
        film = Path(stack.enter_context(TemporaryDirectory())) / "camera.mjpeg"
        picture = Path(tier.picture or PHOTOS / "cat.jpg")
        flags = [*GPU_FLAGS.get(tier.gpu, ()), *fake_camera([(picture, 0)], film)]
        flags += ["--enable-low-end-device-mode"] if tier.memory_mb == LOW_END_MB else []
        site = Site(
            {**lab_mounts(dist), "/": page, **(mounts or {})}, ISOLATION if tier.isolated else {}
        )
        link = Link(site, tier.network)
        stack.enter_context(link.running())
        playwright = playwright or stack.enter_context(sync_playwright())
        browser = stack.enter_context(launch(playwright, [*flags, *tier.flags]))
        yield Device(tier, browser, link, stack, imposes=page != LAB_PAGE)


def lab_mounts(dist: Path) -> dict[str, Path]:
    return {"/dist/": dist, "/.lab/": WEB / "lab", "/.photos/": PHOTOS}


@contextmanager
def started_agent(dist: Path, tier: Emulation, config: Layer) -> Iterator[AgentPage]:
    with emulated(dist, tier) as device:
        device.slow(tier.cpu_slowdown)
        yield device.start(config)
