"""Every tier of the built-in matrix passes, as `tierwise matrix` runs it."""

import json
from pathlib import Path

import pytest

from tests.support.projects import tierwise
from tierwise.lab.devices.tiers import BUILT_IN, load_tiers

pytestmark = pytest.mark.slow
TIERS = load_tiers(BUILT_IN).pick(None)


def run_tier(project, name, out, **environment):
    outcome = tierwise("matrix", "--tier", name, "--json", "--out", out, cwd=project, **environment)
    assert outcome.stdout, outcome.stderr
    [result] = json.loads(outcome.stdout)["tiers"]
    if result["status"] == "skipped":
        pytest.skip(f"{name}: {result['problems'][0]}")
    assert (result["status"], result["problems"], outcome.returncode) == ("passed", [], 0)


@pytest.mark.parametrize("name", [name for name, tier in TIERS.items() if tier.gpu == "none"])
def test_the_demo_passes_without_a_gpu(request, tmp_path, name):
    demo = request.config.getoption("demo") or request.getfixturevalue("resnet").parent
    run_tier(Path(demo), name, tmp_path, CHROMIUM_JS_FLAGS="")


@pytest.mark.parametrize("name", [name for name, tier in TIERS.items() if tier.gpu != "none"])
def test_a_tiny_model_passes_on_a_software_gpu(tiny, tmp_path, name):
    """ResNet-18 takes seconds a frame there. tests/browser/test_start.py has its answers."""
    run_tier(tiny.parent, name, tmp_path)
