"""What a page or a box may send. Anything else is refused whole."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from tierwise.backends import BackendName, GpuName
from tierwise.formats.histogram import HIGHEST_BUCKET, LOWEST_BUCKET

MOST_BYTES = 65_536
Label = Annotated[str, Meta(max_length=64, pattern=r"^[^\x00-\x1f\x7f]*\Z")]
Code = Annotated[str, Meta(pattern=r"^[a-z_]{1,32}\Z")]
Bucket = Annotated[int, Meta(ge=LOWEST_BUCKET, le=HIGHEST_BUCKET)]
Count = Annotated[int, Meta(ge=0, le=100_000)]
Counts = dict[Bucket, Annotated[int, Meta(ge=1, le=100_000)]]
Stage = Literal["total", "preprocess", "run", "decode", "decide"]
Unknown = Literal["unknown"]


class Device(Struct, frozen=True, forbid_unknown_fields=True):
    gpu: GpuName | Literal["none"]
    cores: Annotated[int, Meta(ge=1, le=1024)] | Unknown
    memory_mb: Annotated[float, Meta(ge=0, le=1e7)] | Unknown
    cpu_score: Annotated[float, Meta(ge=0.01, le=100)]


class Plan(Struct, frozen=True, forbid_unknown_fields=True):
    """All of it is empty where no plan was serving."""

    variant: Label = ""
    backend: BackendName | Literal[""] = ""
    threads: Annotated[int, Meta(ge=1, le=256)] = 1


class Frames(Struct, forbid_unknown_fields=True):
    plan: Plan
    budget_ms: Annotated[float, Meta(ge=1, le=1e9)]
    stages: dict[Stage, Counts]
    late: Count = 0
    dropped: Count = 0

    def __post_init__(self) -> None:
        if self.late > sum(self.stages.get("total", {}).values()):
            raise ValueError("there are more late frames than frames")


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
    """It has no times of day, so a wrong clock on a device can do no harm."""

    format: Literal[1]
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


read_batch = msgspec.json.Decoder(Batch).decode
