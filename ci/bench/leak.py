"""The renderer's memory over many frames and plan changes, with a tiny model."""

from typing import Any

from ci.bench.rig import EXPOSE_GC, NO_GPU, at_most, bench_page, chromium, renderer_mb
from ci.bench.tiny import tiny_classifier

FRAMES, CHANGES = 10_000, 50
# Each change swaps the model file, and so the runtime worker.
RUN = """async ([changes, framesEach]) => {
  const frame = await createImageBitmap(await (await fetch("/photos/cat.jpg")).blob());
  for (let change = 0; change < changes; change++) {
    await agent.configure({ variant: change % 2 ? "fp32-32" : "int8-32" });
    for (let i = 0; i < framesEach; i++) await agent.infer(frame);
  }
  frame.close();
}"""


def measure() -> dict[str, Any]:
    growth = {}
    with chromium([*NO_GPU, EXPOSE_GC]) as browser, bench_page(browser, tiny_classifier()) as agent:
        agent.start({"variant": "fp32-32", "threads": 1})
        agent.evaluate(RUN, [6, FRAMES // CHANGES])
        before = renderer_mb(browser, agent.page)
        for turn in ("first", "next"):
            agent.evaluate(RUN, [CHANGES, FRAMES // CHANGES])
            after = renderer_mb(browser, agent.page)
            name = f"memory growth over the {turn} {FRAMES} frames and {CHANGES} plan changes, %"
            growth[name] = at_most(10, 100 * (after / before - 1), before_mb=before, after_mb=after)
            before = after
    return growth
