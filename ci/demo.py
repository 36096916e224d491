"""`make demo`: the demo page, with a collector for it to report to."""

import json
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from tierwise.assets import WEB
from tierwise.lab.devices.link import Link
from tierwise.lab.devices.server import Site

PROJECT = Path(__file__).parents[1] / "build" / "demo"
PAGE_PORT, COLLECTOR_PORT = 8000, 8100

config = {
    "collector": f"http://127.0.0.1:{COLLECTOR_PORT}",
    "cohort": "demo",
    "telemetry_interval_s": 5,
}
command = [sys.executable, "-m", "tierwise", "collect", "--port", str(COLLECTOR_PORT)]
with (
    Link(Site({"/dist/": PROJECT / "dist", "/": WEB / "demo"}), port=PAGE_PORT) as page,
    subprocess.Popen(command, cwd=PROJECT) as collector,
):
    page.bodies["/config.json"] = json.dumps(config).encode()
    print(f"Demo: {page.url}/\nDashboard: {config['collector']}/", flush=True)
    with suppress(KeyboardInterrupt):
        page.serve_forever()
    collector.terminate()
