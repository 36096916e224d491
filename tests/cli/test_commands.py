import json
import re
import subprocess
import sys
import urllib.request
from urllib.error import HTTPError

import pytest

from tests.support import models
from tests.support.projects import CAT, COFFEE, run_on_host, tierwise, tierwise_in_process
from tests.support.videos import save_video
from tierwise.cli.options import parse_settings

SEEK = """async (seconds) => {
  const video = Object.assign(document.createElement("video"), { src: "film.webm" });
  await new Promise((resolve) => (video.onloadeddata = resolve));
  video.currentTime = seconds;
  await new Promise((resolve) => (video.onseeked = resolve));
  return { seekableTo: video.seekable.end(0), at: video.currentTime };
}"""


def assert_short_error(outcome, expected):
    assert outcome.returncode == 1
    assert re.search(f"^error: .*{expected}", outcome.stderr, re.M), outcome.stderr
    assert "Traceback" not in outcome.stderr


def test_run_prints_one_result_a_line_and_goes_on_past_a_bad_image(tiny, tmp_path):
    (tmp_path / "broken.jpg").write_text("not a photo")
    files = (CAT, tmp_path / "broken.jpg", COFFEE)
    outcome = tierwise("run", *files, "--json", "--set", "variant=fp32-64", cwd=tiny.parent)
    assert_short_error(outcome, "broken.jpg .* is not an image")
    results = [json.loads(line) for line in outcome.stdout.splitlines()]
    expected = [run_on_host(tiny, "fp32-64", photo).top[0] for photo in (CAT, COFFEE)]
    assert [result["predictions"][0]["index"] for result in results] == expected
    assert results[0]["latency_ms"] > 0


def test_probe_gives_the_descriptor_and_every_candidate(tiny):
    found = json.loads(tierwise("probe", "--tier", "low-memory", "--json", cwd=tiny.parent).stdout)
    assert (found["descriptor"]["memory_mb"], found["descriptor"]["tier"]) == (2048, "low")
    assert [row["serving"] for row in found["candidates"]].count(True) == 1
    assert (
        "webgl is unavailable" in tierwise("probe", "--tier", "wasm-single", cwd=tiny.parent).stdout
    )


def test_serve_gives_a_working_page_and_seekable_videos_and_keeps_the_rest_private(tiny, browsers):
    (tiny.parent / ".env").write_text("secret")
    save_video(tiny.parent / "film.webm", [CAT, COFFEE] * 5, fps=1)
    (tiny.parent / "film.html").write_text('<video src="film.webm"></video>')
    command = [sys.executable, "-m", "tierwise", "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=tiny.parent, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://\S+", server.stderr.readline())[0]
            with browsers().new_context() as context:
                page = context.new_page()
                page.goto(url)
                page.get_by_text("Ready").wait_for(timeout=60_000)
                page.set_input_files("#photo", CAT)
                assert page.locator("li").first.inner_text().startswith("class ")
                assert page.evaluate("crossOriginIsolated")
                assert page.evaluate(SEEK, 7) == {"seekableTo": 10, "at": 7}
            assert "Access-Control-Allow-Origin" not in urllib.request.urlopen(url).headers
            for private in (".env", "tierwise.toml"):
                with pytest.raises(HTTPError, match="404"):
                    urllib.request.urlopen(url + private)
            assert "no page names it: '/tierwise.toml'" in server.stderr.readline()
        finally:
            server.terminate()


def test_no_chromium_says_how_to_get_one(tiny):
    outcome = tierwise("run", CAT, cwd=tiny.parent, TIERWISE_CHROMIUM="/no/such/browser")
    assert_short_error(outcome, "playwright install")


TEXT_MODEL = models.make_model([models.node("Relu", "ids", "y")], {"ids": [1, 8]}, {"y": [1, 8]})


@pytest.mark.parametrize(
    ("files", "arguments", "expected"),
    [
        ({}, "init p --model m.onnx", "m.onnx is not a file"),
        ({"m.onnx": b"<html>"}, "init p --model m.onnx", "not an ONNX model"),
        ({"m.onnx": b"version https://git-lfs.github"}, "init p --model m.onnx", "git lfs pull"),
        ({"m.onnx": TEXT_MODEL.SerializeToString()}, "init p --model m.onnx", "takes no image"),
        ({}, "build", "tierwise init"),
        ({"tierwise.toml": b"[model\n"}, "build", "not valid TOML.*line 1"),
        ({"tierwise.toml": b"[modle]\n"}, "build", 'Did you mean "model"'),
        ({}, "serve", "Run `tierwise build` first"),
        ({}, "run cat.jpg", "cat.jpg is not a file"),
    ],
)
def test_a_mistake_gets_a_short_error_with_its_cure(tmp_path, files, arguments, expected):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert_short_error(tierwise_in_process(*arguments.split(), cwd=tmp_path), expected)


def test_set_reads_lists_numbers_and_nested_keys():
    settings = ["backends=webgl,wasm", "budget_ms=50", "descriptor.backends.webgl.software=false"]
    assert parse_settings(settings) == {
        "backends": ["webgl", "wasm"],
        "budget_ms": 50,
        "descriptor": {"backends": {"webgl": {"software": False}}},
    }
