"""Whether `envelope` tells a model that is 30% slower from an unchanged one, run after run."""

from typing import Any

from ci.bench.rig import at_least, spread
from ci.bench.tiny import tiny_classifier
from tierwise.lab.devices.tiers import find_tier
from tierwise.lab.measuring import envelope
from tierwise.published import current_id

RUNS, SIDE, TIER = 10, 96, "wasm-single"
# The first layer is cheap. After it come 20 or 26 equal layers, a difference of 30%.
LAYERS, SLOWER_LAYERS = 21, 27


def measure() -> dict[str, Any]:
    first, slower = (tiny_classifier(f"deep-{n}", SIDE, n) for n in (LAYERS, SLOWER_LAYERS))
    versions = [(dist, current_id(dist)) for dist in (first, first, slower)]
    unchanged: list[envelope.Verdict] = []
    slowed: list[envelope.Verdict] = []
    for _ in range(RUNS):
        old, same, new = envelope.measure(versions, TIER, find_tier(TIER), [f"fp32-{SIDE}"], print)
        unchanged += envelope.verdicts_on(old, same, 0.1, is_paired=True)
        slowed += envelope.verdicts_on(old, new, 0.1, is_paired=True)
    blamed = [v.outcome == "slower" and v.changed == ("model",) for v in slowed]
    return {
        f"plans that are flagged and blamed on the slower model, in {RUNS} runs": at_least(
            len(slowed), sum(blamed), ratio=spread([verdict.ratio or 0 for verdict in slowed])
        ),
        f"plans of the unchanged model that pass, in {RUNS} runs": at_least(
            len(unchanged), sum(not verdict.is_regression for verdict in unchanged)
        ),
    }
