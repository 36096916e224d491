"""Timings are made once and then repeated, so that the same inputs give the same release."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from tierwise.backends import ON_BOXES
from tierwise.build.cache.entries import Entry
from tierwise.build.cache.keys import Key
from tierwise.build.judge.timing.jobs import Job
from tierwise.build.judge.timing.stopwatch import STOPWATCHES, Stopwatch
from tierwise.build.messages import Detail, Progress
from tierwise.errors import TierwiseError
from tierwise.formats.release import Variant
from tierwise.formats.schema import Between, Reader, to_data
from tierwise.formats.stages import FIRST_STAGE
from tierwise.textfiles import read_json, write_text

TIMINGS_FILE = "tierwise.timings.json"
FIGURE = "gflops.txt"
STEPS_PER_DOUBLING = 8
# A model is timed if it has this much work, or a twentieth of it and this many bytes. Anything
# smaller runs in a moment, and noise would decide between its variants.
WORTH_GFLOPS, WORTH_BYTES = 0.2, 100_000


@dataclass(frozen=True)
class Timings:
    """By runtime, file hash and input size. None asks for a new measurement."""

    format: Literal[1] = 1
    gflops: dict[str, Annotated[float, Between(1e-9)] | None] = field(default_factory=dict)


def with_timings(
    variants: Sequence[Variant],
    job_for: Callable[[Variant], Job],
    folder: Path,
    say: Callable[[str], None],
    stopwatches: Mapping[str, Stopwatch] = STOPWATCHES,
    stage: str = FIRST_STAGE,
) -> list[Variant]:
    """The project's file is believed first, and then this machine's cache."""
    if not any(_is_worth_timing(variant) for variant in variants if "wasm" in variant.backends):
        return list(variants)
    file = TIMINGS_FILE if stage == FIRST_STAGE else f"tierwise.timings.{stage}.json"
    recorded, used = _read(folder / file), dict[str, float | None]()
    timed: dict[str, dict[str, float]] = {variant.id: {} for variant in variants}
    for backend, stopwatch in stopwatches.items():
        like = "wasm" if backend in ON_BOXES else backend  # a box runs what WASM does
        if not (on_cpus := [variant for variant in variants if like in variant.backends]):
            continue
        runtime = f"{backend} {stopwatch.version()}"
        keys = {v.id: f"{runtime} {v.file.sha256[:16]} {v.width}x{v.height}" for v in on_cpus}
        jobs = {keys[variant.id]: partial(job_for, variant) for variant in on_cpus}
        found = _recall_or_measure(jobs, recorded, stopwatch, say)
        for name, key in keys.items():
            if isinstance(gflops := found[key], str):
                say(f"{name} could not be timed on {backend}, and may not run there.")
                say(Detail(gflops))
            else:
                used[key] = timed[name][backend] = gflops
    if used != recorded:
        text = json.dumps(to_data(Timings(gflops=used)), indent=1, sort_keys=True)
        write_text(folder / file, f"{text}\n")
        say(f"Wrote {file}. Commit it, so that other machines build the same release.")
    return [replace(variant, timed_gflops=timed[variant.id]) for variant in variants]


def _is_worth_timing(variant: Variant) -> bool:
    is_large = variant.file.size >= WORTH_BYTES
    return variant.cost.gflops >= (WORTH_GFLOPS / 20 if is_large else WORTH_GFLOPS)


def _recall_or_measure(
    jobs: Mapping[str, Callable[[], Job]],
    recorded: dict[str, float | None],
    stopwatch: Stopwatch,
    say: Callable[[str], None],
) -> dict[str, float | str]:
    if all(map(recorded.get, jobs)):
        return {key: gflops for key, gflops in recorded.items() if gflops}
    entries = {key: Entry("timing", Key.of(key)) for key in jobs}
    # Builds that run at once get the same figures, and do not disturb each other's.
    with Entry("timing", Key.of()).lock():
        folders = {key: entry.find() for key, entry in entries.items()}
        known = {key: float((at / FIGURE).read_text()) for key, at in folders.items() if at}
        found: dict[str, float | str] = {k: v for k, v in (known | recorded).items() if v}
        if missing := [key for key in jobs if key not in found]:
            say(Progress("Timing the variants"))
            times = stopwatch.gflops([jobs[key]() for key in missing])
            for key, time in zip(missing, times, strict=True):
                found[key] = time if isinstance(time, str) else _kept(_coarse(time), entries[key])
    return found


def _kept(gflops: float, entry: Entry) -> float:
    entry.discard()  # a null in the project's file asks for it to be replaced
    entry.store(lambda folder: (folder / FIGURE).write_text(str(gflops)))
    return gflops


def _coarse(value: float) -> float:
    steps = round(STEPS_PER_DOUBLING * math.log2(value))
    return float(f"{2 ** (steps / STEPS_PER_DOUBLING):.3g}")


def _read(path: Path) -> dict[str, float | None]:
    try:
        return Reader(path.name).read(Timings, read_json(path) if path.exists() else {}).gflops
    except TierwiseError as error:
        raise TierwiseError("bad_file", f"{error} Or delete it: `build` writes it again.") from None
