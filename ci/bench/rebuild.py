"""How long `tierwise build` takes again after an edit, as a share of the project's first build.
Python and the runtimes are compiled beforehand, so that they do not flatter the share."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import tomlkit

from ci.bench.rig import BUILD, at_most
from tierwise.build.project import PROJECT_FILE
from tierwise.build.publish.browser_files import bundles
from tierwise.build.recipes import init_recipe
from tierwise.build.toolchain.python_files import PythonFiles
from tierwise.formats.schema import merge
from tierwise.published import current_id
from tierwise.textfiles import read_toml

YOLO, TARGET = BUILD / "exports/yolov8n.onnx", 0.15
# Its detector then gives the next stage other crops, on which that must be measured again.
WITH_OTHER_CROPS = ("pose", "threshold")
# A build runs this hook, so a real change to it would have every variant made again.
PREPROCESS = """import tierwise

@tierwise.preprocess
def scaled(pixels):
    return pixels.transpose(2, 0, 1) / 255
"""
ON_RESULT = "import tierwise\n\n@tierwise.on_result\ndef note(emit):\n    emit('seen')\n"


def measure() -> dict[str, Any]:
    bundles()
    PythonFiles.of(is_lean=False, has_packages=False).snapshot()
    projects = ["yolov8n"] * YOLO.exists() + ["classify", "pose"]
    return {name: figure for project in projects for name, figure in of(project).items()}


def of(project: str) -> dict[str, Any]:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "project")
        # A package that no earlier build has seen makes the cache's steps useless to the first.
        Path(scratch, f"{uuid4().hex}.dist-info").mkdir()
        environment = os.environ | {"PYTHONPATH": scratch}

        def tierwise(*arguments: str | Path, cwd: Path = folder) -> tuple[float, float]:
            """Its seconds on the clock, and of processor time."""
            command, before = [sys.executable, "-m", "tierwise", *arguments], _clocks()
            subprocess.run(command, cwd=cwd, env=environment, check=True, capture_output=True)
            return _clocks()[0] - before[0], _clocks()[1] - before[1]

        if project == "yolov8n":
            tierwise("init", folder, "--model", YOLO, "--reading", "yolov8", cwd=Path(scratch))
        else:
            init_recipe(folder, project)
        (script := folder / "hooks.py").write_text(
            PREPROCESS if project == "yolov8n" else ON_RESULT
        )
        _edit(folder, script=script.name)
        edits: dict[str, Callable[[], object]] = {
            "nothing": lambda: None,
            "budget_ms": lambda: _edit(folder, config={"budget_ms": 77}),
            "threshold": lambda: _edit(folder, config={"threshold": 0.4}),
            "a comment in a hook": lambda: script.write_text(f"# Why.\n{script.read_text()}"),
        }
        first = tierwise("build")
        figures = {f"{project}: first build, s": {"value": round(first[0], 1)}}
        for name, edit in edits.items():
            earlier = current_id(folder / "dist")
            edit()
            again = tierwise("build")
            assert (current_id(folder / "dist") == earlier) == (name == "nothing")
            for clock, part, whole in zip(("time", "processor time"), again, first, strict=True):
                label = f"{project}: {name} changed, share of the first's {clock}"
                figures[label] = at_most(TARGET, part / whole, seconds=round(part, 2))
                if (project, name) == WITH_OTHER_CROPS:
                    del figures[label]["target"], figures[label]["met"]
        return figures


def _clocks() -> tuple[float, float]:
    return time.perf_counter(), os.times().children_user + os.times().children_system


def _edit(folder: Path, **changes: Any) -> None:
    file = folder / PROJECT_FILE
    file.write_text(tomlkit.dumps(merge(read_toml(file), changes)))
