"""A frame's result."""

from typing import Any, NamedTuple

from tierwise.formats.schema import camel_case
from tierwise.vision.decide.decider import DecisionEvent


class PlanSummary(NamedTuple):
    variant: str
    backend: str
    threads: int
    tier: str
    over_budget: bool


class StepTimes(NamedTuple):
    queue_ms: float
    preprocess_ms: float
    run_ms: float
    decode_ms: float
    decide_ms: float


class FrameFacts(NamedTuple):
    width: int
    height: int
    timestamp: float


class Delivery(NamedTuple):
    """What only the one who hands a result over can know. A page's script adds these itself."""

    frame_id: int
    latency_ms: float
    dropped: int | None = None


class Result(NamedTuple):
    """`output` is of its task's result type, or else the JSON that a `decode` hook returned."""

    output: Any
    events: list[DecisionEvent]
    frame: FrameFacts
    times: StepTimes
    plan: PlanSummary

    def to_plain(self, delivery: Delivery | None = None) -> dict[str, Any]:
        """As a page gets it."""
        output, frame, latency = self.output, plain(self.frame), {}
        if delivery:
            dropped = {} if delivery.dropped is None else {"dropped": delivery.dropped}
            frame = {**frame, "id": delivery.frame_id, **dropped}
            latency = {"latencyMs": delivery.latency_ms}
        return {
            **(
                output.to_plain()
                if hasattr(output, "to_plain")
                else {"task": "custom", "data": output}
            ),
            "events": self.events,
            "timings": plain(self.times),
            "frame": frame,
            "plan": plain(self.plan),
            **latency,
        }


def plain(value: NamedTuple) -> dict[str, Any]:
    return dict(zip(map(camel_case, value._fields), value, strict=True))
