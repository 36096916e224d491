"""The pause after a GPU crash, beside a WASM start that no crash caused."""

import time
from statistics import median
from typing import Any

from ci.bench.rig import at_most, bench_page, chromium, paired_ratio

ROUNDS = 3
# The smallest variant, since a software GPU takes seconds even for that.
ON_GPU = {"variant": "fp32-160", "backends": ["webgpu"]}
SETTINGS = {"allow_software_gpu": True, "budget_ms": 600_000, "load_timeout_ms": 300_000}
PREPARE = """async () => {
  window.frame = await createImageBitmap(await (await fetch("/photos/cat.jpg")).blob());
  await agent.configure({ backends: ["wasm"] }); // caches its files, as a fallback's are
  await agent.configure({ backends: ["webgpu"] });
  const started = performance.now();
  await agent.configure({ backends: ["wasm"] });
  await agent.infer(frame);
  const plainStart = performance.now() - started;
  await agent.configure({ backends: ["webgpu"] });
  await agent.configure({ backends: ["webgpu", "wasm"] });
  window.states = [];
  agent.addEventListener("state", ({ detail }) => states.push(detail.state));
  window.pending = Promise.allSettled([1, 2, 3].map(() =>
    agent.infer(frame).then(({ plan }) => [plan.backend, Date.now()])));
  return plainStart;
}"""


def measure() -> dict[str, Any]:
    starts, pauses, lost = [], [], 0
    for _ in range(ROUNDS):
        with chromium(["--enable-unsafe-webgpu"]) as browser, bench_page(browser) as agent:
            agent.start(ON_GPU | SETTINGS)
            start_ms = agent.evaluate(PREPARE)
            devtools, crashed_at_ms = browser.new_browser_cdp_session(), 1000 * time.time()
            devtools.send("Browser.crashGpuProcess")
            outcomes, states = agent.evaluate("async () => [await pending, states]")
        answers = [outcome["value"] for outcome in outcomes if "value" in outcome]
        if states != ["recovering", "serving"] or answers[0][0] != "wasm":
            raise RuntimeError(f"the crash did not take effect: {states}, {answers}")
        lost += len(outcomes) - len(answers)
        starts.append(start_ms)
        pauses.append(answers[0][1] - crashed_at_ms)
    return {
        "requests lost in a GPU crash": at_most(0, lost),
        "pause after a GPU crash / WASM start, verification and one frame": at_most(
            1, paired_ratio(pauses, starts), pause_ms=median(pauses), start_ms=median(starts)
        ),
    }
