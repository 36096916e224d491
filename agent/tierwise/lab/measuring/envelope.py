"""The latency and accuracy of each (model, runtime, device) triple, and what changed them."""

import base64
import platform
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from tierwise.errors import TierwiseError
from tierwise.formats.baseline import Duration
from tierwise.formats.config import Config
from tierwise.formats.release import Release, Variant
from tierwise.formats.renames import current_names
from tierwise.formats.schema import camel_case, merge, respell
from tierwise.lab.devices.device import Device, emulated
from tierwise.lab.devices.tiers import Emulation
from tierwise.lab.stage_figures import Served, StageFigures, stage_figures
from tierwise.published import load_release, release_uri

FRAMES = 40
CONFIDENCE = 0.99
RESAMPLES = 2_000
# Settings that keep the budget, remembered timings and background downloads from affecting a
# measurement.
UNGOVERNED = {
    "budget_ms": 1e9,
    "remember_days": 0,
    "optional_download_mb": 0,
    "min_quality": 0,
    "collector": None,
    "models_url": None,
}


@dataclass(frozen=True)
class Triple:
    model: str
    runtime: str
    device: str


@dataclass(frozen=True)
class Envelope:
    plan: str
    triple: Triple
    quality: float
    p50_ms: float
    p95_ms: float
    latencies_ms: tuple[Duration, ...]
    is_quality_known: bool = True
    stages: tuple[StageFigures, ...] = ()


@dataclass(frozen=True)
class EnvelopeFile:
    release: str
    tier: str
    envelopes: tuple[Envelope, ...]
    format: Literal[1] = 1
    # The path given with --picture, if any.
    picture: str | None = None


@dataclass(frozen=True)
class Verdict:
    plan: str
    outcome: Literal["same", "faster", "slower", "less accurate", "gone"]
    ratio: float | None = None
    interval: tuple[float, float] | None = None
    quality_change: float | None = None
    changed: tuple[str, ...] = ()
    # The new median time divided by the old, for each stage that ran in both releases.
    stage_ratios: dict[str, float] = field(default_factory=dict)

    @property
    def is_regression(self) -> bool:
        return self.outcome not in ("same", "faster")

    @property
    def attribution(self) -> str:
        if self.outcome == "gone":
            return "the new release cannot run this plan"
        if self.outcome == "same":
            return f"{' and '.join(self.changed) or 'nothing'} changed"
        if len(self.changed) == 1:
            return f"due to the {self.changed[0]}"
        if self.changed:
            return f"cannot attribute: {' and '.join(self.changed)} changed"
        return "nothing pinned changed: look at the config, the script and the machine's load"


Version = tuple[Path, str]


def measure(
    versions: Sequence[Version],
    tier_name: str,
    tier: Emulation,
    variants: Collection[str],
    say: Callable[[str], None],
    picture: Image.Image | None = None,
) -> list[EnvelopeFile]:
    """Several releases share one page and take turns frame by frame, so noise hits all alike."""
    mounts = {f"/{index}/dist/": dist for index, (dist, _) in enumerate(versions)}
    releases = [load_release(*version) for version in versions]
    found: list[list[Envelope]] = [[] for _ in versions]
    with emulated(versions[-1][0], tier, mounts=mounts) as device:
        device.slow(tier.cpu_slowdown)
        options = respell(Config, merge(tier.config, UNGOVERNED), camel_case)
        urls = [f"/{index}/dist/{release_uri(id)}" for index, (_, id) in enumerate(versions)]
        if picture:
            device.lab("usePicture", _data_url(picture))
        plans = device.lab("startRivals", [{**options, "release": url} for url in urls])
        for plan in (plan for plan in plans if not variants or plan["variant"] in variants):
            say(f"Measuring {plan['id']}")
            for index, run in enumerate(device.lab("race", plan, FRAMES)):
                if run:
                    triple = _triple(releases[index], run, f"{tier_name}, {_machine(device)}")
                    variant = releases[index].variant(run["variant"])
                    found[index].append(envelope_of(plan["id"], triple, variant, run["results"]))
    if not any(found):
        problem = f"No such plan can run on the device {tier_name}. `tierwise probe` lists them."
        raise TierwiseError("no_plan", problem)
    return [EnvelopeFile(id, tier_name, tuple(found[i])) for i, (_, id) in enumerate(versions)]


def verdicts_on(
    old: EnvelopeFile, new: EnvelopeFile, tolerance: float, is_paired: bool
) -> Iterator[Verdict]:
    """A difference counts only if its whole confidence interval lies past the tolerance."""
    by_plan = {envelope.plan: envelope for envelope in new.envelopes}
    for before in old.envelopes:
        after = next(
            (by_plan[name] for name in current_names(before.plan) if name in by_plan), None
        )
        if after is None:
            yield Verdict(before.plan, "gone")
            continue
        ratio, low, high = _ratio(before.latencies_ms, after.latencies_ms, is_paired)
        changed = tuple(k for k, v in vars(before.triple).items() if v != getattr(after.triple, k))
        are_known = before.is_quality_known and after.is_quality_known
        quality_change = round(after.quality - before.quality, 3) if are_known else None
        findings: dict[Any, bool] = {
            "slower": low > 1 + tolerance,
            "less accurate": (quality_change or 0) < -tolerance / 5,
            "faster": high < 1 / (1 + tolerance),
            "same": True,
        }
        old_ms = {stage.name: stage.p50_ms for stage in before.stages}
        stages = {
            stage.name: round(stage.p50_ms / was_ms, 2)
            for stage in after.stages
            if stage.p50_ms and (was_ms := old_ms.get(stage.name))
        }
        outcome = next(name for name, holds in findings.items() if holds)
        yield Verdict(before.plan, outcome, ratio, (low, high), quality_change, changed, stages)


def _ratio(
    old: Sequence[float], new: Sequence[float], is_paired: bool
) -> tuple[float, float, float]:
    """The ratio of new to old, and its bootstrap interval."""
    random = np.random.default_rng(0)

    def medians(values: Any) -> Any:
        return np.median(random.choice(values, (RESAMPLES, len(values))), axis=1)

    ratios = medians(np.divide(new, old)) if is_paired else medians(new) / medians(old)
    tail = (1 - CONFIDENCE) / 2
    middle, low, high = np.quantile(ratios, (0.5, tail, 1 - tail)).round(3).tolist()
    return middle, low, high


def envelope_of(plan: str, triple: Triple, variant: Variant, results: Sequence[Served]) -> Envelope:
    """Summarises results from `infer()`. It never reuses an earlier result, so all of them
    count."""
    latencies = [max(round(result["latencyMs"], 2), 0.01) for result in results]
    p50, p95 = np.percentile(latencies, (50, 95)).round(1).tolist()
    return Envelope(
        plan,
        triple,
        variant.quality,
        p50,
        p95,
        tuple(latencies),
        variant.is_quality_known,
        stage_figures(results),
    )


def _data_url(picture: Image.Image) -> str:
    picture.save(png := BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"


def _triple(release: Release, run: dict[str, Any], device: str) -> Triple:
    runtime = next(runtime for runtime in release.runtimes if runtime.name == run["runtime"])
    agent = f"tierwise {release.agent.version}"
    return Triple(release.variant(run["variant"]).pin, f"{runtime.pin}, {agent}", device)


def _machine(device: Device) -> str:
    cores = device.page.evaluate("navigator.hardwareConcurrency")
    return f"Chromium {device.browser.version}, {processor_name()}, {cores} cores"


def processor_name() -> str:
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.is_file() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
