"""Releases that have the real loader and page code, but start no Python: see `stub_agent.js`."""

import hashlib
import json
from pathlib import Path
from types import SimpleNamespace

from tierwise.build.publish.browser_files import ON_DEMAND_SCRIPTS, bundles, stage_page
from tierwise.build.publish.dist import staging_for
from tierwise.build.publish.loader import stage_loader
from tierwise.build.toolchain.node import node_tool
from tierwise.formats.schema import to_data
from tierwise.published import HISTORY, POINTER, history_file, release_uri

# What sets each apart. The last is the current one.
STUBS = {
    "failing": {"hook_fails": True},
    "from the future": {"contract": 2},
    "old": {},
    "new": {},
}


def make_stubs(folder):
    dist, worker = folder / "dist", folder / "agent.js"
    job = {"entry": str(Path(__file__).with_name("stub_agent.js")), "out": str(worker)}
    node_tool("bundle.mjs", json.dumps([{**job, "format": "esm"}]))
    with staging_for(dist) as staging:
        stage_loader(staging, dist, "/", print)
        ids = [_stage(staging, worker, name, **facts) for name, facts in STUBS.items()]
        staging.write(HISTORY, history_file(ids))
        staging.write(POINTER, json.dumps({"release": release_uri(ids[-1])}).encode())
        staging.move_into_dist()


def _stage(staging, worker, name, contract=1, **facts):
    def own(file_name, content):
        """Each release gets files of its own, as from another version of Tierwise."""
        return staging.add(file_name, content + f"// {name}".encode())

    def script(file_name):
        return own(file_name, (bundles() / file_name).read_bytes())

    parts = {part: script(f"{part}.js") for part in ON_DEMAND_SCRIPTS}
    model = own("model.onnx", bytes(1000))
    agent = {
        "worker": own(worker.name, worker.read_bytes()),
        "unpacker": own("unpacker.js", b"close()"),
        "python": model,
        "parts": parts,
    }
    page = to_data(stage_page(staging, SimpleNamespace(**agent)))
    release = {
        "format": 2,
        "page": {**page, "contract": contract, "script": script("page.js")},
        "agent": agent,
        "models": {"model": {"output": {"layout": "matte"}}},
        "config": {},
        "camera": {"device": None, "facing": "user", "width": 1280, "height": 720, "fps": 30},
        "guesses": [],
        "stub": {"name": name, "model": model, **facts},
    }
    content = json.dumps(to_data(release)).encode()
    staging.write(release_uri(release_id := hashlib.sha256(content).hexdigest()), content)
    return release_id


def stub_releases(dist):
    """Each one's JSON by its name, with its `id`."""
    releases = ({**json.loads(p.read_text()), "id": p.stem} for p in dist.glob(release_uri("*")))
    return {release["stub"]["name"]: release for release in releases}
