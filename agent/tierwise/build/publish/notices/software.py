"""The notices of a release's Python, wheels and runtimes."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import onnxruntime

from tierwise.build.publish.browser_files import ONNXRUNTIME
from tierwise.build.publish.notices.notice import Notice, as_text
from tierwise.build.publish.notices.packages import of_npm_folder, of_wheel
from tierwise.build.toolchain.node import NPM_PINS, npm_path
from tierwise.formats.release import PinnedFile, Release
from tierwise.textfiles import read_toml

COMPILED_IN = Path(__file__).with_name("compiled_in.toml")
# These packages hold only types, or are loaded only by Node, so no release ships them.
NOT_BUNDLED = re.compile(r"@types/.*|ws")


def software_notices(release: Release, path_of: Callable[[PinnedFile], Path]) -> Iterator[Notice]:
    yield Notice(f"Tierwise {release.agent.version}", "Apache-2.0")
    wheels = [file for file in release.agent.wheels if not file.uri.startswith("files/tierwise-")]
    wheels += [package.file for package in release.packages]
    yield from (of_wheel(path_of(file)) for file in wheels)
    has_onnxruntime = any(runtime.name.startswith("ort-") for runtime in release.runtimes)
    compiled_in = read_toml(COMPILED_IN)
    for package in ("pyodide", ONNXRUNTIME) if has_onnxruntime else ("pyodide",):
        yield from map(_of_npm, _with_dependencies(package))
        yield from (Notice(**keys) for keys in compiled_in.get(package, ()))


def _of_npm(package: str) -> Notice:
    notice = of_npm_folder(npm_path(package))
    if not package.startswith("onnxruntime-"):
        return notice
    # Its makers put their notices only in the Python package, which is built from the same source.
    folder = Path(onnxruntime.__file__).parent
    files = (folder / "LICENSE", folder / "ThirdPartyNotices.txt")
    return replace(notice, texts=tuple(as_text(f.read_bytes()) for f in files if f.is_file()))


def _with_dependencies(package: str) -> list[str]:
    locked, found = json.loads(NPM_PINS[1].read_bytes())["packages"], [package]
    for name in found:  # it grows on the way
        needs = locked[f"node_modules/{name}"].get("dependencies", ())
        found += [need for need in needs if need not in found and not NOT_BUNDLED.fullmatch(need)]
    return found
