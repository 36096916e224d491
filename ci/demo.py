"""`make demo`: the demo page, which builds a recipe when it is chosen, and a collector."""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from werkzeug import Request, Response
from werkzeug.exceptions import NotFound

from tierwise.assets import WEB
from tierwise.build.recipes import recipes
from tierwise.errors import TierwiseError
from tierwise.lab.devices.link import Link
from tierwise.lab.devices.server import Site
from tierwise.listening import listen

ROOT = Path(__file__).parents[1]
# `make run` and `make matrix` build the classifier too, so it is kept where they look.
PROJECTS = {name: Path("build/recipes", name) for name in recipes()} | {
    "classify": Path("build/demo")
}
FIRST_RECIPE = "face-mesh"
COLLECTOR_ABOVE_PAGE = 100
SHOWN_LINES = 8


class Demo(Link):
    """`command` returns the command line that brings a recipe's `dist/` up to date."""

    def __init__(
        self, dists: Mapping[str, Path], command: Callable[[str], list[str]], port: int = 0
    ) -> None:
        mounts = {f"/{name}/dist/": dist for name, dist in dists.items()}
        super().__init__(Site({**mounts, "/": WEB / "demo"}), port=port)
        self._command = command
        self._builder = ThreadPoolExecutor(1)
        self._recipes: dict[str, dict[str, Any]] = {
            name: {"name": name, "gives": recipe.gives, "state": "unasked", "log": []}
            for name, recipe in recipes().items()
            if name in dists
        }
        self.inboxes["/build"] = self._ask

    def answer(self, request: Request) -> Response:
        if request.path != "/recipes.json":
            return super().answer(request)
        listing = {"first": FIRST_RECIPE, "recipes": list(self._recipes.values())}
        return Response(json.dumps(listing), content_type="application/json")

    def server_close(self) -> None:
        super().server_close()
        if hasattr(self, "_builder"):  # Werkzeug also calls this while it starts
            self._builder.shutdown(cancel_futures=True)

    def _ask(self, name: bytes) -> str:
        if not (recipe := self._recipes.get(name.decode(errors="replace"))):
            raise NotFound
        with self._lock:
            if recipe["state"] in ("unasked", "failed"):
                recipe.update(state="waiting", log=[])
                self._builder.submit(self._build, recipe)
        return ""

    def _build(self, recipe: dict[str, Any]) -> None:
        recipe["state"], is_built = "building", False
        try:
            with subprocess.Popen(
                self._command(recipe["name"]),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
            ) as build:
                for line in build.stdout or ():
                    print(line, end="", flush=True)
                    recipe["log"] = [*recipe["log"], line.rstrip()][-SHOWN_LINES:]
            is_built = build.returncode == 0
        except OSError as error:
            recipe["log"] = [str(error)]
        finally:
            recipe["state"] = "ready" if is_built else "failed"


def make(name: str) -> list[str]:
    return ["make", "--silent", "-C", str(ROOT), f"{PROJECTS[name]}/dist/release.json"]


def serve(port: int) -> None:
    collector_port = port + COLLECTOR_ABOVE_PAGE
    # Otherwise, the page would send its telemetry to whichever program has that port.
    listen("127.0.0.1", collector_port).close()
    config = {
        "collector": f"http://127.0.0.1:{collector_port}",
        "cohort": "demo",
        "telemetry_interval_s": 5,
    }
    dists = {name: ROOT / project / "dist" for name, project in PROJECTS.items()}
    folder = ROOT / PROJECTS["classify"]
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-m", "tierwise", "collect", "--port", str(collector_port)]
    with Demo(dists, make, port) as page, subprocess.Popen(command, cwd=folder) as collector:
        page.bodies["/config.json"] = json.dumps(config).encode()
        print(f"Demo: {page.url}/\nDashboard: {config['collector']}/", flush=True)
        with suppress(KeyboardInterrupt):
            page.serve_forever()
        collector.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    try:
        serve(parser.parse_args().port)
    except TierwiseError as error:
        also = f"It also takes the port {COLLECTOR_ABOVE_PAGE} above, for the collector."
        sys.exit(f"error: {error}\n`make demo PORT=9000` moves the demo. {also}")


if __name__ == "__main__":
    main()
