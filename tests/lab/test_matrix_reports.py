"""What the matrix's reports say of given results."""

import json

import pytest

from tierwise.lab.checks.matrix import TierResult
from tierwise.lab.checks.reports import write_reports

PLAN = {"variant": "int8-224", "backend": "wasm", "tier": "mid"}
FIGURES = {"plan": PLAN, "p50_ms": 100, "p95_ms": 300, "p99_ms": 300, "seconds": 40}
SKIPPED = TierResult("webgl", "", "skipped", ["no variant"], started_at="2026-03-04T05:06:07Z")


def ran(name="phone", latencies=(100, 300), budgets=None, **more):
    frames = {"latencies_ms": list(latencies), "budgets_ms": budgets or [200] * len(latencies)}
    return TierResult(name, "a device", **FIGURES, **frames, **more)


def pages(folder, *results):
    write_reports(folder, "a" * 64, list(results))
    html, markdown = ((folder / f"matrix.{kind}").read_text("utf-8") for kind in ("html", "md"))
    return html, markdown.replace("\\", "")


@pytest.mark.parametrize(
    ("statuses", "verdict", "words", "took"),
    [
        (["passed", "passed"], "passed", "Passed: 2 passed, 0 failed, 1 skipped.", "1 min 20 s"),
        (["passed", "failed"], "failed", "Failed: 1 passed, 1 failed, 1 skipped.", "1 min 20 s"),
        ([], "skipped", "No test device ran: 0 passed, 0 failed, 1 skipped.", "0 s"),
    ],
)
def test_they_state_the_verdict_and_the_time(tmp_path, statuses, verdict, words, took):
    for text in pages(tmp_path, SKIPPED, *(ran(status=status) for status in statuses)):
        assert words in text and f"began at 2026-03-04 05:06:07 UTC and took {took}." in text
    stored = json.loads((tmp_path / "matrix.json").read_text())
    assert (stored["verdict"], stored["seconds"]) == (verdict, 40 * len(statuses))


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        (
            ran(latencies=[100] * 19 + [300]),
            "1 of 20 frames over budget. The budget is for the p95",
        ),
        (ran(software_gpu=True, max_p95_ms=9), "over budget. Latency on a software GPU is not"),
        (ran(max_p95_ms=400), "p95 of 300 ms is within its max_p95_ms of 400 ms."),
        (ran(must_step_down=True), "It is meant to overrun"),
        (ran(), "To gate it, set expect.max_p95_ms"),
    ],
)
def test_they_say_why_a_tier_passed_with_late_frames(tmp_path, result, reason):
    assert all(reason in text for text in pages(tmp_path, result))


def test_they_excuse_neither_a_failure_nor_a_tier_that_was_on_time(tmp_path):
    results = ran(status="failed"), ran(latencies=[100])
    assert not any("passed with" in text for text in pages(tmp_path, *results))


def test_a_frame_is_red_only_if_it_missed_its_own_budget(tmp_path, browsers):
    heating = ran(latencies=[300, 100, 300], budgets=[60_000, 200, 200])
    html, markdown = pages(tmp_path, heating)
    assert "| 60000 → 200 | 1/3 |" in markdown
    with browsers().new_context(viewport={"width": 320, "height": 640}) as context:
        page = context.new_page()
        page.set_content(html)
        fills = page.eval_on_selector_all("rect", "all => all.map((r) => r.getAttribute('fill'))")
        assert fills == ["var(--good)", "var(--good)", "var(--bad)"]
        assert "Budget: 60000 → 200 ms. phone passed with 1 of 3" in page.inner_text("section")
        assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_a_failed_tiers_card_comes_first_and_says_why_even_with_no_frames(tmp_path, browsers):
    slow = ran("slow", status="failed", problems=["p95 is 300 ms, over max_p95_ms of 200 ms"])
    dead = TierResult("dead", "", "failed", ["No plan can serve"])
    html, _ = pages(tmp_path, ran(), SKIPPED, slow, dead)
    with browsers().new_context() as context:
        page = context.new_page()
        page.set_content(html)
        first, second, _, skipped = page.locator("section").all_inner_texts()
    assert slow.problems[0] in first and dead.problems[0] in second
    assert "no variant" in skipped
