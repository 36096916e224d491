"""The manual's commands, run as they are written but for their addresses."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest
from playwright.sync_api import expect
from typer.main import get_command

from tests.support import models
from tests.support.boxes import NetworkCamera, RunningBox
from tests.support.fleet import free_port, wait_until
from tests.support.hosting import ScriptedServer, is_listening
from tests.support.manual import PAGES, ROOT, blocks
from tests.support.projects import CAT, COFFEE, tierwise
from tests.support.videos import save_video
from tierwise.assets import PHOTOS
from tierwise.cli.main import app
from tierwise.lab.devices.server import Site


def commands(sample):
    return [shlex.split(line.removeprefix("$ "), comments=True) for line in sample.splitlines()]


def run(lines, folder):
    """Gives the folder that they end in, and what they printed."""
    printed = ""
    for program, *arguments in lines:
        if program == "cd":
            folder /= arguments[0]
            continue
        outcome = tierwise(*arguments, cwd=folder, TIERWISE_STATE=str(folder / "state"))
        assert (program, outcome.returncode) == ("tierwise", 0), outcome.stdout + outcome.stderr
        printed += outcome.stdout
    return folder, printed


def test_three_commands_and_a_tag_make_a_page_on_another_origin(host, camera, tmp_path):
    *making, (_, *serving) = commands(blocks("README.md", "sh")[0])
    folder, _ = run(making, tmp_path)
    port, hosting = free_port(), host(folder / "dist", camera)
    command = [sys.executable, "-m", "tierwise", *serving, "--port", str(port)]
    hosting.callback(hosting.enter_context(subprocess.Popen(command, cwd=folder)).terminate)
    wait_until(lambda: is_listening(port))
    hosting.origin.answers["/page"] = (
        blocks("README.md", "html")[0].replace(":8000", f":{port}").encode()
    )
    page = hosting.open().page
    expect(page.locator(".tierwise-overlay")).to_contain_text("on compiled", timeout=60_000)
    page.close()

    deploying = blocks("docs/deploying.md", "sh")[0]
    deploying = deploying.replace("https://cdn.example.com", hosting.cdn.url)
    building, examining = commands(deploying.replace("https://www.example.com", hosting.origin.url))
    hosting.origin.answers["/page"] = run([building], folder)[1].encode()
    assert "isolation" in run([examining], folder)[1]
    assert hosting.fetched(".weights")


@pytest.mark.slow
def test_the_commands_of_bring_your_own_model(tmp_path):
    models.save(models.colour_yolo(), tmp_path / "model.onnx")
    (tmp_path / "metadata.yaml").write_text("author: Ultralytics\ntask: detect\n")
    shutil.copytree(PHOTOS, tmp_path / "samples")
    shutil.copy(CAT, tmp_path / "photo.jpg")
    _, printed = run(commands(blocks("docs/models.md", "sh")[0]), tmp_path)
    assert "photo.jpg" in printed and "-256@wasm" in printed


def test_the_commands_of_a_box(tiny, tmp_path):
    (tmp_path / "dist").symlink_to(tiny)
    (tmp_path / "box.json").write_text('{"top_k": 1}')
    shutil.copy(CAT, tmp_path / "photo.jpg")
    save_video(tmp_path / "clip.mp4", [CAT, COFFEE])
    server = ScriptedServer(Site({"/dist/": tiny}))
    camera = server.answers["/stream"] = NetworkCamera()
    sample = re.sub(
        r"rtsp://camera|https://cdn.example.com", server.url, blocks("docs/native.md", "sh")[0]
    )
    _, of_files, of_a_stream = commands(sample.replace("box.json", str(tmp_path / "box.json")))
    assert run([of_files], tmp_path)[1].count('"predictions"') == 3
    with server.running():
        box = RunningBox(*of_a_stream[3:], "--state", tmp_path / "state")
        try:
            assert len(box.next()["predictions"]) == 1
        finally:
            camera.is_filming = False
            box.end()


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    def complaints(unit):
        path = tmp_path / "tierwise@video0.service"
        path.write_text(re.sub(r"/opt/tierwise/bin/tierwise|/bin/kill", sys.executable, unit))
        command = ["systemd-analyze", "verify", path]
        outcome = subprocess.run(command, capture_output=True, text=True, timeout=60)
        return outcome.stderr if outcome.returncode or path.name in outcome.stderr else None

    if obstacle := complaints(f"[Service]\nExecStart={sys.executable}\n"):
        pytest.skip(f"systemd can verify no unit here: {obstacle}")
    [unit] = blocks("docs/native.md", "ini")
    assert complaints(unit) is None
    assert complaints(unit.replace("KillMode", "KilMode"))


@pytest.mark.parametrize("page", PAGES)
def test_every_command_flag_target_and_extra_that_a_page_names_exists(page):
    text = (ROOT / page).read_text()
    for words in re.findall(r"(?:^|`|\$ |bin/)tierwise ([a-z][^`#\n]*)", text, re.MULTILINE):
        command, words = get_command(app), words.split()
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        flags = {flag for parameter in command.params for flag in parameter.opts}
        assert {word for word in words if word.startswith("--")} <= flags
    targets = re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:^|`)make (\w+)", text, re.MULTILINE)) <= set(targets)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert set(re.findall(r'"\.\[(\w+)\]"', text)) <= set(project["optional-dependencies"])
