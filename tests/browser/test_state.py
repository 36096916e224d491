"""A model with state, on each runtime."""

import json

import numpy as np
import pytest

from tests.support.hosting import NO_GPU, SOFTWARE_WEBGPU
from tests.support.projects import CAT, make_project, painted, release_of, run_on_host, tierwise
from tests.support.recurrent import averaging_matte, video_matte
from tierwise import TierwiseError
from tierwise.build.judge.timing.stopwatch import STOPWATCHES, Job
from tierwise.vision.stage import Stage

ON_A_GPU = {"allow_software_gpu": True, "budget_ms": 600_000}
FORGETFUL = """const post = MessagePort.prototype.postMessage;
MessagePort.prototype.postMessage = function (message, ...rest) {
  const forget = (value) => {
    if (value instanceof Float32Array) value.length === 8 * 16 * 16 && value.fill(0);
    else if (typeof value === "object" && !ArrayBuffer.isView(value)) Object.values(value ?? {}).forEach(forget);
  };
  forget(message);
  return post.call(this, message, ...rest);
};"""


@pytest.fixture(scope="module")
def matting(made_once):
    model_keys = {"sizes": [32], "webgl_sizes": [], "precisions": ["fp32"]}
    return (
        made_once("matting", lambda at: make_project(at, video_matte(), model=model_keys)) / "dist"
    )


@pytest.mark.parametrize(
    ("flags", "config", "plan"),
    [
        (NO_GPU, {}, "fp32-32@compiled"),
        (NO_GPU, {"backends": ["wasm"]}, "fp32-32@wasm"),
        (
            SOFTWARE_WEBGPU,
            {**ON_A_GPU, "backends": ["webgpu"], "graph_capture": True},
            "fp32-32@webgpu+capture",
        ),
    ],
)
def test_each_picture_starts_from_a_fresh_state(host, matting, flags, config, plan):
    require_fresh_answers(host(matting, flags).start(**config), matting, plan)


def test_webgl_takes_state(host, tmp_path):
    model_keys = {"sizes": [32], "webgl_sizes": [32], "precisions": ["fp32"]}
    dist = make_project(tmp_path, averaging_matte(), model=model_keys)
    agent = host(dist, ()).start(**ON_A_GPU, variant="webgl-32")
    require_fresh_answers(agent, dist, "webgl-32@webgl")


def require_fresh_answers(agent, dist, plan):
    grey = painted(dist.parent / f"{plan}.png", background="#969696")  # no resize can change it
    expected = run_on_host(dist, "fp32-32", grey).data.ravel().astype(int)
    assert [row["id"] for row in agent.explain()["candidates"] if row["serving"]] == [plan]
    for _ in range(2):
        result = agent.infer(grey)
        assert np.abs(np.array(result["mask"]["data"]) - expected).max() <= 1


def test_the_head_start_warms_up_with_state(host, matting):
    hosting = host(matting)
    hosting.start().infer(CAT)
    assert len(hosting.fetched("fp32")) == 2  # its weights and its module
    warm_up = release_of(matting).guesses[-1].head_start["warmUp"]
    assert warm_up["state"] == {"r1i": {"type": "float32", "dims": [1, 8, 16, 16]}}


def test_a_plan_that_is_right_only_on_the_first_frame_never_serves(host, matting):
    hosting = host(matting)
    hosting.patch_workers("runtime", FORGETFUL)
    with pytest.raises(TierwiseError, match="failed verification: on a video's second frame"):
        hosting.start(backends=["wasm"])


def test_a_box_answers(matting):
    done = tierwise("run", "--native", CAT, cwd=matting.parent)
    assert done.returncode == 0, done.stderr
    lines = map(json.loads, done.stdout.splitlines())
    [result] = (line for line in lines if line["type"] == "result")
    assert result["mask"]["width"] == 16


@pytest.mark.parametrize("backend", STOPWATCHES)
@pytest.mark.slow
def test_it_can_be_timed(matting, backend):
    release = release_of(matting)
    feeds = Stage(release.models["main"], 32, 32).prepare_picture(np.zeros((8, 8, 3), np.uint8))
    [gflops] = STOPWATCHES[backend].gflops([Job(matting / release.variants[0].file.uri, feeds)])
    assert gflops > 0
