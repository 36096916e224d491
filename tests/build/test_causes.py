"""A machine that runs out of memory stops the build, wherever that happens."""

import errno
import sys
from itertools import count

import numpy as np
import onnxruntime
import pytest

from tests.support import models
from tests.support.projects import judged, make_project, painted
from tierwise import TierwiseError
from tierwise.build.causes import MachineError, model_fault
from tierwise.build.graphs import precisions
from tierwise.build.judge.timing import jobs
from tierwise.build.toolchain import node as toolchain
from tierwise.native.runtime.cpu import CpuModel


@pytest.fixture(scope="module")
def refusal():
    """What onnxruntime raises for a tensor that no machine can hold."""
    nodes = [models.node("Expand", "x sides", "y")]
    whole = (models.TensorProto.INT64, [1])
    model = models.make_model(nodes, {"x": [1], "sides": whole}, {"y": ["n"]})
    with pytest.raises(Exception, match="Expand") as raised:
        CpuModel(model.SerializeToString())({"x": np.ones(1, "f"), "sides": np.array([2**56])})
    return raised.value


def test_no_session_that_cannot_be_made_is_blamed_on_the_model(tmp_path, monkeypatch, refusal):
    """Each of a build's sessions fails in turn, until there is a build in which none does."""
    for name in ("red", "blue"):
        painted(tmp_path / f"samples/{name}.png", background=name, size=(8, 8))
    model_keys = {"sizes": [32, 24], "precisions": ["fp32", "fp16", "int8"], "check_output": False}
    start = onnxruntime.InferenceSession.__init__
    for failing in count():
        made = count()

        def start_unless_failing(*arguments, made=made, failing=failing, **keys):
            if next(made) == failing:
                raise refusal
            start(*arguments, **keys)

        monkeypatch.setattr(onnxruntime.InferenceSession, "__init__", start_unless_failing)
        try:
            judged(
                tmp_path, models.plain_classifier(), model_keys, samples="samples", min_agreement=0
            )
        except MachineError:
            continue
        assert next(made) <= failing, f"the failure of session {failing} was swallowed"
        break
    assert failing > 10


def test_the_build_names_the_cause_and_publishes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(precisions, "to_int8", lambda *_: np.empty(2**56, np.uint8))
    model_keys = {"precisions": ["fp32", "int8"]}
    with pytest.raises(TierwiseError, match=r"ran out of memory.*Free some memory"):
        make_project(tmp_path, models.plain_classifier(), model=model_keys)
    assert not (tmp_path / "dist/release.json").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL")
def test_a_tool_that_the_system_ends_is_the_machines_fault_and_a_crash_is_not(
    tmp_path, monkeypatch
):
    def running(code):
        monkeypatch.setattr(jobs, "node_tool", lambda *_: toolchain.run("node", "-e", code))
        return jobs.under_node("", [], tmp_path)

    assert running("console.error('no such operator'); process.exit(1)") == "no such operator"
    with pytest.raises(MachineError, match="the system ended"):
        running("process.kill(process.pid, 'SIGKILL')")


def test_a_fault_is_told_without_onnxruntimes_cpp():
    shape = {"shape": np.array([7])}
    nodes = [models.node("Reshape", "x shape", "y")]
    model = models.make_model(nodes, {"x": ["n"]}, {"y": [7]}, shape)
    with pytest.raises(Exception, match=r"ONNXRuntimeError.*\.h:") as raised:
        CpuModel(model.SerializeToString())({"x": np.ones(3, "f")})
    assert model_fault(raised.value).startswith("its Reshape node failed: The input tensor cannot")


def test_a_cause_is_found_behind_another_error():
    error = ValueError("The hook\nfailed.")
    assert model_fault(error) == "The hook failed."
    error.__cause__ = OSError(errno.EMFILE, "Too many open files")
    with pytest.raises(MachineError, match="Too many open files"):
        model_fault(error)
