import json
import shutil

import pytest

from tests.support import models
from tests.support.projects import in_a_thread, make_project, republish, tierwise
from tierwise.lab.checks.audit import Audit
from tierwise.published import current_id


def test_a_sound_release_passes_all_six(tiny):
    outcome = tierwise("audit", "--json", cwd=tiny.parent)
    assert [answer["passed"] for answer in json.loads(outcome.stdout)] == [True] * 6, outcome.stdout
    assert outcome.returncode == 0


def tag_sets_the_threshold(folder, tiny):
    (folder / "index.html").write_text(
        '<script src="dist/tierwise.js" data-threshold="0.5"></script>'
    )


def tag_names_the_release(folder, tiny):
    (folder / "index.html").write_text(
        '<script src="dist/tierwise.js" data-release="dist/release.json"></script>'
    )


def source_is_not_pinned(folder, tiny):
    (folder / "tierwise.toml").write_text('[model]\nsource = "hf://owner/model"')


def only_webgl(folder, tiny):
    shutil.rmtree(folder / "dist")
    republish(
        tiny, folder / "dist", lambda release: release.update(variants=release["variants"][-1:])
    )


def hook_depends_on_luck(folder, tiny):
    shutil.rmtree(folder / "dist")
    (folder / "luck.py").write_text(
        "import random, tierwise\nLUCK = random.random()\n@tierwise.decode\ndef f(): return LUCK"
    )
    make_project(folder, models.plain_classifier(), script="luck.py", backends=["compiled"])


def benched_on_another_runtime(folder, tiny):
    triple = {"model": current_id(tiny), "runtime": "ort-wasm 1.0.0, tierwise 0.1.0"}
    (folder / "envelope.json").write_text(json.dumps({"envelopes": [{"triple": triple}]}))


@pytest.mark.parametrize(
    ("check", "spoil", "reason"),
    [
        (Audit.threshold_changes, tag_sets_the_threshold, "tag set its own"),
        (Audit.models_are_pinned, source_is_not_pinned, "has no sha256"),
        (Audit.runs_on_two_devices, only_webgl, "No plan can serve"),
        (Audit.survives_a_kill, hook_depends_on_luck, "another answer"),
        (Audit.rolls_back_by_config, tag_names_the_release, "tag name its own"),
        (Audit.bench_matches_device, benched_on_another_runtime, "ort-wasm 1.0.0"),
    ],
)
def test_each_check_can_fail(tiny, tmp_path, check, spoil, reason):
    republish(tiny, tmp_path / "dist", lambda _: None)
    spoil(tmp_path, tiny)
    answer = in_a_thread(Audit(tmp_path).ask, check)
    assert not answer.passed
    assert reason in answer.detail
