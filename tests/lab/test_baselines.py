import json
import re
import subprocess
import sys

from playwright.sync_api import expect

from tests.support.projects import tierwise


def test_a_tier_and_a_visiting_device_are_measured_and_the_file_steers_a_first_visit(
    tiny, tmp_path, browsers, host
):
    out = tmp_path / "baseline.json"
    options = ["--seconds", "0.2", "--out", str(out)]
    outcome = tierwise(
        "baseline", "--tier", "low-memory", "--variant", "int8-32", *options, cwd=tiny.parent
    )
    assert outcome.returncode == 0, outcome.stderr

    command = [
        sys.executable,
        "-m",
        "tierwise",
        "baseline",
        "--port",
        "0",
        "--variant",
        "fp32-64",
        *options,
    ]
    with subprocess.Popen(command, cwd=tiny.parent, stderr=subprocess.PIPE, text=True) as server:
        try:
            with browsers().new_context() as phone:
                page = phone.new_page()
                page.goto(re.search(r"http://\S+", server.stderr.readline())[0])
                expect(page.get_by_role("status")).to_contain_text("Done", timeout=60_000)
            next(line for line in server.stderr if "Saved" in line)
        finally:
            server.terminate()
    emulated, visitor = json.loads(out.read_text())["entries"]
    assert (emulated["plan"], emulated["device"]["memory_mb"]) == ("int8-32@wasm", 2048)
    assert visitor["plan"].startswith("fp32-64@wasm") and visitor["cold_p95_ms"] > 0

    hosting = host(tiny, isolated=True)
    hosting.cdn.answers["baseline.json"] = out.read_bytes()
    same_score = {"cpu_score": visitor["device"]["cpu_score"]}
    explanation = hosting.start(
        baseline="baseline.json", descriptor=same_score, variant="int8-32"
    ).explain()
    assert "were used" in explanation["baseline"]
    assert (
        next(c for c in explanation["candidates"] if c["id"] == visitor["plan"])["source"]
        == "baseline"
    )
