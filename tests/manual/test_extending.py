"""The manual's task, its reading and its backend, each added to a copy of the source as one file and one line."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.support import models
from tests.support.manual import ROOT, blocks
from tests.support.projects import CAT

pytestmark = pytest.mark.slow
PROPOSER = '("count", count.readings),'
TRY_THEM = """
import json, sys
from pathlib import Path
from tierwise.build.project import load_project
from tierwise.build.scaffold import init
from tierwise.collector.batch import Plan
from tierwise.formats.config import Layers
from tierwise.backends import ON_BOXES
from tierwise.native.runtime.cpu import CpuModel
from tierwise.vision.input.pillow import open_image
from tierwise.vision.stage import Stage
import msgspec

init(Path(), "model.onnx", None, None, preprocess="usual")
config = Layers().add({"backends": ["rocm"]}, "test").resolve()
stage = Stage(load_project(Path()).model.spec(Path()), 4, 2)
feeds, view = stage.prepare(open_image(Path(sys.argv[1])), config)
result = stage.decode(CpuModel(Path("model.onnx").read_bytes())(feeds), view, config)
reported = msgspec.convert({"backend": "rocm"}, Plan)
print(json.dumps([result.to_plain(), reported.backend, ON_BOXES["rocm"].probe([], "1").reason]))
"""


def test_a_task_and_a_backend_are_one_file_and_one_line_each(tmp_path):
    package = shutil.copytree(ROOT / "agent/tierwise", tmp_path / "agent/tierwise")
    (tmp_path / "web").symlink_to(ROOT / "web")
    task, readings, backend = blocks("docs/contributing.md", "python")
    for folder, name, source, last, line in (
        ("vision/tasks", "count", task, "raw.Raw(),", "count.Count(),"),
        ("build/recognise/readings", "count", readings, "raw.readings),", PROPOSER),
        ("backends", "rocm", backend, "cpu.CPU,", "rocm.ROCM,"),
    ):
        (package / folder / f"{name}.py").write_text(source)
        table = package / folder / "__init__.py"
        table.write_text(f"from . import {name}\n{table.read_text().replace(last, last + line)}")
    nodes = [models.node("Mul", "x zero", "blank"), models.node("Add", "blank half", "density")]
    shape, constants = [1, 1, 2, 4], {"zero": np.float32(0), "half": np.float32(0.5)}
    models.save(
        models.make_model(nodes, {"x": shape}, {"density": shape}, constants),
        tmp_path / "model.onnx",
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", TRY_THEM, CAT],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(package.parent)},
        timeout=120,
    )
    assert json.loads(printed) == [
        {"task": "count", "people": 4},
        "rocm",
        "onnxruntime 1 here has no ROCMExecutionProvider",
    ]
