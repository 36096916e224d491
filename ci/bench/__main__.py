"""`python -m ci.bench [NAME...]` runs benchmarks, and updates `build/bench.json`."""

import importlib
import json
import sys

from ci.bench.rig import BUILD

BENCHMARKS = (
    "models",
    "recipes",
    "sources",
    "first_result",
    "pipelines",
    "start",
    "frame",
    "page",
    "native",
    "governor",
    "steady",
    "gpu_loss",
    "leak",
    "envelope",
    "collector",
    "rebuild",
)
REPORT = BUILD / "bench.json"

chosen = sys.argv[1:]
report = json.loads(REPORT.read_text()) if chosen and REPORT.exists() else {}
for name in chosen or BENCHMARKS:
    report[name] = importlib.import_module(f"ci.bench.{name}").measure()
    REPORT.write_text(json.dumps(report, indent=1))
    for measure, result in report[name].items():
        verdict = {True: "met", False: "MISSED", None: ""}[result.get("met")]
        print(
            f"{measure:72} {result['value']:>9} {result.get('target', ''):10} {verdict}", flush=True
        )
