"""The user's own Python, in Pyodide."""

import os

import numpy as np
import pytest

from tests.support import models
from tests.support.projects import CAT, make_project, release_of, run_on_host
from tierwise import TierwiseError

SCRIPT = """
import decimal, sqlite3
import numpy as np, numpy.fft, numpy.random, numpy.ma, numpy.polynomial, numpy.testing
import tierwise
from pydantic_core import SchemaValidator

@tierwise.preprocess
def halve(pixels):
    return pixels.transpose(2, 0, 1) / 512

@tierwise.decode
def best(outputs):
    return {"best": outputs["scores"].argmax()}

@tierwise.on_result
def misbehave(settings):
    while settings.get("mode") == "hang":
        pass
    if settings.get("mode") == "raise":
        raise KeyError("my mistake")

@tierwise.on_result
def report(frame, state, emit):
    state["frames"] = state.get("frames", 0) + 1
    parsed = SchemaValidator({"type": "int"}).validate_python("42")
    emit("seen", shape=np.asarray(frame).shape, parsed=parsed, frames=state["frames"])
"""


def scripted(folder, script, packages):
    (folder / "decide.py").write_text(script)
    model_keys = {"precisions": ["fp32"], "webgl_sizes": []}
    return make_project(
        folder, models.plain_classifier(), script="decide.py", packages=packages, model=model_keys
    )


def test_hooks_run_with_a_compiled_package_and_their_faults_do_not_end_the_agent(host, tmp_path):
    dist = scripted(tmp_path, SCRIPT, ["pydantic-core"])
    assert {p.filename.split("-")[0] for p in release_of(dist).packages} == {
        "pydantic_core",
        "typing_extensions",
    }
    agent = host(dist).start()
    result = agent.infer(CAT)
    assert result["data"]["best"] in range(10)
    assert result["events"][0]["data"] == {"shape": [300, 451, 3], "parsed": 42, "frames": 1}

    for frames, mode in enumerate(("raise", "hang"), 2):
        agent.evaluate("(mode) => agent.configure({ settings: { mode } })", mode)
        assert agent.infer(CAT)["events"][0]["data"]["frames"] == frames
    raised, hung = agent.evaluate("() => seen.error")
    assert (raised["code"], hung["code"]) == ("hook_error", "hook_timeout")
    assert 'File "decide.py", line 20, in misbehave' in raised["message"]
    assert 'raise KeyError("my mistake")' in raised["message"]

    agent.configure({"settings": {"mode": "raise"}, "hook_timeout_ms": 9000})
    agent.infer(CAT)
    assert agent.evaluate("() => seen.error.at(-1).code") == "hook_error", "it got no new try"


def test_a_script_that_cannot_load_fails_the_start_with_its_traceback(host, tmp_path):
    with pytest.raises(TierwiseError, match=r"(?s)decide\.py.*No module named 'scipy'"):
        host(scripted(tmp_path, "import scipy", [])).start()


@pytest.mark.may_skip
@pytest.mark.skipif(
    "TIERWISE_PILLOW_WHEEL" not in os.environ, reason="TIERWISE_PILLOW_WHEEL names no wheel"
)
def test_with_pillow_in_the_browser_preprocessing_is_the_hosts(host, tmp_path):
    script = "import tierwise\n@tierwise.on_result\ndef f(frame, emit): emit('e', size=frame.to_pil().size)"
    dist = scripted(tmp_path, script, [os.environ["TIERWISE_PILLOW_WHEEL"]])
    result = host(dist).start(top_k=10).infer(CAT)
    assert result["events"][0]["data"]["size"] == [451, 300]
    expected = np.sort(run_on_host(dist, "fp32-32", CAT).scores)[::-1]
    np.testing.assert_allclose([p["score"] for p in result["predictions"]], expected, atol=1e-4)
