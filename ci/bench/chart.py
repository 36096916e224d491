"""`python -m ci.bench.chart` draws the README's chart from the last run of `recipes`."""

import json
from typing import Any

from ci.bench.recipes import TARGETS
from ci.bench.rig import BUILD

CHART = BUILD.parent / "docs" / "frames.svg"
WIDTH, LEFT, LONGEST, TOP, ROW, BAR = 640, 100, 400, 52, 42, 15
OURS, THEIRS = "#0b62d6", "#9aa3af"


def chart(figures: dict[str, Any]) -> str:
    rows = [(recipe, figures[f"{recipe}: frame / MediaPipe"]) for recipe in TARGETS]
    rows.sort(key=lambda row: row[1]["value"])
    scale = LONGEST / max(_times(figure)[1] for _, figure in rows)
    parts = [
        _text(16, 26, "Time of a frame, on one CPU thread", 'font-weight="600" font-size="15"'),
        _bar(330, 14, BAR, OURS, "Tierwise"),
        _bar(420, 14, BAR, THEIRS, "MediaPipe"),
        _text(WIDTH - 16, 26, "ratio", 'text-anchor="end"'),
    ]
    for index, (recipe, figure) in enumerate(rows):
        top, (ours, theirs) = TOP + ROW * index, _times(figure)
        ratio = f"{figure['value']:.2f}"
        parts += [
            _text(16, top + BAR + 5, recipe),
            _bar(LEFT, top, ours * scale, OURS, f"{ours:.1f} ms"),
            _bar(LEFT, top + BAR + 1, theirs * scale, THEIRS, f"{theirs:.1f} ms"),
            _text(WIDTH - 16, top + BAR + 5, ratio, 'text-anchor="end" font-weight="600"'),
        ]
    size = f'width="{WIDTH}" height="{TOP + ROW * len(rows)}"'
    font = 'font-family="system-ui, sans-serif" font-size="13" fill="#1f2328"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>'
    return "\n".join([head, f'<rect {size} rx="6" fill="#fff"/>', *parts, "</svg>\n"])


def _times(figure: dict[str, Any]) -> tuple[float, float]:
    return figure["tierwise_ms"]["median"], figure[f"{figure['peer']}_ms"]["median"]


def _bar(x: float, y: float, length: float, colour: str, label: str) -> str:
    bar = f'<rect x="{x}" y="{y}" width="{length:.0f}" height="{BAR}" fill="{colour}"/>'
    return bar + _text(x + length + 6, y + BAR - 3, label)


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{words}</text>'


if __name__ == "__main__":
    CHART.write_text(chart(json.loads((BUILD / "bench.json").read_text())["recipes"]))
