"""Commands that measure a release's plans: envelopes and baselines."""

import json
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from tierwise.cli.console import say, show, show_json, show_table
from tierwise.cli.fleet import DEFAULT_DB, Days, Db, open_fleet
from tierwise.cli.native import Native, Setup
from tierwise.cli.options import AsJson, Settings, parse_settings
from tierwise.errors import TierwiseError
from tierwise.formats.baseline import Baseline
from tierwise.formats.schema import Reader, to_data
from tierwise.formats.schema import merge as merge_tables
from tierwise.lab.devices.tiers import Emulation, find_tier
from tierwise.published import (
    current_id,
    find_release,
    history,
    load_release,
    named_release,
    require_dist,
)
from tierwise.textfiles import read_json, write_text

if TYPE_CHECKING:
    from tierwise.lab.measuring.envelope import EnvelopeFile

envelope = Typer(
    help="Record latency and accuracy, and catch what changes them.", no_args_is_help=True
)
Tier = Annotated[str, Option(help="The test device.")]
Variants = Annotated[list[str] | None, Option(help="Only this variant. May be repeated.")]
Tolerance = Annotated[
    float, Option(min=0, help="The slow-down to allow; a fifth of it in quality.")
]
NATIVE = "native"
Picture = Annotated[
    Path | None, Option(help="Measure on this, so that a pipeline's later stages have work.")
]
EnvelopePath = Annotated[Path, Argument(metavar="FILE")]


@envelope.command()
def record(
    file: EnvelopePath = Path("envelope.json"),
    tier: Tier = "wasm-single",
    variant: Variants = None,
    is_native: Native = False,
    settings: Settings = None,
    picture: Picture = None,
) -> None:
    """Measure the current release, and store its envelopes."""
    dist = require_dist(Path())
    [measured] = _measure(
        [(dist, _release_in(settings, dist))],
        NATIVE if is_native else tier,
        variant or (),
        settings,
        picture,
    )
    measured = replace(measured, picture=picture.as_posix() if picture else None)
    write_text(file, json.dumps(to_data(measured)) + "\n")
    rows = (
        (e.plan, e.p50_ms, e.p95_ms, e.quality if e.is_quality_known else "unknown")
        for e in measured.envelopes
    )
    show_table(("plan", "p50 ms", "p95 ms", "quality"), rows)
    stages = [
        (e.plan, stage.name, round(stage.runs / stage.frames, 1), stage.p50_ms, stage.p95_ms)
        for e in measured.envelopes
        for stage in e.stages
    ]
    if stages:
        show("")
        show_table(("plan", "stage", "runs a frame", "p50 ms", "p95 ms"), stages)
        say("A stage that is not listed had nothing to work on. Give it some with --picture.")


@envelope.command()
def check(
    file: EnvelopePath = Path("envelope.json"),
    tier: Annotated[
        str | None, Option(help="The test device. Default: the one that was recorded.")
    ] = None,
    tolerance: Tolerance = 0.1,
    as_json: AsJson = False,
    is_native: Native = False,
    settings: Settings = None,
) -> None:
    """Hold the current release against stored envelopes. Fails on a regression."""
    from tierwise.lab.measuring.envelope import EnvelopeFile

    dist, stored = (
        require_dist(Path()),
        Reader(str(file), code="bad_file").read(EnvelopeFile, read_json(file)),
    )
    variants, tier = {e.plan.partition("@")[0] for e in stored.envelopes}, tier or stored.tier
    ids = [id for id in history(dist) if id == stored.release] + [_release_in(settings, dist)]
    picture = Path(stored.picture) if stored.picture else None
    *again, new = _measure(
        [(dist, id) for id in ids], NATIVE if is_native else tier, variants, settings, picture
    )
    # A fresh run of the stored release can replace its stored figures only on the same device.
    is_paired = bool(again) and {e.triple for e in again[0].envelopes} == {
        e.triple for e in stored.envelopes
    }
    if not is_paired:
        say("Comparing with the stored timings. Run by turns, on one device, is safer from noise.")
    old = again[0] if is_paired else stored
    _report(old, new, tolerance, is_paired, as_json)


@envelope.command()
def compare(
    old: Annotated[str, Argument(help="The start of a release's id, or another project's folder.")],
    new: Annotated[str, Argument(help="Likewise. Default: the current release.")] = ".",
    tier: Tier = "wasm-single",
    variant: Variants = None,
    tolerance: Tolerance = 0.1,
    as_json: AsJson = False,
    is_native: Native = False,
    settings: Settings = None,
    picture: Picture = None,
) -> None:
    """Run two releases by turns, frame by frame. Fails on a regression."""
    if "release" in parse_settings(settings):
        problem = "--set release would apply to both sides. Give the releases as arguments."
        raise TierwiseError("bad_config", problem)

    def version(name: str) -> tuple[Path, str]:
        dist = require_dist(Path(name) if Path(name).is_dir() else Path())
        return dist, current_id(dist) if Path(name).is_dir() else find_release(dist, name)

    before, after = _measure(
        [version(old), version(new)],
        NATIVE if is_native else tier,
        variant or (),
        settings,
        picture,
    )
    _report(before, after, tolerance, True, as_json)


def baseline(
    tier: Annotated[
        list[str] | None, Option(help="A test device. Without one, real devices open a URL.")
    ] = None,
    merge: Annotated[
        list[Path] | None, Option(help="Add this baseline, or results downloaded from the page.")
    ] = None,
    from_fleet: Annotated[
        bool, Option("--from-fleet", help="Use telemetry; measure nothing.")
    ] = False,
    db: Db = DEFAULT_DB,
    days: Days = 14,
    min_visits: Annotated[int, Option(min=1, help="Classes with fewer are left out.")] = 20,
    out: Annotated[Path, Option(help="Results are merged into it.")] = Path("baseline.json"),
    seconds: Annotated[float, Option(min=0.1, help="The sustained run of each plan.")] = 300,
    variant: Variants = None,
    host: str = "127.0.0.1",
    port: int = 8001,
    cert: Annotated[Path | None, Option(exists=True, help="A certificate, for HTTPS.")] = None,
    key: Annotated[Path | None, Option(exists=True, help="Its key.")] = None,
    is_native: Native = False,
    settings: Settings = None,
) -> None:
    """Measure every plan on a device, cold and sustained, for first visits to start from."""
    from tierwise.lab.measuring import baselines

    if from_fleet:
        _baseline_from_fleet(db, days, min_visits, out)
        return
    if bool(cert) != bool(key):
        raise TierwiseError("bad_config", "HTTPS needs both --cert and --key. Give the other too.")
    baselines.require_writable(out)

    def save(result: Baseline) -> None:
        if not baselines.add_to_file(out, result):
            say(f"{out} has these results already.")
            return
        rows = ((e.device, e.plan, e.cold_p95_ms, e.sustained_p95_ms) for e in result.entries)
        show_table(("device class", "plan", "cold p95 ms", "sustained p95 ms"), rows)
        say(f"Saved in {out}")

    if merge:
        for path in merge:
            save(baselines.read_baseline(path))
    elif is_native:
        from tierwise.lab.measuring import native_runs

        measure = partial(native_runs.baseline, seconds=seconds, variants=variant or (), say=say)
        save(Setup(settings=settings).on_box(measure))
    elif tier:
        dist, tiers = require_dist(Path()), [_tier_with(name, settings) for name in tier]
        for one in tiers:
            save(baselines.on_tier(dist, one, seconds, variant or (), say))
    else:
        dist, tls = require_dist(Path()), (cert, key) if cert and key else None
        job = baselines.job_for_visitors(dist, parse_settings(settings), seconds, variant or ())
        baselines.serve_visitors(dist, job, (host, port), tls, out, save, say)


def _measure(
    versions: list[tuple[Path, str]],
    tier: str,
    variants: Collection[str],
    settings: list[str] | None,
    picture: Path | None,
) -> list["EnvelopeFile"]:
    from tierwise.lab.measuring import native_runs
    from tierwise.lab.measuring.envelope import measure
    from tierwise.vision.input.pillow import open_image

    image = open_image(picture).image if picture else None
    if image:
        image.thumbnail(native_runs.FRAME_SIZE)
    if tier != NATIVE:
        return measure(versions, tier, _tier_with(tier, settings), variants, say, image)
    setups = [
        Setup(str(dist), settings=[*(settings or ()), f"release={id}"]) for dist, id in versions
    ]
    deployments = [setup.open()[1].latest() for setup in setups]
    return setups[0].on_box(
        lambda box, _: native_runs.envelopes(box, deployments, variants, say, image)
    )


def _release_in(settings: list[str] | None, dist: Path) -> str:
    return named_release(dist, parse_settings(settings).get("release"))


def _tier_with(name: str, settings: list[str] | None) -> Emulation:
    tier = find_tier(name)
    return replace(tier, config=merge_tables(tier.config, parse_settings(settings)))


def _baseline_from_fleet(db: str, days: float, min_visits: int, out: Path) -> None:
    store, selection = open_fleet(db, days, None)
    from tierwise.collector.fleet import baseline_from_fleet
    from tierwise.lab.measuring.baselines import add_to_file

    dist = require_dist(Path())
    releases = {release_id: load_release(dist, release_id) for release_id in history(dist)}
    result = baseline_from_fleet(store, selection, releases, min_visits)
    if not result.entries:
        problem = f"No class of device has {min_visits} visits on a release in dist/."
        raise TierwiseError("no_data", f"{problem} Try more --days, or fewer --min-visits.")
    add_to_file(out, result, supersedes=True)
    rows = ((e.device, e.plan, e.sustained_p95_ms, e.runs) for e in result.entries)
    show_table(("device class", "plan", "median visit's p95 ms", "visits"), rows)
    say(f"Saved in {out}")


def _report(
    old: "EnvelopeFile", new: "EnvelopeFile", tolerance: float, is_paired: bool, as_json: bool
) -> None:
    from tierwise.lab.measuring.envelope import verdicts_on

    verdicts = list(verdicts_on(old, new, tolerance, is_paired))
    if as_json:
        show_json(
            [{**to_data(verdict), "attribution": verdict.attribution} for verdict in verdicts]
        )
    else:
        show_table(
            ("plan", "outcome", "time, new / old", "99% interval", "quality", "cause"),
            (
                (v.plan, v.outcome, v.ratio, v.interval, v.quality_change, v.attribution)
                for v in verdicts
            ),
        )
        if stages := [(v.plan, *pair) for v in verdicts for pair in v.stage_ratios.items()]:
            show("")
            show_table(("plan", "stage", "time, new / old"), stages)
    raise Exit(any(verdict.is_regression for verdict in verdicts))
