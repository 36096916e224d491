"""The manual's samples, run as they are written."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest

from tests.support import models
from tests.support.projects import CAT, tierwise
from tierwise.assets import PHOTOS
from tierwise.core.config import Layers

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.slow
def test_the_commands_of_bring_your_own_model(tmp_path):
    models.save(models.colour_yolo(), tmp_path / "model.onnx")
    shutil.copytree(PHOTOS, tmp_path / "samples")
    shutil.copy(CAT, tmp_path / "photo.jpg")
    folder, printed = tmp_path, ""
    for program, *arguments in map(shlex.split, blocks("docs/models.md", "sh")[0].splitlines()):
        if program == "cd":
            folder /= arguments[0]
            continue
        outcome = tierwise(*arguments, cwd=folder)
        assert outcome.returncode == 0, outcome.stderr
        printed += outcome.stdout
    assert "photo.jpg" in printed and "-256@wasm" in printed


def test_the_samples_of_decisions(tmp_path, monkeypatch):
    script, its_test = blocks("docs/decisions.md", "python")
    (tmp_path / "decide.py").write_text(script)
    monkeypatch.chdir(tmp_path)
    exec(its_test, {})
    config = tomllib.loads(blocks("docs/decisions.md", "toml")[0])["config"]
    assert Layers().add(config, "the manual").resolve().rules["visitor"].for_ms == 500


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
