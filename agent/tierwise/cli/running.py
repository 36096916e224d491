"""Commands that try a release in headless Chromium, or natively."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from tierwise.cli import native
from tierwise.cli.console import say, show, show_json, show_table
from tierwise.cli.native import ConfigFile, Native, Place, State
from tierwise.cli.options import AsJson, Settings, parse_settings
from tierwise.errors import TierwiseError
from tierwise.formats.schema import snake_keys
from tierwise.lab.devices.tiers import find_tier
from tierwise.native.video.feed import VIDEO_SUFFIXES
from tierwise.published import require_dist

TIER_HELP = "A test device, such as webgpu, webgl, wasm or low-memory."


def run(
    names: Annotated[
        list[str], Argument(metavar="FILE...", help="Natively also `camera`, a device or a URL.")
    ],
    tier: Annotated[list[str] | None, Option(help=f"{TIER_HELP} May be repeated.")] = None,
    settings: Settings = None,
    as_json: AsJson = False,
    is_native: Native = False,
    place: Place = None,
    config_file: ConfigFile = None,
    state: State = None,
    socket: Annotated[
        Path | None, Option(envvar="TIERWISE_SOCKET", help="Natively: a socket to publish on.")
    ] = None,
) -> None:
    """Run the release on images, or on every frame of videos."""
    _require_one_place(is_native, tier, place or config_file)
    if is_native:
        setup = native.Setup(place, config_file, settings, state)
        raise Exit(not native.serve(setup, names, socket, as_json))
    from tierwise.lab.devices.device import started_agent

    files = list(map(Path, names))
    for file in files:
        if not file.is_file():
            raise TierwiseError("missing_file", f"{file} is not a file. Check the path.")
    dist, config = require_dist(Path()), parse_settings(settings)
    rows, failed = [], False
    for name, emulation in {name: find_tier(name) for name in tier or ["default"]}.items():
        say(f"Starting the agent on {name}: {emulation.about}")
        with started_agent(dist, emulation, config) as agent:
            for file in files:
                try:
                    for result in agent.watch_file(file) if is_video(file) else [agent.infer(file)]:
                        if as_json:
                            show_json({"file": str(file), **snake_keys(result)})
                        else:
                            rows.append((name, _place(file, result), *_summary(result)))
                    agent.raise_reported()
                except TierwiseError as error:
                    say(f"error: {error}")
                    failed = True
    if rows:
        show_table(("device", "file", "tier", "plan", "label", "score", "latency"), rows)
    raise Exit(failed)


def probe(
    tier: Annotated[str, Option(help=TIER_HELP)] = "default",
    settings: Settings = None,
    as_json: AsJson = False,
    is_native: Native = False,
    place: Place = None,
    config_file: ConfigFile = None,
    state: State = None,
) -> None:
    """Print the descriptor, and every candidate plan with its reason."""
    _require_one_place(is_native, tier != "default", place or config_file)
    if is_native:
        explanation = snake_keys(native.explain(native.Setup(place, config_file, settings, state)))
    else:
        from tierwise.lab.devices.device import started_agent

        with started_agent(
            require_dist(Path()), find_tier(tier), parse_settings(settings)
        ) as agent:
            explanation = snake_keys(agent.explain())
    if as_json:
        show_json(explanation)
        return
    descriptor = explanation["descriptor"]
    facts = [(name, _backend(found)) for name, found in descriptor.pop("backends").items()]
    show_table(("descriptor", ""), [*descriptor.items(), *facts])
    show("")
    show_table(
        ("", "plan", "quality", "p95", "from", "memory", "reason"),
        map(_candidate, explanation["candidates"]),
    )
    if basis := explanation["candidates"][0].get("quality_basis"):
        show(f"\nQuality is {basis}.")


def _require_one_place(is_native: bool, has_tier: object, has_native_option: object) -> None:
    if is_native and has_tier:
        raise TierwiseError("bad_config", "--tier emulates a browser. Leave it out with --native.")
    if has_native_option and not is_native:
        raise TierwiseError("bad_config", "--release and --config need --native. Add it.")


def is_video(file: Path) -> bool:
    return file.suffix.lower() in VIDEO_SUFFIXES


def _place(file: Path, result: dict[str, Any]) -> str:
    moment = f" at {result['frame']['timestamp'] / 1000:.2f} s" if is_video(file) else ""
    return file.name + moment


def _summary(result: dict[str, Any]) -> tuple[str, ...]:
    plan, predictions = result["plan"], result.get("predictions", [])
    lines = [prediction for prediction in predictions if "text" in prediction]
    shown = lines or predictions[: 1 if result["task"] == "classify" else 6]
    events = [f"event {event['name']}" for event in result["events"]]
    return (
        plan["tier"],
        f"{plan['variant']} on {plan['backend']}" + (", over budget" if plan["overBudget"] else ""),
        "\n".join([p.get("text") or f"{p['label']} ({p['index']})" for p in shown] + events) or "-",
        "\n".join(f"{p.get('textScore', p['score']):.2f}" for p in shown),
        f"{result['latencyMs']:.0f} ms",
    )


def _backend(found: dict[str, Any]) -> str:
    if not found["available"]:
        return f"no: {found['reason']}"
    software = ["software"] if found["software"] is True else []
    name = [found["name"]] if found["name"] != "unknown" else []
    return ", ".join(["yes", *software, *name, *found["features"]])


def _candidate(row: dict[str, Any]) -> tuple[str, ...]:
    return (
        "*" if row["serving"] else "",
        row["id"],
        f"{row['quality']:.3f}" if row.get("quality_known", True) else "unknown",
        f"{row['expected_ms']:.0f} ms",
        row["source"],
        f"{row['memory_mb']} MB",
        row["reason"],
    )
