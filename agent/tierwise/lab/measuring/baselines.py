"""Measures a device's plans, cold and sustained, and keeps the results in a baseline file."""

import json
import secrets
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event, Lock
from typing import Any, Literal

from tierwise.assets import WEB
from tierwise.core.choose.tiered_config import require_variant
from tierwise.errors import TierwiseError
from tierwise.formats.baseline import Baseline, DeviceClass, Duration, Measured, Run, merged
from tierwise.formats.config import Config, Layer
from tierwise.formats.descriptor import Descriptor
from tierwise.formats.release import Release
from tierwise.formats.schema import Reader, camel_case, merge, respell, to_data
from tierwise.lab.devices.device import emulated, lab_mounts
from tierwise.lab.devices.link import Link
from tierwise.lab.devices.server import Site
from tierwise.lab.devices.tiers import Emulation
from tierwise.lab.measuring.envelope import UNGOVERNED
from tierwise.published import load_release, named_release
from tierwise.textfiles import read_json, write_text

Say = Callable[[str], None]


@dataclass(frozen=True)
class PlanRun:
    id: str
    variant: str
    runtime: str
    cold_p95_ms: Duration
    sustained_p95_ms: Duration


@dataclass(frozen=True)
class Pins:
    """The pins that identify a release's model files and runtimes, by variant id and runtime
    name."""

    models: dict[str, str]
    runtimes: dict[str, str]

    @classmethod
    def of(cls, release: Release) -> "Pins":
        models = {variant.id: variant.pin for variant in release.variants}
        return cls(models, {runtime.name: runtime.pin for runtime in release.runtimes})


@dataclass(frozen=True)
class DeviceRun:
    """One device's measurements, as the page sends them or its user downloads them. They include
    the pins, so they can be read without the release."""

    descriptor: Descriptor
    plans: tuple[PlanRun, ...]
    pins: Pins
    id: str = ""
    format: Literal[1] = 1

    def as_baseline(self) -> Baseline:
        device, pins = DeviceClass.of(self.descriptor), self.pins
        try:
            entries = tuple(
                Measured(
                    device,
                    plan.id,
                    pins.models[plan.variant],
                    pins.runtimes[plan.runtime],
                    plan.sustained_p95_ms,
                    plan.cold_p95_ms,
                    parts=(Run(self.id, plan.sustained_p95_ms, plan.cold_p95_ms),)
                    if self.id
                    else (),
                )
                for plan in self.plans
            )
        except KeyError as name:
            problem = f"The results name {name}, which their release lacks. Measure again."
            raise TierwiseError("bad_file", problem) from None
        return Baseline(entries)


def read_run(data: object, where: str) -> DeviceRun:
    return Reader(where, camel_case, code="bad_file", skips_unknown_keys=True).read(DeviceRun, data)


def require_variants(release: Release, variants: Collection[str]) -> None:
    for variant in variants:
        require_variant(variant, release)


def on_tier(
    dist: Path, tier: Emulation, seconds: float, variants: Collection[str], say: Say
) -> Baseline:
    with emulated(dist, tier) as device:
        device.slow(tier.cpu_slowdown)
        release = load_release(dist, device.start(UNGOVERNED).explain()["release"])
        require_variants(release, variants)
        descriptor, plans = device.lab("listPlans", list(variants))
        say(f"Measuring {len(plans)} plans for {seconds:g} s each")
        cold = [device.lab("coldP95", plan) for plan in plans]
        runs = []
        for plan, cold_ms in zip(plans, cold, strict=True):
            say(f"  {plan['id']}")
            device.agent.deadline_ms += 1000 * seconds
            if sustained_ms := cold_ms and device.lab("sustainedP95", plan, seconds):
                runs.append({**plan, "coldP95Ms": cold_ms, "sustainedP95Ms": sustained_ms})
            else:
                say("    left out, because it does not work on this device")
    report = {"descriptor": descriptor, "plans": runs, "pins": to_data(Pins.of(release))}
    return read_run(report, "the device's report").as_baseline()


def job_for_visitors(
    dist: Path, settings: Layer, seconds: float, variants: Collection[str]
) -> dict[str, Any]:
    """The instructions for `baseline.js`. They name the release by id, because a new build may
    replace the current release during the measurement."""
    release_id = named_release(dist, settings.get("release"))
    release = load_release(dist, release_id)
    require_variants(release, variants)
    config = merge(settings, {**UNGOVERNED, "release": release_id})
    return {
        "options": respell(Config, config, camel_case),
        "seconds": seconds,
        "variants": list(variants),
        "pins": to_data(Pins.of(release)),
    }


def serve_visitors(
    dist: Path,
    job: dict[str, Any],
    address: tuple[str, int],
    tls: tuple[Path, Path] | None,
    out: Path,
    save: Callable[[Baseline], None],
    say: Say,
) -> None:
    """Serves the measuring page to real devices until Ctrl-C. The page is told whether `save`
    succeeded."""
    link = Link(Site({**lab_mounts(dist), "/": WEB / "lab"}), None, *address)
    inbox, lock = secrets.token_urlsafe(9), Lock()

    def hand_out(_: bytes) -> dict[str, Any]:
        require_writable(out)
        return job

    def receive(body: bytes) -> dict[str, Any]:
        save(read_run(json.loads(body), "the device's report").as_baseline())
        return {"saved": True}

    def answering(handle: Callable[[bytes], dict[str, Any]]) -> Callable[[bytes], str]:
        def answer(body: bytes) -> str:
            try:
                with lock:
                    return json.dumps(handle(body))
            except (TierwiseError, ValueError, RecursionError) as error:
                say(f"A device was turned away: {error}")
                return json.dumps({"problem": str(error)})

        return answer

    link.inboxes[f"/{inbox}/job"] = answering(hand_out)
    link.inboxes[f"/{inbox}/results"] = answering(receive)
    if tls:
        link.use_tls(*tls)
    with link.running():
        say(f"Open {link.url}/baseline.html?to={inbox}")
        say(
            "The page needs a secure context. On Android over USB, run "
            f"`adb reverse tcp:{link.server_port} tcp:{link.server_port}` and open that URL. "
            "Elsewhere, pass --host with this machine's address, and a --cert and --key that the "
            "device trusts (mkcert makes them). Ctrl-C ends this."
        )
        Event().wait()


def read_baseline(path: Path) -> Baseline:
    """A baseline file, or the results that were downloaded from the page."""
    data = read_json(path)
    if isinstance(data, dict) and "plans" in data:
        return read_run(data, str(path)).as_baseline()
    return Reader(str(path), code="bad_file").read(Baseline, data)


def require_writable(path: Path) -> None:
    """Checks the output file first, so that an hour of measuring is not lost to a bad path."""
    with _writing(path):
        if path.exists():
            read_baseline(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=path.parent).close()


def add_to_file(path: Path, baseline: Baseline, supersedes: bool = False) -> bool:
    """Merges a baseline into the file. With `supersedes`, new entries replace matching old entries
    instead of being averaged with them, so that no visit counts twice. Returns whether anything
    was new."""
    if not baseline.entries:
        problem = "Nothing was measured, so nothing is saved. `tierwise probe` lists the plans."
        raise TierwiseError("no_plan", problem)
    with _writing(path):
        earlier = read_baseline(path).entries if path.exists() else ()
        replaced = {entry.subject for entry in baseline.entries} if supersedes else set()
        kept = Baseline(tuple(entry for entry in earlier if entry.subject not in replaced))
        whole = merged([kept, baseline])
        write_text(path, json.dumps(to_data(whole), indent=1) + "\n")
    return whole.entries != earlier


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"Cannot write {path}: {error.strerror}. Put that right, or choose another --out."
        raise TierwiseError("bad_file", problem) from None
