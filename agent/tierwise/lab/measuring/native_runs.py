"""Runs each of a release's plans on this box: to warm it up, and for envelopes and baselines."""

import time
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from tierwise import __version__
from tierwise.assets import PHOTOS
from tierwise.core.choose.plan import Plan
from tierwise.core.serve.agent import Agent
from tierwise.errors import FileError, TierwiseError
from tierwise.formats.baseline import Baseline, DeviceClass, Measured
from tierwise.formats.config import Layer
from tierwise.lab.devices.camera import PHOTO_NAMES
from tierwise.lab.measuring.envelope import (
    FRAMES,
    UNGOVERNED,
    Envelope,
    EnvelopeFile,
    Triple,
    envelope_of,
    processor_name,
)
from tierwise.lab.stage_figures import Served
from tierwise.native.box import Box
from tierwise.native.findings import Findings
from tierwise.native.locate import Deployment
from tierwise.vision.input.pillow import PillowFrame, open_image

Say = Callable[[str], None]
TIER = "native"
WARM_UP_FRAMES = 5
FRAME_SIZE = (1280, 720)
COLD_S = 1.5
# A sustained figure is taken from this last share of the run, when heat has had its effect.
SUSTAINED_SHARE = 0.2


@dataclass(frozen=True)
class Trial:
    plan: str
    problem: str | None = None
    p50_ms: float | None = None


async def warm_up(box: Box, deployment: Deployment, recalibrates: bool, say: Say) -> list[Trial]:
    """Fetches, compiles and verifies every plan, and stores the findings for the next start. With
    `recalibrates`, it first deletes the stored findings, and times each plan on many frames."""
    if recalibrates:
        Findings(box.store, deployment.id).forget()
    trials = []
    for plan in _plans(box, deployment, ()):
        say(f"Trying {plan.id}")
        try:
            async with _serving(box, deployment, plan, {"budget_ms": 1e9}) as agent:
                frame, count = await _photo_for(agent), FRAMES if recalibrates else 1
                times = [(await _served(agent, frame))["latencyMs"] for _ in range(count)]
            trials.append(Trial(plan.id, p50_ms=round(float(np.median(times)), 1)))
        except TierwiseError as error:
            trials.append(Trial(plan.id, _own_reason(plan, error)))
    return trials


async def baseline(
    box: Box, deployment: Deployment, seconds: float, variants: Collection[str], say: Say
) -> Baseline:
    cold, entries = {}, []
    for plan in _plans(box, deployment, variants):
        try:
            async with _serving(box, deployment, plan, UNGOVERNED) as agent:
                cold_ms = await _p95_over(agent, min(COLD_S, seconds))
            cold[plan] = cold_ms
        except TierwiseError as error:
            # The plan may well work once its file is there, so a baseline must not lack it.
            if isinstance(error, FileError):
                raise
            say(f"  left out {plan.id}: {_own_reason(plan, error)}")
    say(f"Measuring {len(cold)} plans for {seconds:g} s each")
    for plan, cold_ms in cold.items():
        say(f"  {plan.id}")
        async with _serving(box, deployment, plan, UNGOVERNED) as agent:
            await _p95_over(agent, seconds * (1 - SUSTAINED_SHARE))
            sustained_ms = await _p95_over(agent, seconds * SUSTAINED_SHARE)
        subject = DeviceClass.of(box.device), plan.id, plan.variant.pin, plan.runtime.pin
        entries.append(Measured(*subject, sustained_ms, cold_ms))
    return Baseline(tuple(entries))


async def envelopes(
    box: Box,
    deployments: Sequence[Deployment],
    variants: Collection[str],
    say: Say,
    picture: Image.Image | None = None,
) -> list[EnvelopeFile]:
    """Measures each variant on the provider that the agent would choose for it. Envelopes are named
    by variant alone, so that a change of provider can be compared. Several releases take turns
    frame by frame."""
    found: list[list[Envelope]] = [[] for _ in deployments]
    choices = [{p.variant.id: p for p in reversed(_plans(box, d, variants))} for d in deployments]
    frame = PillowFrame(picture) if picture else None
    for variant in sorted(choices[0]):
        say(f"Measuring {variant}")
        async with AsyncExitStack() as stack:
            runs: list[tuple[int, Agent, list[Served]]] = []
            for index, deployment in enumerate(deployments):
                if plan := choices[index].get(variant):
                    try:
                        serving = _serving(box, deployment, plan, UNGOVERNED)
                        runs.append((index, await stack.enter_async_context(serving), []))
                    except TierwiseError as error:
                        say(f"  left out {plan.id}: {_own_reason(plan, error)}")
            for turn in range(WARM_UP_FRAMES + FRAMES):
                for _, agent, times in runs[:: (-1) ** turn]:
                    frame = frame or await _photo_for(agent)
                    times.append(await _served(agent, frame))
        for index, _, times in runs:
            plan, device = choices[index][variant], f"{processor_name()}, {box.device.cores} cores"
            runtime = f"{plan.runtime.pin} as {plan.engine}, tierwise {__version__}"
            triple = Triple(plan.variant.pin, runtime, device)
            kept = times[WARM_UP_FRAMES:]
            found[index].append(envelope_of(f"{variant}@{TIER}", triple, plan.variant, kept))
    if not any(found):
        problem = "No such plan can run on this box. `tierwise probe --native` lists them."
        raise TierwiseError("no_plan", problem)
    return [EnvelopeFile(d.id, TIER, tuple(own)) for d, own in zip(deployments, found, strict=True)]


def _plans(box: Box, deployment: Deployment, variants: Collection[str]) -> list[Plan]:
    usable = (candidate.plan for candidate in box.knowledge(deployment).usable())
    return [plan for plan in usable if not variants or plan.variant.id in variants]


@asynccontextmanager
async def _serving(
    box: Box, deployment: Deployment, plan: Plan, config: Layer
) -> AsyncIterator[Agent]:
    pin: dict[str, Any] = {
        "variant": plan.variant.id,
        "backends": [plan.backend],
        "threads": plan.threads,
    }
    layers = deployment.layers.add({**config, **pin}, "the plan under test")
    hook_errors = []

    def hear(name: str, detail: Any) -> None:
        if name == "error" and detail["code"].startswith("hook_"):
            hook_errors.append(TierwiseError(detail["code"], detail["message"]))

    agent = await box.start(replace(deployment, layers=layers), hear)
    try:
        yield agent
    finally:
        agent.stop()
    if hook_errors:
        raise hook_errors[0]


def _own_reason(plan: Plan, error: TierwiseError) -> str:
    lines = (line.partition(": ")[2] for line in str(error).splitlines() if plan.id in line)
    return next(lines, str(error))


async def _served(agent: Agent, frame: PillowFrame) -> Served:
    async def opened() -> PillowFrame:
        return frame

    started = time.perf_counter()
    result = await agent.infer(opened)
    latency_ms = 1000 * (time.perf_counter() - started)
    return {"latencyMs": latency_ms, "timings": result.to_plain()["timings"]}


async def _p95_over(agent: Agent, seconds: float) -> float:
    frame, times = await _photo_for(agent), list[float]()
    end = time.monotonic() + seconds
    while not times or time.monotonic() < end:
        times.append((await _served(agent, frame))["latencyMs"])
    return max(0.01, round(float(np.percentile(times, 95)), 2))


async def _photo_for(agent: Agent) -> PillowFrame:
    """Picks the bundled photo on which the most stages run, since a later stage runs only if an
    earlier stage finds something. `measure.js` chooses in the same way."""

    async def stages_on(photo: PillowFrame) -> int:
        return len((await _served(agent, photo))["timings"].get("stages", ()))

    best = PillowFrame(open_image(PHOTOS / "cat.jpg").image.resize(FRAME_SIZE))
    most = await stages_on(best)
    for name in PHOTO_NAMES[1:] if most else ():
        photo = PillowFrame(ImageOps.contain(open_image(PHOTOS / f"{name}.jpg").image, FRAME_SIZE))
        if (count := await stages_on(photo)) > most:
            best, most = photo, count
    return best
