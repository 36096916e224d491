"""Every tier of the built-in matrix passes, as `tierwise matrix` runs it."""

import json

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


@pytest.mark.parametrize("name", [n for n, tier in TIERS.items() if not tier.expect.steps_down])
def test_a_tiny_model_passes(tiny, shallow, tmp_path, name):
    """tests/browser/test_start.py has a real model's answers on each backend."""
    dist = shallow if TIERS[name].gpu == "webgpu" else tiny
    run_tier(dist.parent, name, tmp_path)


@pytest.mark.parametrize("name", [n for n, tier in TIERS.items() if tier.expect.steps_down])
def test_a_real_model_passes_where_a_lighter_plan_must_help(resnet, tmp_path, name):
    run_tier(resnet.parent, name, tmp_path, CHROMIUM_JS_FLAGS="")
