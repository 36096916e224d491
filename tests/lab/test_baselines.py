import json
import re
import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.support.projects import tierwise, tierwise_in_process

RELOAD_HALF_WAY = """new MutationObserver(() => {
  const [first] = JSON.parse(localStorage["tierwise:baseline"] ?? "{}").plans ?? [];
  if (!first?.sustainedP95Ms || sessionStorage.firstMs) return;
  sessionStorage.firstMs = first.sustainedP95Ms;
  location.reload();
}).observe(document, { childList: true, subtree: true });"""


@contextmanager
def serving(project, out, *options, port=0):
    """Gives the link that `tierwise baseline` prints."""
    options = (*options, "--port", port, "--seconds", 0.2, "--variant", "fp32-64", "--out", out)
    command = [sys.executable, "-m", "tierwise", "baseline", *map(str, options)]
    with subprocess.Popen(command, cwd=project, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://\S+", server.stderr.readline())[0]
        finally:
            server.terminate()


def says(page, text):
    expect(page.get_by_role("status")).to_contain_text(text, timeout=60_000)


def entries(path):
    return json.loads(path.read_text())["entries"]


def test_a_tier_and_a_visiting_device_are_measured_and_the_file_steers_both_kinds_of_page(
    tiny, tmp_path, browsers, host
):
    out = tmp_path / "baseline.json"
    options = ["--tier", "low-memory", "--variant", "int8-32", "--seconds", "0.2", "--out", out]
    outcome = tierwise("baseline", *options, cwd=tiny.parent)
    assert outcome.returncode == 0, outcome.stderr

    with (
        serving(tiny.parent, out, "--set", "threads=2", "--set", "backends=compiled") as link,
        browsers().new_context() as phone,
    ):
        page = phone.new_page()
        page.add_init_script(RELOAD_HALF_WAY)
        page.goto(link)
        says(page, "The results are saved")
        first_ms = page.evaluate("Number(sessionStorage.firstMs)")
    emulated, threaded, single = entries(out)
    assert (emulated["plan"], emulated["device"]["memory_mb"]) == ("int8-32@wasm", 2048)
    assert (threaded["plan"], single["plan"]) == ("fp32-64@compiledx2", "fp32-64@compiled")
    assert threaded["sustained_p95_ms"] == first_ms and single["cold_p95_ms"] > 0

    for isolated, entry in ((True, threaded), (False, single)):
        hosting = host(tiny, isolated=isolated)
        hosting.cdn.answers["baseline.json"] = out.read_bytes()
        same_score = {"cpu_score": entry["device"]["cpu_score"]}
        explanation = hosting.start(
            baseline="baseline.json", descriptor=same_score, variant="int8-32", threads=2
        ).explain()
        assert "were used" in explanation["baseline"]
        sources = {row["id"]: row["source"] for row in explanation["candidates"]}
        assert sources[entry["plan"]] == "baseline"


def test_results_that_cannot_be_saved_are_kept_until_they_are(tiny, tmp_path, browsers):
    out, blocker = tmp_path / "baseline.json", tmp_path / ".baseline.json.partial"
    with browsers().new_context() as phone:
        page = phone.new_page()
        with serving(tiny.parent, out, "--set", "threads=1", "--set", "backends=wasm") as link:
            page.goto(f"{link}-mistyped")
            says(page, "This link is not valid")
            assert page.evaluate("window.agent") is None

            blocker.mkdir()
            page.goto(link)
            says(page, "Cannot write")
            assert "saved" not in page.inner_text("body") and not out.exists()
            page.reload()
            says(page, "Cannot write")
        page.get_by_role("button", name="Try again").click()
        says(page, "does not answer")
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        download.value.save_as(tmp_path / "download.json")

        def lose_the_answer(route):
            route.fetch()
            route.abort()

        blocker.rmdir()
        with serving(tiny.parent, out, port=re.search(r":(\d+)/", link)[1]) as new_link:
            page.route("**/results", lose_the_answer, times=1)
            page.clock.install()
            page.goto(new_link)
            says(page, "does not answer")
            page.clock.fast_forward(10_000)  # it tries again by itself
            says(page, "The results are saved")
        assert page.evaluate("[window.agent, localStorage['tierwise:baseline']]") == [None, None]
    assert [(entry["plan"], entry["runs"]) for entry in entries(out)] == [("fp32-64@wasm", 1)]

    merging = ("baseline", "--merge", "download.json", "--out", "merged.json")
    for said in ("Saved in", "has these results already"):
        outcome = tierwise_in_process(*merging, cwd=tmp_path)
        assert outcome.returncode == 0 and said in outcome.stderr
        assert entries(tmp_path / "merged.json") == entries(out)


def test_a_dropped_connection_fails_no_plan_and_the_run_goes_on_when_it_is_back(
    tiny, tmp_path, browsers
):
    out = tmp_path / "baseline.json"
    options = ("--variant", "int8-32", "--set", "threads=1", "--set", "backends=wasm")
    with serving(tiny.parent, out, *options) as link, browsers().new_context() as phone:
        page = phone.new_page()
        phone.route("**/files/*int8*", lambda route: route.abort())
        page.goto(link)
        says(page, "This page keeps trying")
        assert "Could not fetch" in page.inner_text("body")
        assert "failed" not in page.inner_text("table") and not out.exists()
        phone.unroute_all()
        says(page, "Done. The results are saved")

        asked, figures = [], page.inner_text("table")
        phone.on("request", lambda request: asked.append(request.method))
        other_tab = phone.new_page()
        other_tab.goto(link)
        says(other_tab, "Done. The results are saved")
        page.evaluate("localStorage.clear()")
        page.reload()
        says(page, "Done. The results are saved")
        assert page.inner_text("table") == figures and "POST" not in asked
        phone.route("**/job", lambda route: route.abort())
        page.get_by_role("button", name="Measure again").click()
        says(page, "does not answer")
    assert [entry["plan"] for entry in entries(out)] == ["fp32-64@wasm", "int8-32@wasm"]


def test_what_could_never_be_saved_is_refused_at_once(tiny, tmp_path):
    (empty := tmp_path / "empty.json").write_text('{"format": 1, "entries": []}')
    out = tmp_path / "baseline.json"
    for options, cause in (
        (("--variant", "int8-69", "--out", out), 'Did you mean "int8-64"'),
        (("--out", empty / "baseline.json"), "Cannot write"),
        (("--merge", empty, "--out", out), "Nothing was measured"),
    ):
        outcome = tierwise_in_process("baseline", *options, cwd=tiny.parent)
        assert outcome.returncode and cause in outcome.stderr
    assert not out.exists()
