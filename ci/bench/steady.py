"""Plan changes at a steady load."""

from typing import Any

from ci.bench.rig import at_most, camera_page

MINUTES = 5


def measure() -> dict[str, Any]:
    with camera_page({}) as (_, agent):
        agent.page.wait_for_timeout(60_000 * MINUTES)
        plans = agent.evaluate("() => log.plans")
    return {f"plan changes in {MINUTES} steady minutes": at_most(2, len(plans), plans=plans)}
