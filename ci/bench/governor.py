"""The camera loop through a fourfold slow-down, beside the same build pinned to its first plan."""

from statistics import median
from typing import Any

from ci.bench.rig import at_least, at_most, camera_page, p95
from tierwise.lab.devices.chromium import renderer_pids
from tierwise.lab.devices.throttle import Throttle

BUDGET_MS = 200
FACTOR = 4
ROUNDS = 5
CALM_S, SLOW_S, RETURN_S = 15, 30, 75


def measure() -> dict[str, Any]:
    """Reports medians, because the machine's own swings add to the intended slow-down."""
    runs = [_through_a_slow_down({}, RETURN_S) for _ in range(ROUNDS)]
    pinned = _through_a_slow_down({"variant": runs[0]["first"]}, 0)
    from_ms, until_ms = pinned["slow"]
    pinned_slow = [ms for at, ms in pinned["frames"] if from_ms <= at < until_ms]
    p95_ms, settled_s, returned_s = zip(*map(_figures, runs), strict=True)
    plans = [[run["first"], *run["plans"]] for run in runs]
    return {
        "pinned p95 while slowed, ms (must miss the budget)": at_least(BUDGET_MS, p95(pinned_slow)),
        "governed p95 from 5 s into the slow-down, ms": at_most(
            BUDGET_MS, median(p95_ms), runs=p95_ms
        ),
        "back within the budget after, s": at_most(5, median(settled_s), runs=settled_s),
        "back on the first plan after the slow-down's end, s": at_most(
            60, median(returned_s), runs=returned_s, plans=plans
        ),
    }


def _figures(governed: dict[str, Any]) -> tuple[float, float, float]:
    start_ms, end_ms = governed["slow"]
    slow_frames = [(at, ms) for at, ms in governed["frames"] if start_ms <= at < end_ms]
    settled_ms = next(
        (at - start_ms for i, (at, _) in enumerate(slow_frames) if _holds(slow_frames[i:])),
        end_ms - start_ms,
    )
    last_at, last_plan = [(0, governed["first"]), *governed["plans"]][-1]
    returned_ms = max(0, last_at - end_ms) if last_plan == governed["first"] else float("inf")
    p95_ms = p95([ms for at, ms in slow_frames if at >= start_ms + 5000])
    return p95_ms, settled_ms / 1000, returned_ms / 1000


def _holds(frames: list[tuple[float, float]]) -> bool:
    """The next ten frames are within the budget, and so is the p95 of all that follow."""
    latencies = [ms for _, ms in frames]
    return len(latencies) > 10 and max(*latencies[:10], p95(latencies)) <= BUDGET_MS


def _through_a_slow_down(config: dict[str, Any], after_s: float) -> dict[str, Any]:
    with (
        camera_page({"budget_ms": BUDGET_MS, "threads": 1, **config}) as (browser, agent),
        Throttle() as throttle,
    ):
        agent.page.wait_for_timeout(1000 * CALM_S)
        first, start_ms = agent.evaluate("() => [agent.plan.variant, performance.now()]")
        throttle.slow(renderer_pids(browser), FACTOR)
        agent.page.wait_for_timeout(1000 * SLOW_S)
        throttle.release()
        end_ms = agent.evaluate("() => performance.now()")
        agent.evaluate(
            """async ([first, seconds]) => {
              for (let i = 0; i < seconds && agent.plan.variant !== first; i++)
                await new Promise((resolve) => setTimeout(resolve, 1000));
            }""",
            [first, after_s],
        )
        return {"first": first, "slow": (start_ms, end_ms), **agent.evaluate("() => log")}
