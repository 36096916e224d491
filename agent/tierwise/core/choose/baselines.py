"""What a baseline says about this device's plans."""

from tierwise.core.choose.plan import Plan
from tierwise.core.choose.ranking import USUAL_OVERHEAD_MS, USUAL_TAIL, Timing
from tierwise.formats.baseline import Baseline, DeviceClass
from tierwise.formats.descriptor import Descriptor


def baseline_timings(
    baseline: Baseline, device: Descriptor, plans: list[Plan]
) -> tuple[dict[str, Timing], str]:
    """What applies to this device and these plans, and a sentence that says so."""
    own = DeviceClass.of(device)
    # Telemetry names a plan without its options, which follow a plus sign.
    named = {p.id.partition("+")[0]: p for p in plans} | {p.id: p for p in plans}
    pins = {name: (p.variant.pin, p.runtime.pin) for name, p in named.items()}
    near = [e for e in baseline.entries if e.plan in pins and own.distance(e.device) < 1.5]
    valid = [entry for entry in near if (entry.model, entry.runtime) == pins[entry.plan]]
    if not near:
        return {}, f"it has nothing for this release on this class of device ({own})"
    if not valid:
        return {}, "it was ignored: it was made for other model files or another runtime"
    timings = {}
    for entry in sorted(valid, key=lambda entry: -own.distance(entry.device)):
        run_ms = entry.sustained_p95_ms / USUAL_TAIL
        run_ms = max(run_ms - USUAL_OVERHEAD_MS, run_ms / 2)
        timings[named[entry.plan].id] = Timing(run_ms, "baseline")
    notice = f"its sustained timings of {len(timings)} plans were used, for the class {own}"
    if stale := len(near) - len(valid):
        notice += f"; {stale} made for other model files or another runtime were ignored"
    return timings, notice
