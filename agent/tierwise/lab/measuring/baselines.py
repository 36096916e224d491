"""Measures a device's plans, cold and sustained, and keeps the results in a baseline file."""

import json
import secrets
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from queue import Queue
from urllib.parse import urlencode

from tierwise.assets import WEB
from tierwise.errors import TierwiseError
from tierwise.formats.baseline import Baseline, DeviceClass, Duration, Measured, merged
from tierwise.formats.config import Config
from tierwise.formats.descriptor import Descriptor
from tierwise.formats.release import Release
from tierwise.formats.schema import Reader, camel_case, respell, to_data
from tierwise.lab.devices.device import emulated, lab_mounts
from tierwise.lab.devices.link import Link
from tierwise.lab.devices.server import Site
from tierwise.lab.devices.tiers import Emulation
from tierwise.lab.measuring.envelope import UNGOVERNED
from tierwise.published import load_release
from tierwise.textfiles import read_json, write_text

Say = Callable[[str], None]


@dataclass(frozen=True)
class PlanRun:
    id: str
    variant: str
    backend: str
    runtime: str
    cold_p95_ms: Duration
    sustained_p95_ms: Duration


@dataclass(frozen=True)
class DeviceRun:
    """What `measure.js` reports."""

    descriptor: Descriptor
    plans: tuple[PlanRun, ...]


def on_tier(
    dist: Path, tier: Emulation, seconds: float, variants: Collection[str], say: Say
) -> Baseline:
    with emulated(dist, tier) as device:
        device.slow(tier.cpu_slowdown)
        device.start(UNGOVERNED)
        descriptor, plans = device.lab("listPlans", list(variants))
        say(f"Measuring {len(plans)} plans for {seconds:g} s each")
        cold = [device.lab("coldP95", plan) for plan in plans]
        runs = []
        for plan, cold_ms in zip(plans, cold, strict=True):
            if cold_ms:
                say(f"  {plan['id']}")
                device.agent.deadline_ms += 1000 * seconds
                sustained_ms = device.lab("sustainedP95", plan, seconds)
                runs.append({**plan, "coldP95Ms": cold_ms, "sustainedP95Ms": sustained_ms})
    return _baseline({"descriptor": descriptor, "plans": runs}, load_release(dist))


def from_visitors(
    dist: Path,
    address: tuple[str, int],
    tls: tuple[Path, Path] | None,
    seconds: float,
    variants: Collection[str],
    say: Say,
) -> Iterator[Baseline]:
    """Serves a page that any device can open, and yields a baseline for each that finishes it."""
    link, release = (
        Link(Site({**lab_mounts(dist), "/": WEB / "lab"}), None, *address),
        load_release(dist),
    )
    inbox, finished = secrets.token_urlsafe(9), Queue[Baseline]()

    def receive(body: bytes) -> str:
        try:
            finished.put(_baseline(json.loads(body), release))
        except (TierwiseError, ValueError, LookupError, RecursionError) as error:
            return f"The results were refused: {error}"
        return "Done. The results are saved; you can close this page."

    link.inboxes[f"/{inbox}"] = receive
    link.bodies["/options.json"] = json.dumps(respell(Config, UNGOVERNED, camel_case)).encode()
    if tls:
        link.use_tls(*tls)
    query = urlencode(
        {"to": inbox, "seconds": f"{seconds:g}", "variant": list(variants)}, doseq=True
    )
    with link.running():
        say(f"Open {link.url}/baseline.html?{query}")
        say(
            "The page needs a secure context. On Android over USB, run "
            f"`adb reverse tcp:{link.server_port} tcp:{link.server_port}` and open that URL. "
            "Elsewhere, pass --host with this machine's address, and a --cert and --key that the "
            "device trusts (mkcert makes them). Ctrl-C ends this."
        )
        while True:
            yield finished.get()


def read_baseline(path: Path) -> Baseline:
    return Reader(str(path), code="bad_file").read(Baseline, read_json(path))


def add_to_file(path: Path, baseline: Baseline, supersedes: bool = False) -> None:
    """With `supersedes`, figures replace their like, so that no visit is averaged in twice."""
    earlier = read_baseline(path).entries if path.exists() else ()
    replaced = {entry.subject for entry in baseline.entries} if supersedes else set()
    kept = Baseline(tuple(entry for entry in earlier if entry.subject not in replaced))
    write_text(path, json.dumps(to_data(merged([kept, baseline])), indent=1) + "\n")


def _baseline(data: object, release: Release) -> Baseline:
    run = Reader("the device's report", camel_case).read(DeviceRun, data)
    device, pins = DeviceClass.of(run.descriptor), {r.name: r.pin for r in release.runtimes}
    return Baseline(
        tuple(
            Measured(
                device,
                plan.id,
                release.variant(plan.variant).pin,
                pins[plan.runtime],
                plan.sustained_p95_ms,
                plan.cold_p95_ms,
            )
            for plan in run.plans
        )
    )
