import json

import pytest

from tests.support import models
from tests.support.projects import CAT, make_project, release_of, tierwise
from tierwise import TierwiseError
from tierwise.lab.checks.matrix import _missing_variant
from tierwise.lab.devices.tiers import load_tiers

pytestmark = pytest.mark.slow
ONE_VARIANT = {"sizes": [32], "precisions": ["fp32"]}


@pytest.fixture(scope="module")
def compiled_only(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled-only")
    return make_project(folder, models.plain_classifier(), backends=["compiled"])


def test_only_the_named_backend_ships_and_the_folder_is_small(compiled_only):
    release = release_of(compiled_only)
    assert {(v.precision, v.backends) for v in release.variants} == {("fp32", ("compiled",))}
    assert all(runtime.is_compiled for runtime in release.runtimes)
    assert sum(path.stat().st_size for path in compiled_only.rglob("*.*")) < 29e6


def test_a_page_runs_it_and_says_when_the_config_wants_another_backend(compiled_only, host):
    agent = host(compiled_only).start()
    assert agent.infer(CAT)["plan"]["backend"] == "compiled"
    with pytest.raises(TierwiseError, match="the release ships no webgpu or wasm backend"):
        agent.configure({"backends": ["webgpu", "wasm"]})


def test_a_box_runs_it_on_its_own_runtime(compiled_only, tmp_path):
    run = tierwise("run", "--native", "--json", "--state", tmp_path, CAT, cwd=compiled_only.parent)
    lines = [json.loads(line) for line in run.stdout.splitlines()]
    assert [line["plan"]["backend"] for line in lines if "predictions" in line] == ["cpu"]


def test_the_matrix_skips_the_tiers_of_other_backends(compiled_only):
    tiers, release = load_tiers().pick(None), release_of(compiled_only)
    skipped = [name for name, tier in tiers.items() if _missing_variant(tier, release)]
    assert skipped == ["webgpu", "webgl", "wasm", "gpu-loss"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"backends": ["compiled"]}, "compiled cannot run .* has no Softsign"),
        ({"backends": ["wasm", "compiled"]}, "compiled cannot run .* has no Softsign"),
        (
            {"backends": ["webgl"], "model": {"webgl_sizes": []}},
            "webgl cannot run .* `webgl_sizes`",
        ),
        ({"backends": ["webgl"], "model": {"webgl_sizes": [32]}}, "WebGL lacks Softsign"),
        ({"backends": []}, "backends is empty"),
        ({"backends": ["cuda"]}, "a box brings its own cuda"),
        ({"backends": ["webnn"]}, "ships only webnn. Allow it"),
        ({"backends": ["wasm"], "config": {"backends": ["webgpu", "wasm"]}}, "backend webgpu"),
        ({"backends": ["wasm"], "config": {"variant": "fp16-32"}}, 'variant "fp16-32"'),
        (
            {"backends": ["wasm"], "config": {"tier_overrides": {"low": {"backends": ["webgl"]}}}},
            "backend webgl, which the project does not ship",
        ),
    ],
)
def test_what_could_not_run_is_refused_with_its_cause(tmp_path, keys, cause):
    source, keys = models.plain_classifier(tail="Softsign"), {"model": ONE_VARIANT, **keys}
    with pytest.raises(TierwiseError, match=cause):
        make_project(tmp_path, source, "classify", **keys)
    assert not (tmp_path / "dist").exists()
