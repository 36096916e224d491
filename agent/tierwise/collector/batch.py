"""What a page or a box may send. Anything else is refused whole."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from tierwise.backends import BackendName, GpuName
from tierwise.formats.histogram import HIGHEST_BUCKET, LOWEST_BUCKET

MOST_BYTES = 65_536
# Devices keep a batch for a week.
OLDEST_S = 7 * 86_400
Label = Annotated[str, Meta(max_length=64, pattern=r"^[^\x00-\x1f\x7f]*\Z")]
Code = Annotated[str, Meta(pattern=r"^[a-z_]{1,32}\Z")]
Bucket = Annotated[int, Meta(ge=LOWEST_BUCKET, le=HIGHEST_BUCKET)]
Count = Annotated[int, Meta(ge=0, le=100_000)]
Counts = dict[Bucket, Annotated[int, Meta(ge=1, le=100_000)]]
StageName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{1,32}\Z")]
Step = Literal["total", "preprocess", "run", "decode", "decide"]
Unknown = Literal["unknown"]


class Device(Struct, frozen=True, forbid_unknown_fields=True):
    gpu: GpuName | Literal["none", "litert-webgpu"]
    cores: Annotated[int, Meta(ge=1, le=1024)] | Unknown
    memory_mb: Annotated[float, Meta(ge=0, le=1e7)] | Unknown
    cpu_score: Annotated[float, Meta(ge=0.01, le=100)]


class Plan(Struct, frozen=True, forbid_unknown_fields=True):
    """A model variant on a backend. Both are empty if no plan was serving."""

    variant: Label = ""
    # Releases that are still in use may have the two backends of LiteRT.js.
    backend: BackendName | Literal["", "litert", "litert-webgpu"] = ""
    threads: Annotated[int, Meta(ge=1, le=256)] = 1


class Frames(Struct, forbid_unknown_fields=True):
    """The frames of one plan on which every stage ran, so that no earlier result was reused."""

    plan: Plan
    budget_ms: Annotated[float, Meta(ge=1, le=1e9)]
    # The steps of a frame, not the stages of a pipeline. Released pages use this name.
    stages: dict[Step, Counts]
    late: Count = 0
    dropped: Count = 0

    def __post_init__(self) -> None:
        if self.late > sum(self.stages.get("total", {}).values()):
            raise ValueError("there are more late frames than frames")


class Stage(Struct, forbid_unknown_fields=True):
    """`times` has the frames on which it ran, and `runs` counts pictures or crops."""

    times: Counts
    runs: Annotated[int, Meta(ge=0, le=10**7)]
    carried: Count


class Pipeline(Struct, forbid_unknown_fields=True):
    """`carried` has the latencies of the frames in which some stage's result was carried."""

    plan: Plan
    carried: Counts
    carried_late: Count
    stages: Annotated[dict[StageName, Stage], Meta(max_length=8)]

    def __post_init__(self) -> None:
        parts = (self.carried_late, *(stage.carried for stage in self.stages.values()))
        if max(parts) > sum(self.carried.values()):
            raise ValueError("a count of carried frames is more than all of them")


class Incident(Struct, forbid_unknown_fields=True):
    plan: Plan
    kind: Literal["plan_change", "plan_failed", "gave_up", "error"]
    reason: Code
    count: Count = 1


class Summary(Struct, forbid_unknown_fields=True):
    """The whole visit so far, under the plan that served most of it."""

    plan: Plan
    p95_bucket: Bucket | None = None
    within_budget: bool = False
    gave_up: bool = False
    failed: bool = False


class Batch(Struct, forbid_unknown_fields=True):
    """One message of telemetry. It has no times of day, so a clock need not be set right."""

    format: Literal[1, 2]
    visit: Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
    sequence: Annotated[int, Meta(ge=0, le=10**9)]
    release: Annotated[str, Meta(pattern=r"^([0-9a-f]{64})?\Z")]
    tier: Label
    summary: Summary
    cohort: Label = ""
    browser: Label = "unknown"
    device_id: Label = ""
    device: Device | None = None
    startup_bucket: Bucket | None = None
    frames: Annotated[tuple[Frames, ...], Meta(max_length=32)] = ()
    incidents: Annotated[tuple[Incident, ...], Meta(max_length=64)] = ()
    lost_batches: Count = 0
    pipelines: Annotated[tuple[Pipeline, ...], Meta(max_length=32)] = ()
    # How long it waited on the device. This comes in the URL, where older collectors ignore it.
    age_s: Annotated[int, Meta(ge=0, le=OLDEST_S)] = 0

    def __post_init__(self) -> None:
        if self.pipelines and self.format < 2:
            raise ValueError("pipelines need format 2")


read_batch = msgspec.json.Decoder(Batch).decode
