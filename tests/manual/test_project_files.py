"""The manual's samples of tierwise.toml are valid, and its reference has every key."""

import re
import tomllib
from dataclasses import fields

import pytest

from tests.support.manual import ROOT, blocks
from tierwise.build.project import Project, StageEntry
from tierwise.formats.config import Layers
from tierwise.formats.model import OutputSpec
from tierwise.formats.model_input import InputSpec
from tierwise.formats.schema import Reader
from tierwise.formats.stages import CropSpec

GUIDES = [
    "compiled",
    "config",
    "decisions",
    "deploying",
    "inputs",
    "measures",
    "models",
    "pipelines",
    "project",
    "sizes",
    "text",
]


@pytest.mark.parametrize("page", GUIDES)
def test_the_samples_have_only_keys_and_values_that_exist(page):
    samples = [tomllib.loads(sample) for sample in blocks(f"docs/{page}.md", "toml")]
    assert samples
    for sample in samples:
        Reader(page).check(Project, sample)
        Layers().add(sample.get("config", {}), page)


def test_an_override_for_a_tier_yields_to_the_script_tag():
    config = tomllib.loads(blocks("docs/config.md", "toml")[1])["config"]
    layers = Layers().add(config, "the manual")
    assert layers.resolve("low").budget_ms == 400
    assert layers.add_attributes({"data-budget-ms": "100"}).resolve("low").budget_ms == 100


@pytest.mark.parametrize("table", [Project, StageEntry, InputSpec, OutputSpec, CropSpec])
def test_every_key_is_in_the_reference(table):
    text = (ROOT / "docs/project.md").read_text()
    listed = " ".join(re.findall(r"^(?:\| `[^|]*|## .*)", text, re.MULTILINE))
    assert {field.name for field in fields(table)} <= set(re.findall(r"\w+", listed))
