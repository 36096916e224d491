"""A box that is upgraded keeps what the released commit left in its state folder."""

import json
import shutil
from types import SimpleNamespace

import pytest

from tests.released.comparing import lost, shape
from tests.released.projects import WRONG, assert_finds_the_red_square, with_a_wrong_plan
from tests.released.versions import TODAY
from tests.support.fleet import Collector, wait_until
from tierwise.published import current_id


@pytest.fixture(scope="module")
def past_run(released, project, tmp_path_factory):
    """The released commit served two photos here while its collector was away, and timed its plans."""
    folder = tmp_path_factory.mktemp("box")
    dist = with_a_wrong_plan(project / "dist", folder / "dist")
    collector = Collector(folder / "fleet.db")
    config = {"release": current_id(dist), "collector": collector.url}
    (folder / "box.json").write_text(json.dumps({**config, "canary": canary(0)}))
    photo = project / "samples/red.png"
    lines = on_box(released, folder, "run", "--native", photo, photo)
    on_box(released, folder, "recalibrate", "--json")
    assert list(folder.glob("state/telemetry/*/*.json"))
    lot = json.loads((folder / "state/lot.json").read_text())["lot"]
    shutil.copytree(folder / "state", folder / "state-as-left")
    return SimpleNamespace(
        folder=folder, collector=collector, config=config, photo=photo, lines=lines, lot=lot
    )


@pytest.fixture
def box(past_run):
    shutil.rmtree(past_run.folder / "state")
    shutil.copytree(past_run.folder / "state-as-left", past_run.folder / "state")
    return past_run


def canary(share):
    return {"release": "0" * 64, "share": share}


def on_box(version, folder, *arguments):
    printed = version.tierwise(
        *arguments, "--config", "box.json", cwd=folder, TIERWISE_STATE="state"
    )
    return [json.loads(line) for line in printed.splitlines()]


def test_it_serves_as_before_keeps_its_lot_and_sends_its_queue(box):
    config = {**box.config, "canary": canary(box.lot), "cohort": "later"}
    (box.folder / "box.json").write_text(json.dumps(config))
    with box.collector:
        lines = on_box(TODAY, box.folder, "run", "--native", box.photo)
        [row] = wait_until(lambda: [r for r in box.collector.report() if not r["cohort"]], 20)
    assert row["count"] == 2

    then, now = ({line["type"]: line for line in each[::-1]} for each in (box.lines, lines))
    assert_finds_the_red_square(now["result"])
    assert then.pop("plan_failed")["plan"] and "plan_failed" not in now
    assert lost(shape(then), shape(now)) == []
    assert json.loads((box.folder / "state/lot.json").read_text())["lot"] == box.lot


def test_it_falls_back_on_its_last_good_release_and_remembers_each_plan(box):
    canary_only = {**box.config, "canary": canary(box.lot + 1e-9)}  # whose release is not cached
    (box.folder / "box.json").write_text(json.dumps(canary_only))
    (box.folder / "dist").rename(box.folder / "away")
    try:
        [explanation] = on_box(TODAY, box.folder, "probe", "--native", "--json")
    finally:
        (box.folder / "away").rename(box.folder / "dist")
    assert explanation["release"] == box.config["release"]
    candidates = {row["id"]: row for row in explanation["candidates"]}
    # The plan that serves was timed again as it was verified.
    spares = [r for r in candidates.values() if r["status"] == "fits" and not r["serving"]]
    # The agent distrusts a smaller size's time if, by chance, it is no less than a larger size's.
    assert {spare["source"] for spare in spares if "-256@" in spare["id"]} == {"remembered"}
    then, now = (
        json.loads(next(box.folder.glob(f"{state}/memory/*.json")).read_text())["memory"]["notes"]
        for state in ("state-as-left", "state")
    )
    for spare in spares:
        assert now[spare["id"]]["run_ms"] == then[spare["id"]]["run_ms"] > 0
    assert "on an earlier visit" in candidates[f"{WRONG}@cpu"]["reason"]
