import numpy as np
import pytest

from tests.support import models
from tierwise.build.graphs.precisions import to_fp16
from tierwise.build.judge.timing.stopwatch import STOPWATCHES, Job


@pytest.mark.slow
def test_wasm_runs_each_kind_of_input_and_says_what_it_cannot_load(tmp_path):
    half = models.save(to_fp16(models.plain_classifier()), tmp_path / "half.onnx")
    whole = models.save(models.colour_segmenter(), tmp_path / "bytes.onnx")
    (broken := tmp_path / "broken.onnx").write_text("no model")
    pixels = models.random(1, 3, 32, 32)
    jobs = [Job(broken, {"x": pixels}), Job(half, {"pixels": pixels})]
    jobs.append(Job(whole, {"frame": np.ones((1, 64, 64, 3), np.uint8)}))
    refusal, *times = STOPWATCHES["wasm"].gflops(jobs)
    assert "protobuf" in refusal
    assert [type(time) for time in times] == [float, float] and min(times) > 0
