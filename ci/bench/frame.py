"""The time of a frame as the page sees it, beside a bare `session.run`."""

from typing import Any

from ci.bench.rig import at_most, bench_page, chromium, model_url, paired_ratio, spread

VARIANT = "int8-224"


def measure() -> dict[str, Any]:
    results = {}
    for threads in (1, 2):
        with chromium() as browser, bench_page(browser) as page:
            times = page.evaluate(
                "async (setup) => (await import('/frame.js')).compare(setup)",
                {"variant": VARIANT, "model": model_url(VARIANT), "threads": threads},
            )
        results[f"frame / bare session.run, {threads} thread(s)"] = at_most(
            1.2,
            paired_ratio(times["agent"], times["bare"]),
            **{f"{name}_ms": spread(values) for name, values in times.items()},
        )
    return results
