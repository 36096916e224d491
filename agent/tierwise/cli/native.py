"""Commands that run a release on this box's own onnxruntime, and the options that they share."""

import asyncio
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar
from urllib.parse import urlsplit

from typer import Exit, Option

from tierwise.assets import cache_dir
from tierwise.cli.console import say, show_json, show_table
from tierwise.cli.options import AsJson, Settings, needing_extra, parse_settings
from tierwise.errors import TierwiseError
from tierwise.formats.config import Config, Layer
from tierwise.formats.schema import nearest, to_data
from tierwise.published import dist_of

if TYPE_CHECKING:
    from tierwise.native.box import Box
    from tierwise.native.locate import Deployment, Locator
    from tierwise.native.store import Store

T = TypeVar("T")
PREFIX = "TIERWISE_"
# These TIERWISE_* variables have other uses, and are not settings of the agent.
OTHER_VARIABLES = (
    *("cache", "chromium", "state", "socket", "pillow_wheel"),
    *("db", "host", "port", "origins", "token", "rate", "retention_days"),
)

Native = Annotated[bool, Option("--native", help="On this machine's onnxruntime, with no browser.")]
Place = Annotated[
    str | None,
    Option(
        "--release",
        help="Natively: a dist/ or a release, by path, URL or id. Default: the project's.",
    ),
]
ConfigFile = Annotated[str | None, Option("--config", help="Natively: a JSON config file or URL.")]
State = Annotated[
    Path | None,
    Option(
        envvar=["TIERWISE_STATE", "STATE_DIRECTORY"],
        help="Natively: the folder for the cache and queue.",
    ),
]


@dataclass(frozen=True)
class Setup:
    """The command line's options for a native agent."""

    place: str | None = None
    config: str | None = None
    settings: list[str] | None = None
    state: Path | None = None

    def open(self) -> tuple["Store", "Locator"]:
        from tierwise.native.locate import Locator
        from tierwise.native.store import Store

        _require_urls(self.place, self.config)
        store = Store(self.state or cache_dir("native"))
        flags = parse_settings(self.settings) | ({"config": self.config} if self.config else {})
        layers = {"the environment": _from_environment(), "--set": flags}
        return store, Locator(store, self.place or str(dist_of(Path())), layers)

    def on_box(self, work: Callable[["Box", "Deployment"], Awaitable[T]]) -> T:
        from tierwise.native.box import Box

        async def begin() -> T:
            return await work(await Box.probed(store), deployment)

        store, locator = self.open()
        try:
            deployment = locator.latest()
        except TierwiseError as error:
            if error.code != "fetch_failed" or not (last := next(locator.fallbacks(), None)):
                raise
            say(f"warning: {error} Using release {last.id[:12]}, which served last.")
            deployment = last
        with redirect_stdout(sys.stderr):  # a script's `print` must not end up in the JSON
            return asyncio.run(begin())


def serve(setup: Setup, sources: Sequence[str], socket: Path | None, only_results: bool) -> bool:
    if hasattr(signal, "SIGHUP"):  # Windows has none
        # Ignore SIGHUP until the service has its own handler, or a reload would end the process.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    from tierwise.native.service.service import Service
    from tierwise.native.video.feed import is_image, is_live

    _require_urls(*sources)
    if any(map(is_live, sources)) and len(sources) > 1:
        raise TierwiseError("bad_config", "One process serves one camera. Start one for each.")
    for name in sources:
        if not (is_live(name) or "://" in name or Path(name).is_file()):
            raise TierwiseError("missing_file", f"{name} is not a file. Check the path.")
    if not all(map(is_image, sources)):
        with needing_extra("native"):
            import tierwise.native.video.decoding  # noqa: F401
    return asyncio.run(Service(*setup.open(), only_results).run(sources, socket))


def explain(setup: Setup) -> dict[str, Any]:
    async def explained(box: "Box", deployment: "Deployment") -> dict[str, Any]:
        agent = await box.start(deployment)
        try:
            return {**agent.explain(), "release": deployment.id}
        finally:
            agent.stop()

    return setup.on_box(explained)


def warm_up(
    place: Place = None,
    config: ConfigFile = None,
    settings: Settings = None,
    state: State = None,
    as_json: AsJson = False,
) -> None:
    """Fetch, compile and verify every native plan, so that this box can start offline."""
    _try_every_plan(Setup(place, config, settings, state), False, as_json)


def recalibrate(
    place: Place = None,
    config: ConfigFile = None,
    settings: Settings = None,
    state: State = None,
    as_json: AsJson = False,
) -> None:
    """Forget what this box has measured, and time every native plan again."""
    _try_every_plan(Setup(place, config, settings, state), True, as_json)


def _try_every_plan(setup: Setup, recalibrates: bool, as_json: bool) -> None:
    from tierwise.lab.measuring.native_runs import Trial, warm_up

    async def tried(box: "Box", deployment: "Deployment") -> list[Trial]:
        trials = await warm_up(box, deployment, recalibrates, say)
        if not all(trial.problem for trial in trials):
            locator = setup.open()[1]
            locator.mark_started(deployment)
            locator.mark_good_without_a_camera(deployment)
        return trials

    trials = setup.on_box(tried)
    if as_json:
        show_json(to_data(trials))
    else:
        rows = ((t.plan, t.problem or "verified", t.p50_ms or "") for t in trials)
        show_table(("plan", "outcome", "ms a frame"), rows)
    raise Exit(all(trial.problem for trial in trials))


def _require_urls(*names: str | None) -> None:
    for name in (name for name in names if name and "://" in name):
        try:
            urlsplit(name)
        except ValueError as error:
            raise TierwiseError(
                "bad_config", f"A URL is malformed ({error}). Correct it."
            ) from None


def _from_environment() -> Layer:
    """Reads settings from the environment. `TIERWISE_CAMERA__FPS` sets `camera.fps`."""
    known, assignments = [setting.name for setting in fields(Config)], []
    for name, text in sorted(os.environ.items()):
        first, *rest = name.removeprefix(PREFIX).lower().split("__")
        if not name.startswith(PREFIX) or first in OTHER_VARIABLES or not text:
            continue
        if first in known:
            assignments.append(f"{'.'.join([first, *rest])}={text}")
        else:
            say(
                f"warning: {name} is ignored. Did you mean {PREFIX}{nearest(first, known).upper()}?"
            )
    return parse_settings(assignments, f"the {PREFIX}* variables")
