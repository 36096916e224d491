"""Runs a release on one emulated device, and compares what happened with what was expected."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from threading import Event, Thread
from typing import Any, Literal

import numpy as np
import psutil

from tierwise.assets import PHOTOS
from tierwise.backends import COMPILED
from tierwise.backends.backend import UNKNOWN
from tierwise.errors import TierwiseError
from tierwise.formats.config import Layer
from tierwise.formats.descriptor import THERMAL_ORDER
from tierwise.formats.release import Release
from tierwise.formats.renames import current_backend
from tierwise.formats.schema import merge
from tierwise.lab.checks.busiest_photo import busiest_photo
from tierwise.lab.checks.correctness import LEAST_AGREEMENT, check_answers
from tierwise.lab.devices.chromium import renderer_pids
from tierwise.lab.devices.device import Device, cannot_emulate, emulated
from tierwise.lab.devices.tiers import Emulation
from tierwise.lab.stage_figures import StageFigures, stage_figures
from tierwise.published import load_release, named_release


@dataclass
class TierResult:
    name: str
    about: str
    status: Literal["passed", "failed", "skipped"] = "passed"
    problems: list[str] = field(default_factory=list)
    descriptor: dict[str, Any] | None = None
    plan: dict[str, Any] | None = None
    plan_changes: list[dict[str, Any]] = field(default_factory=list)
    agreement: float | None = None
    software_gpu: bool = False
    slowdown: float | None = None
    slowdown_at_start: float = 1
    cpu_score: float | None = None
    # The budget at the end of the run. `budgets_ms` has the budget for each of `latencies_ms`.
    budget_ms: float | None = None
    p50_ms: float | None = None
    p95_ms: float | None = None
    p99_ms: float | None = None
    latencies_ms: list[float] = field(default_factory=list)
    budgets_ms: list[float] = field(default_factory=list)
    # The tier's own limit on latency. Missing the budget does not by itself fail a tier.
    max_p95_ms: float | None = None
    must_step_down: bool = False
    # Frames that reused an earlier result. They are left out of the latencies above.
    carried_frames: int = 0
    carried_p95_ms: float | None = None
    stages: dict[str, StageFigures] = field(default_factory=dict)
    # The stages that the camera's picture gave nothing to work on.
    idle_stages: list[str] = field(default_factory=list)
    first_result_ms: float | None = None
    bytes: int | None = None
    peak_memory_mb: float | None = None
    seconds: float = 0
    started_at: str = field(default_factory=lambda: f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}")

    @property
    def late_frames(self) -> int:
        return sum(ms > own for ms, own in zip(self.latencies_ms, self.budgets_ms, strict=True))


class _UnavailableError(Exception):
    """This system or this release has nothing for the tier to run on."""


def run_tier(dist: Path, name: str, tier: Emulation, config: Layer) -> TierResult:
    result, started = TierResult(name, tier.about), time.monotonic()
    named = merge(tier.config, config).get("release")
    release_id = named_release(dist, named)
    release, config = (
        load_release(dist, release_id),
        config | ({"release": release_id} if named else {}),
    )
    result.max_p95_ms, result.must_step_down = tier.expect.max_p95_ms, tier.expect.steps_down
    try:
        if obstacle := cannot_emulate(tier) or _missing_variant(tier, release):
            raise _UnavailableError(obstacle)
        tier = replace(tier, picture=tier.picture or str(busiest_photo(dist, release)))
        with emulated(dist, tier) as device, _peak_memory(device, result):
            _exercise(device, dist, release_id, config, result)
    except _UnavailableError as reason:
        result.status, result.problems = "skipped", [str(reason)]
    except TierwiseError as error:
        result.problems.append(str(error))
    if result.problems and result.status == "passed":
        result.status = "failed"
    result.seconds = round(time.monotonic() - started, 1)
    return result


def _missing_variant(tier: Emulation, release: Release) -> str | None:
    shipped = {backend for variant in release.variants for backend in variant.backends}
    # A tier that expects `wasm` takes `compiled` too, and fails if a CPU has nothing to run.
    takes_compiled = COMPILED in tier.config.get("backends", [COMPILED])
    if takes_compiled or COMPILED not in shipped:
        shipped.add("wasm")
    expected = filter(None, (tier.expect.backend, tier.expect.final_backend))
    missing = next((backend for backend in expected if backend not in shipped), None)
    return missing and f"the release has no variant for {missing}"


def _exercise(
    device: Device, dist: Path, release_id: str, config: Layer, result: TierResult
) -> None:
    tier, agent, release = device.tier, device.agent, load_release(dist, release_id)
    if tier.gpu in ("webgpu", "webgl") and not device.lab("hasGpu", tier.gpu):
        raise _UnavailableError(f"this Chromium offers no {tier.gpu}")
    if tier.offline:
        device.start(config).infer(PHOTOS / "cat.jpg")
        device.go_offline()
        device.page.reload()
        device.link.bytes_sent = 0
        if config.get("release"):  # then the agent asks for nothing that would show the cut
            device.page.evaluate("fetch('/dist/release.json').then(() => {}, () => {})")
    full_speed = device.lab("workerSpeed") if tier.slows_down else None
    device.slow(tier.cpu_slowdown)
    device.lab("markStart")
    device.start(config)
    first = device.lab("beginWatch")
    result.first_result_ms, result.bytes = round(first["afterMs"]), device.link.bytes_sent
    result.descriptor, result.plan = first["descriptor"], first["plan"]
    if "cpu_score" not in merge(tier.config, config).get("descriptor", {}):  # measured, then
        result.cpu_score, result.slowdown_at_start = (
            first["descriptor"]["cpuScore"],
            tier.cpu_slowdown,
        )
    if tier.budget_factor:
        device.lab("setBudget", tier.budget_factor)
    started = time.monotonic()
    device.play_script()
    log = device.lab("endWatch", 1000 * (tier.seconds - (time.monotonic() - started)))
    if full_speed:
        slowed = device.lab("workerSpeed")
        device.slow(1)
        # Full speed is measured again, because the browser's start-up may have slowed the first
        # measurement.
        result.slowdown = round(max(full_speed, device.lab("workerSpeed")) / slowed, 1)
    if (running := agent.explain()["release"]) != release_id:
        problem = f"release {running[:12]} ran in place of {release_id[:12]}"
        raise TierwiseError("bad_release", f"{problem}. Name one with --set release=ID.")
    _summarise(log, result)
    result.idle_stages = [name for name in release.stages if name not in result.stages]
    result.problems += _unmet_emulation(device, log, result)
    result.problems += _unmet_expectations(tier, release, log, result)
    correctness = check_answers(agent, dist, release)
    result.agreement = correctness.agreement
    if not correctness.is_right:
        result.problems.append(
            f"answers agree {result.agreement} with the host's, and {LEAST_AGREEMENT} is the least"
        )


def _summarise(log: dict[str, Any], result: TierResult) -> None:
    result.latencies_ms = [round(ms, 1) for ms in log["latencies"]]
    result.budgets_ms = [round(ms, 1) for ms in log["budgets"]]
    percentiles = np.percentile(log["latencies"], (50, 95, 99)).round(1).tolist()
    result.p50_ms, result.p95_ms, result.p99_ms = percentiles
    carried = [served["latencyMs"] for served in log["results"] if served["carried"]]
    result.stages = {stage.name: stage for stage in stage_figures(log["results"])}
    result.carried_frames = len(carried)
    result.carried_p95_ms = round(float(np.percentile(carried, 95)), 1) if carried else None
    result.plan_changes, result.budget_ms = log["changes"], log["budgetMs"]
    found, plans = result.descriptor or {}, [result.plan or {}, *log["changes"]]
    result.software_gpu = any(found["backends"][p["backend"]]["software"] is True for p in plans)


def _unmet_emulation(device: Device, log: dict[str, Any], result: TierResult) -> Iterator[str]:
    tier, found = device.tier, result.descriptor or {}
    steps = sorted(tier.script, key=lambda step: step.at_s)
    slowdown = [tier.cpu_slowdown, *(step.cpu_slowdown for step in steps if step.cpu_slowdown)][-1]
    faults = {step.fault for step in steps} - {None, "cut_network"}
    has_gpu = any(found["backends"][name]["available"] for name in ("webgpu", "webgl"))
    least_slowdown = math.sqrt(slowdown)  # halfway, as a ratio: machines are noisy
    took_effect = {
        f"a slow-down of {slowdown:g}": slowdown == 1 or (result.slowdown or 0) >= least_slowdown,
        "isolation": ("threads" in found["backends"]["wasm"]["features"]) == tier.isolated,
        "no GPU": tier.gpu != "none" or not has_gpu,
        "the memory size": tier.memory_mb in (None, found["memoryMb"]),
        "hiding the device": not tier.reveals_nothing
        or found["cores"] == found["memoryMb"] == UNKNOWN,
        "going offline": not tier.offline or device.link.refused > 0,
        "the fault": not faults or "recovering" in log["states"],
    }
    yield from (f"{what} did not take effect" for what, did in took_effect.items() if not did)


def _unmet_expectations(
    tier: Emulation, release: Release, log: dict[str, Any], result: TierResult
) -> Iterator[str]:
    expect, first, last = tier.expect, result.plan or {}, log["plan"]
    for key, wanted, got in (
        ("backend", expect.backend, first["backend"]),
        ("threads", expect.threads, first["threads"]),
        ("tier", expect.tier, first["tier"]),
        ("final_backend", expect.final_backend, last["backend"]),
    ):
        # `compiled` is WebAssembly too, so it satisfies an expected `wasm`.
        got = current_backend(got) if key.endswith("backend") else got
        if wanted not in (None, got) and (wanted, got) != ("wasm", "compiled"):
            yield f"expected {key} {wanted}, got {got}"
    yield from (f"the agent reported: {message}" for message in dict.fromkeys(log["errors"]))
    if (changes := len(log["changes"])) > expect.max_plan_changes:
        yield f"{changes} changes of plan, over max_plan_changes of {expect.max_plan_changes}"
    has_stepped = any(change["reason"] == "overrun" for change in log["changes"])
    if expect.steps_down and not has_stepped and not last["overBudget"]:
        yield "expected steps_down, but it neither stepped down nor said that it was over budget"
    if expect.thermal and THERMAL_ORDER.index(log["thermal"]) < THERMAL_ORDER.index(expect.thermal):
        yield f"expected thermal state {expect.thermal}, got {log['thermal']}"
    quality = min(release.variant(plan["variant"]).quality for plan in (first, *log["changes"]))
    if expect.min_quality and not (variant := release.variant(first["variant"])).is_quality_known:
        yield f"min_quality cannot be checked, since quality is {variant.quality_basis}"
    elif quality < expect.min_quality:
        yield f"quality fell to {quality}, under min_quality of {expect.min_quality:g}"
    if expect.max_p95_ms and not result.software_gpu:
        yield from _too_slow(result, expect.max_p95_ms)


def _too_slow(result: TierResult, limit_ms: float) -> Iterator[str]:
    for what, p95_ms in (("p95", result.p95_ms), ("carried frames' p95", result.carried_p95_ms)):
        if (p95_ms or 0) > limit_ms:
            yield f"{what} is {p95_ms} ms, over max_p95_ms of {limit_ms:g} ms"
    if result.idle_stages:
        yield f"max_p95_ms of {limit_ms:g} ms cannot be checked, since not every stage ran"


@contextmanager
def _peak_memory(device: Device, result: TierResult) -> Iterator[None]:
    processes, done = [psutil.Process(pid) for pid in renderer_pids(device.browser)], Event()

    def sample() -> None:
        while not done.wait(0.1):
            for process in processes:
                with suppress(psutil.Error):
                    used_mb = round(process.memory_info().rss / 1e6)
                    result.peak_memory_mb = max(result.peak_memory_mb or 0, used_mb)

    Thread(target=sample, daemon=True).start()
    try:
        yield
    finally:
        done.set()
