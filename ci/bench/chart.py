"""`python -m ci.bench.chart` draws `docs/performance.svg` from `build/bench.json`."""

import json

from ci.bench.rig import BUILD

NAMES = {"tierwise": "Tierwise", "transformers": "transformers.js", "bare": "bare session.run"}
COLOURS = {"tierwise": "#0f8b80", "transformers": "#d98a1f", "bare": "#8a93a0"}
PANELS = (
    ("A 720p frame, one thread", "frame", "frame / bare, 1 thread(s)"),
    ("First result, empty cache, loopback", "start", "first result / transformers.js, loopback"),
    ("First result at 20 Mbit/s", "start", "first result / transformers.js, 20 Mbit/s"),
    ("First result on a second visit", "start", "first result / transformers.js, second visit"),
)
WIDTH, LEFT, LONGEST_BAR, ROW = 640, 130, 420, 22

report, shapes, y = json.loads((BUILD / "bench.json").read_bytes()), [], 8
for title, benchmark, measure in PANELS:
    figures = report[benchmark][measure]
    times = {name: figures[f"{name}_ms"] for name in NAMES if f"{name}_ms" in figures}
    scale = LONGEST_BAR / max(time["q3"] for time in times.values())
    shapes.append(f'<text x="12" y="{y + 16}" font-weight="600">{title}</text>')
    for name, time in times.items():
        y += ROW
        low, high = (round(LEFT + scale * time[key]) for key in ("q1", "q3"))
        shapes += [
            f'<text x="12" y="{y + 16}">{NAMES[name]}</text>',
            f'<rect x="{LEFT}" y="{y + 4}" width="{scale * time["median"]:.0f}" height="15" '
            f'fill="{COLOURS[name]}"/>',
            f'<path d="M{low} {y + 11.5}H{high}" stroke="#222"/>',
            f'<text x="{high + 8}" y="{y + 16}">{time["median"]:,.0f} ms</text>',
        ]
    y += ROW + 10
(BUILD.parent / "docs" / "performance.svg").write_text(
    f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" '
    'font-family="system-ui, sans-serif" font-size="13" fill="#222">\n'
    '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(shapes) + "\n</svg>\n"
)
