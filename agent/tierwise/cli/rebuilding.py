"""`tierwise serve --watch`."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from tierwise.build.watching import Inputs
from tierwise.cli.console import say
from tierwise.errors import TierwiseError
from tierwise.lab.devices.reloading import ReloadingServer
from tierwise.lab.devices.server import Site

# Each build has a process of its own, so that neither a crash nor a script can harm the server.
BUILD = (sys.executable, "-P", "-m", "tierwise", "build", "--for-watch")
MOST_LINES = 30


def build_on_changes(server: ReloadingServer, make_site: Callable[[], Site]) -> NoReturn:
    while True:
        server.is_building = True
        inputs = Inputs.of(Path())
        problem = _build()
        inputs = inputs.with_new_timings()
        with suppress(TierwiseError):  # the build has told of it
            server.site = make_site()  # the project may name other folders now
        server.problem, server.is_building = problem, False
        outcome = "The build failed, so the last good release stays. " if problem else ""
        say(f"{outcome}Watching for changes, and serving on {server.url}/")
        inputs.wait_for_change()
        say("\nA file has changed, so the project is built again.")


def _build() -> str:
    """Prints what the build says, and returns why it failed, if it did."""
    lines, environment = [], os.environ | {"PYTHONIOENCODING": "utf-8"}
    with subprocess.Popen(
        BUILD, stderr=subprocess.PIPE, env=environment, encoding="utf-8", errors="replace"
    ) as build:
        try:
            for line in build.stderr or ():
                say(line := line.rstrip())
                lines.append(line)
        except BaseException:
            build.terminate()
            raise
    if not build.returncode:
        return ""
    starts = (place for place, line in enumerate(lines) if line.startswith("error: "))
    problem = "\n".join(lines[next(starts, -MOST_LINES) :]).removeprefix("error: ")
    return problem if build.returncode == 1 else f"It ended with {build.returncode}.\n{problem}"
