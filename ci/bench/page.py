"""What the agent takes from the page: time on its thread, and its renderer's memory."""

from statistics import median
from typing import Any

from ci.bench.rig import EXPOSE_GC, VARIANT, at_most, bench_page, chromium, renderer_mb, with_camera

SETUP = {"variant": VARIANT, "threads": 1}
WATCH_MS = 10_000
ROUNDS = 3


def measure() -> dict[str, Any]:
    ours, bare = (median(_memory_mb(name) for _ in range(ROUNDS)) for name in ("tierwise", "bare"))
    memory = at_most(90, ours - bare, tierwise_mb=ours, bare_mb=bare)
    return {**_thread(), "renderer MB over bare onnxruntime-web": memory}


def _thread() -> dict[str, Any]:
    with chromium(with_camera()) as browser, bench_page(browser) as agent:
        devtools = agent.page.context.new_cdp_session(agent.page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy_ms_and_frames() -> tuple[float, int]:
            metrics = {
                m["name"]: m["value"] for m in devtools.send("Performance.getMetrics")["metrics"]
            }
            return 1000 * metrics["TaskDuration"], agent.page.evaluate("results")

        agent.evaluate(
            """async (options) => {
              Object.assign(window, { longTasks: 0, results: 0 });
              const count = (list) => (longTasks += list.getEntries().length);
              new PerformanceObserver(count).observe({ type: "longtask" });
              const agent = await Tierwise.start(options);
              agent.addEventListener("result", () => results++);
              await agent.watch();
            }""",
            SETUP,
        )
        agent.page.wait_for_timeout(WATCH_MS / 2)
        busy_before, frames_before = busy_ms_and_frames()
        agent.page.wait_for_timeout(WATCH_MS)
        busy, frames = busy_ms_and_frames()
        return {
            "page tasks over 50 ms": at_most(0, agent.page.evaluate("longTasks")),
            "page thread ms a frame": at_most(1, (busy - busy_before) / (frames - frames_before)),
        }


def _memory_mb(name: str) -> float:
    with chromium([*with_camera(), EXPOSE_GC]) as browser, bench_page(browser) as agent:
        agent.evaluate(
            """async ([name, setup]) => {
              const contenders = await import("/contenders.js");
              const frame = await contenders.catFrame();
              window.answer = await contenders[name](setup);
              for (let i = 0; i < 50; i++) await answer(frame);
            }""",
            [name, SETUP],
        )
        return renderer_mb(browser, agent.page, rounds=2)
