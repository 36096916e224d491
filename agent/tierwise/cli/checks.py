"""Commands that guard a release: the matrix, the audit, and its history."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tierwise.cli.console import say, show, show_json, show_table
from tierwise.cli.options import AsJson, Settings, parse_settings
from tierwise.errors import TierwiseError
from tierwise.formats.config import Layer
from tierwise.formats.schema import merge, to_data
from tierwise.lab.devices.tiers import load_tiers
from tierwise.published import (
    current_id,
    find_release,
    history,
    load_release,
    named_release,
    require_dist,
)
from tierwise.textfiles import read_json


def matrix(
    tier: Annotated[
        list[str] | None, Option(help="Only this test device. May be repeated.")
    ] = None,
    tiers: Annotated[Path | None, Option(help="Your test devices. Default: tiers.toml.")] = None,
    out: Annotated[Path, Option(help="The folder for the reports.")] = Path("matrix-report"),
    settings: Settings = None,
    as_json: AsJson = False,
) -> None:
    """Run the release on every test device. Fails if any of them does."""
    from tierwise.lab.checks import reports
    from tierwise.lab.checks.matrix import run_tier

    dist, config, chosen = (
        require_dist(Path()),
        parse_settings(settings),
        load_tiers(tiers).pick(tier),
    )
    release_id = _one_release(dist, [merge(one.config, config) for one in chosen.values()])
    results = []
    for number, (name, emulation) in enumerate(chosen.items(), 1):
        say(f"[{number}/{len(chosen)}] {name}: {emulation.about}")
        results.append(run_tier(dist, name, emulation, config))
        say(f"      {results[-1].status} in {results[-1].seconds} s")
    reports.write_reports(out, release_id, results)
    if as_json:
        show_json(read_json(out / "matrix.json"))
    else:
        for columns, *rows in reports.narrow_tables(results):
            show_table(columns, rows)
            show("")
        show("\n".join(reports.notes(results)))
    say(f"{reports.headline(results)} Reports are in {out}/")
    raise Exit(reports.verdict(results) == "failed")


def _one_release(dist: Path, configs: list[Layer]) -> str:
    ids = {named_release(dist, config.get("release")) for config in configs} or {current_id(dist)}
    if len(ids) > 1:
        problem = "The test devices name different releases, but a report is about one."
        raise TierwiseError("bad_config", f"{problem} Choose it with --set release=ID.")
    return ids.pop()


def audit(as_json: AsJson = False) -> None:
    """Answer six questions about the release by trying each in a browser."""
    from tierwise.lab.checks.audit import Audit

    answers = []
    for answer in Audit(Path()).answers():
        answers.append(answer)
        (say if as_json else show)(
            f"{'yes' if answer.passed else 'NO '} {answer.question}\n    {answer.detail}"
        )
    if as_json:
        show_json(to_data(answers))
    raise Exit(not all(answer.passed for answer in answers))


def releases(
    keep: Annotated[
        int | None, Option("--prune", min=1, metavar="N", help="Remove all but the newest N.")
    ] = None,
    protect: Annotated[
        list[str] | None,
        Option(metavar="ID", help="Keep this one too, as a config elsewhere names it."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the releases in dist/, newest first, or prune them."""
    dist = require_dist(Path())
    if keep:
        from tierwise.build.publish.history import named_in, prune

        oldest = history(dist)[:-keep]
        named = named_in(dist, oldest) | named_in(Path(), oldest)
        protected = [*named, *(find_release(dist, prefix) for prefix in protect or ())]
        removed, freed = prune(Path(), dist, keep, protected)
        for release_id, path in named.items():
            say(f"Kept {release_id[:12]}, because {path} names it.")
        say(f"Removed {len(removed)} releases, and {freed / 1e6:.1f} MB.")
    rows = [
        {
            "id": release_id,
            "current": release_id == current_id(dist),
            "variants": len((release := load_release(dist, release_id)).variants),
            "bytes": sum(file.size for file in release.files),
        }
        for release_id in reversed(history(dist))
    ]
    if as_json:
        show_json(rows)
    else:
        # Print plain lines, because a table could wrap an id that the user wants to copy.
        for row in rows:
            print(
                row["id"],
                f"{row['variants']} variants",
                *["current"] * bool(row["current"]),
                sep="  ",
            )


def doctor(
    url: Annotated[str, Argument(help="A deployed page that uses Tierwise.")],
    dist: Annotated[
        str | None, Option(help="The URL of dist/, if the page has no script tag.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Say what keeps Tierwise from loading on a page, or slows it, and how to fix that."""
    from playwright.sync_api import sync_playwright

    from tierwise.lab.checks.doctor import examine

    with sync_playwright() as playwright:
        findings = examine(playwright, url, dist)
    if as_json:
        show_json(to_data(findings))
    else:
        for f in findings:
            show(f"{f.level.upper()} ({f.topic}) {f.problem}\n  Fix: {f.fix}\n")
        show(f"{len(findings)} finding(s)." if findings else "Nothing is wrong or slow.")
    raise Exit(any(finding.level == "error" for finding in findings))
