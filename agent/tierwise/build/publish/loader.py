"""The loader, as a script for a tag and as an ES module. It belongs to no one release."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path

from tierwise import __version__
from tierwise.assets import WEB
from tierwise.build.publish.browser_files import CONTRACT, bundles
from tierwise.build.publish.dist import Staging
from tierwise.build.publish.hosts import SCRIPT, header_files, script_name
from tierwise.formats.release import PageFiles, PinnedFile
from tierwise.formats.schema import to_data

# A name in the loader's source, for which `build` puts a value.
PAGE_OF_FORMAT_1 = b"PAGE_OF_FORMAT_1"
# Only a script from before the loader holds this key, since the code that stores it is now a
# release's.
MARK_OF_FORMAT_1 = b"tierwise:attempt:"
# Without these, an app's bundler would look for the release's page code among the app's files.
UNBUNDLED_IMPORT = b"import(/* webpackIgnore: true */ /* @vite-ignore */ "
MODULE_PACKAGE = {
    "name": "tierwise",
    "version": __version__,
    "description": "Loads a Tierwise release, and starts its agent",
    "license": "Apache-2.0",
    "type": "module",
    "sideEffects": False,
    "exports": {".": {"types": "./tierwise.d.ts", "default": "./tierwise.js"}},
}


def stage_loader(staging: Staging, dist: Path, path: str, say: Callable[[str], None]) -> None:
    """`path` is where `dist/` will be on its host."""
    earlier = [s for s in sorted(dist.glob("tierwise.*.js")) if MARK_OF_FORMAT_1 in s.read_bytes()]
    if earlier:
        say(
            f"A tag that pins {' or '.join(script.name for script in earlier)} cannot run this "
            "release, and nor can an app that has bundled the module of that time. Replace the tag "
            "with the one below, or the module with dist/module/. Once that is done, and you have "
            "pruned the releases of that time, delete the old script from dist/."
        )
    page = json.dumps(to_data(_page_of_format_1(staging, dist, earlier)), separators=(",", ":"))
    script, module = (
        (bundles() / name).read_bytes().replace(PAGE_OF_FORMAT_1, page.encode())
        for name in ("tierwise.js", "module.js")
    )
    for name, text in header_files(path, script_name(script)).items():
        staging.write(name, text.encode())
    for name in (script_name(script), SCRIPT):
        staging.write_with_copies(name, script)
    staging.write_with_copies(f"module/{SCRIPT}", module.replace(b"import(", UNBUNDLED_IMPORT))
    staging.write("module/tierwise.d.ts", (WEB / "src/index.d.ts").read_bytes())
    staging.write("module/package.json", f"{json.dumps(MODULE_PACKAGE, indent=2)}\n".encode())


def _page_of_format_1(staging: Staging, dist: Path, scripts: list[Path]) -> PageFiles | None:
    """What runs the stored releases that have no page code. The loader itself pins it, so that no
    file that can change chooses this code. Each script of that time runs all the releases of that
    time, so the one that was built last is taken."""
    if not scripts:
        return None
    present = (dist / SCRIPT).read_bytes() if (dist / SCRIPT).is_file() else b""
    # That one is still `tierwise.js`, or else the present loader pins it.
    last = max(scripts, key=lambda s: s.read_bytes() == present or s.name.encode() in present)
    content = last.read_bytes()
    pinned = PinnedFile(last.name, hashlib.sha256(content).hexdigest(), len(content))
    return PageFiles(CONTRACT, staging.add_file(bundles() / "format-1.js"), ahead=(pinned,))
