"""Times models on one thread, in turns with a yardstick, so that the machine's speed cancels."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import numpy as np
import onnxruntime

from tierwise.build.judge.timing.jobs import Job, under_node
from tierwise.build.publish.browser_files import ONNXRUNTIME
from tierwise.build.toolchain.node import npm_version
from tierwise.native.runtime.cpu import session_options

# A layer from the middle of a ResNet, which is the work that the backends' rates describe.
CHANNELS, SIDE = 128, 28
YARDSTICK_GFLOPS = 2 * 9 * CHANNELS**2 * SIDE**2 / 1e9
# A model gets each of its turns only if it has taken less than this so far.
ALLOWANCES_MS = (4_000,) * 4 + (400,) * 11


# For each job, its time in yardsticks, or why it does not run.
Times = list[float | str]


@dataclass(frozen=True)
class Stopwatch:
    version: Callable[[], str]
    time: Callable[[Job, Sequence[Job], Path], Times]

    def gflops(self, jobs: Sequence[Job]) -> Times:
        """The plain convolution that takes as long as each job."""
        with TemporaryDirectory() as scratch:
            times = self.time(_yardstick(Path(scratch)), jobs, Path(scratch))
        return [time if isinstance(time, str) else time * YARDSTICK_GFLOPS for time in times]


def _yardstick(folder: Path) -> Job:
    from onnx import TensorProto, helper, numpy_helper, save  # it is slow to import

    random, shape = np.random.default_rng(0), (1, CHANNELS, SIDE, SIDE)
    kernel = random.standard_normal((CHANNELS, CHANNELS, 3, 3), np.float32)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in "xy")
    node = helper.make_node("Conv", ["x", "kernel"], ["y"], pads=[1] * 4)
    weights = [numpy_helper.from_array(kernel, "kernel")]
    graph = helper.make_graph([node], "yardstick", [x], [y], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    save(model, folder / "yardstick.onnx")
    return Job(folder / "yardstick.onnx", {"x": random.standard_normal(shape, np.float32)})


def _on_wasm(yardstick: Job, jobs: Sequence[Job], scratch: Path) -> Times:
    times = under_node("time.mjs", [yardstick, *jobs], scratch, allowances=ALLOWANCES_MS)
    return [times] * len(jobs) if isinstance(times, str) else list(times)


def _on_cpu(yardstick: Job, jobs: Sequence[Job], _: Path) -> Times:
    def timer(job: Job) -> Callable[[], float]:
        options = session_options()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(job.model, options, ["CPUExecutionProvider"])

        def run_ms() -> float:
            wall, busy = perf_counter(), process_time()
            session.run(None, job.feeds)
            wall, busy = perf_counter() - wall, process_time() - busy
            # Time spent waiting for a core does not count, where the clock is fine enough to tell.
            return 1000 * (wall if sys.platform == "win32" else min(wall, busy))

        run_ms()  # the first run allocates
        return run_ms

    def ratio(job: Job) -> float:
        run_ms, turns = timer(job), list[tuple[float, float]]()
        for allowance in ALLOWANCES_MS:
            if np.sum(turns) < allowance:
                turns.append((run_ms(), yardstick_ms()))
        own, other = np.min(turns, axis=0)
        return float(own / other)

    yardstick_ms = timer(yardstick)
    return [ratio(job) for job in jobs]


STOPWATCHES = {
    "wasm": Stopwatch(lambda: npm_version(ONNXRUNTIME), _on_wasm),
    "cpu": Stopwatch(lambda: str(onnxruntime.__version__), _on_cpu),
}
