"""The manual's samples, run as they are written."""

import json
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support import models
from tests.support.projects import CAT, tierwise
from tierwise.assets import PHOTOS
from tierwise.core.config import Layers
from tierwise.native.providers import PROVIDERS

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


PAGES = [
    (page, sample) for page in ("README.md", "docs/embedding.md") for sample in blocks(page, "html")
]


@pytest.mark.parametrize(("page", "sample"), PAGES, ids=[page for page, _ in PAGES])
def test_the_sample_pages_name_the_cat_from_another_origin(host, resnet, camera, page, sample):
    hosting = host(resnet, camera)
    hosting.origin.answers["/page"] = sample.replace(
        "http://127.0.0.1:8000", hosting.cdn.url
    ).encode()
    hosting.origin.answers["photo.jpg"] = CAT.read_bytes()
    body = hosting.open().page.locator("body")
    expect(body).to_contain_text(
        "on wasm" if "overlay" in sample else "cat", timeout=60_000, use_inner_text=True
    )


def test_the_provider_options_are_a_valid_config():
    config = Layers().add(json.loads(blocks("docs/native.md", "json")[0]), "the manual").resolve()
    assert set(config.backend_options) == set(PROVIDERS) - {"cpu"}
