"""A state folder that is shared, or that is wiped."""

import hashlib
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.projects import republish
from tierwise.formats.memory import Memory, Note, Tuning
from tierwise.formats.schema import Reader, to_data
from tierwise.native.findings import Findings
from tierwise.native.locate import Locator
from tierwise.native.store import Store
from tierwise.native.telemetry.outbox import Outbox
from tierwise.published import file_url

# Opens a release as a starting box does, and stays until its standard input ends.
STARTING_BOX = """
import sys, pathlib
from tierwise.native.locate import Locator
from tierwise.native.store import Store
store = Store(pathlib.Path(sys.argv[1]))
print(Locator(store, sys.argv[2], {}).latest().id, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def publish(tiny, tmp_path):
    """Makes `tmp_path / folder` a dist/ whose release has one file of its own."""

    def published(folder, text):
        sha256 = hashlib.sha256(text.encode()).hexdigest()
        script = {"uri": f"{text}.py", "sha256": sha256, "size": len(text)}
        shutil.rmtree(tmp_path / folder, ignore_errors=True)
        dist = republish(tiny, tmp_path / folder, lambda release: release.update(script=script))
        (dist / script["uri"]).write_text(text)
        return dist

    return published


def serve(dist):
    """Does to the state folder what a box does as it starts. It runs until `store` is dropped."""
    store = Store(dist.with_name("state"))
    locator = Locator(store, str(dist), {"--set": {"spare_cache_mb": 0}})
    deployment = locator.latest()
    store.fetch(script := deployment.release.script, file_url(script, deployment.base, None))
    locator.mark_good(deployment.version)
    locator.settle_on(deployment)
    return store


def scripts_in(state):
    return sorted(p.read_text() for p in (state / "files").iterdir() if p.stat().st_size < 10)


def test_releases_that_share_a_folder_keep_their_files_until_nothing_needs_them(publish, tmp_path):
    state = tmp_path / "state"
    serve(publish("door", "door1"))
    running = serve(publish("gate", "gate1"))
    assert scripts_in(state) == ["door1", "gate1"]
    serve(publish("gate", "gate2"))
    assert scripts_in(state) == ["door1", "gate1", "gate2"]
    del running
    serve(tmp_path / "gate")
    assert scripts_in(state) == ["door1", "gate2"]
    for note in state.glob("*-*.json"):
        os.utime(note, (0, 0))
    serve(tmp_path / "gate")
    assert scripts_in(state) == ["gate2"]


def test_another_process_keeps_its_release_until_it_is_killed(publish, tmp_path):
    command = [sys.executable, "-c", STARTING_BOX, tmp_path / "state", publish("door", "door")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        its_release = tmp_path / "state/files" / other.stdout.readline().decode().strip()
        serve(publish("gate", "gate"))
        assert its_release.is_file()
        other.kill()
    serve(tmp_path / "gate")
    assert not its_release.exists()


def test_batches_that_are_wiped_are_counted_and_later_ones_are_stored(tmp_path):
    store = Store(tmp_path / "state")
    outbox = Outbox(store, "http://collector.test", lambda *_: None)
    for sequence in range(3):
        if sequence == 2:
            shutil.rmtree(store.folder)
        outbox.add({"visit": "a", "sequence": sequence})
    [stored] = map(store.read, store.folder.glob("telemetry/*/*.json"))
    assert stored["batch"] == {"visit": "a", "sequence": 2, "lost_batches": 2}


def test_a_running_service_does_not_write_over_a_recalibration(tmp_path):
    def store(findings, tuning=None, **notes):
        findings.write({"memory": to_data(Memory("box", notes, Tuning(tuning)))})

    def stored():
        return Reader("test").read(Memory, Findings(Store(tmp_path), "id").read())

    service, recalibration = (Findings(Store(tmp_path), "id") for _ in range(2))
    old = {"slow": Note(1, run_ms=90), "wrong": Note(1, wrong_answer="failed")}
    store(service, 4, **old)
    recalibration.forget()
    store(service, 4, **old)
    assert stored() == Memory("box")

    store(recalibration, slow=Note(2, run_ms=9))
    store(service, 4, slow=Note(3, run_ms=90), wrong=old["wrong"], new=Note(3, run_ms=5))
    assert stored() == Memory("box", {"slow": Note(2, run_ms=9), "new": Note(3, run_ms=5)})

    shutil.rmtree(tmp_path)
    store(service, 4, **old)
    assert stored() == Memory("box", old, Tuning(4))


def test_frames_from_files_do_not_vouch_for_another_camera(tiny, tmp_path):
    config = tmp_path / "config.json"
    locator = Locator(Store(tmp_path), str(tiny), {"--set": {"config": str(config)}})
    for text in ('{"top_k": 1}', '{"top_k": 2}', '{"camera": {"device": "untried"}}'):
        config.write_text(text)
        locator.mark_good_without_a_camera(locator.latest())
    assert locator.last_good.config == {"top_k": 2}


@pytest.mark.may_skip
@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="it needs root")
def test_what_root_stores_in_a_services_folder_belongs_to_the_service(tmp_path):
    (state := tmp_path / "state").mkdir()
    os.chown(state, 4321, 4321)
    Findings(Store(state), "id").forget()
    assert (state / "memory/id.json").is_file()
    assert {path.stat().st_uid for path in state.rglob("*")} == {4321}
