import subprocess

from tests.support import models
from tests.support.projects import make_project, painted
from tierwise.build.report.page import PAGE
from tierwise.lab.devices.server import Site

LABEL = "</script><img src=x onerror=alert(1)>"
NAME = "<b>&{{ 1 }}.png"
PIXEL = "(canvas, [x, y]) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]"


def test_the_page_draws_each_variant_keeps_text_as_text_and_stays_private(browsers, tmp_path):
    for name in (*(f"{index}.png" for index in range(7)), NAME):
        painted(
            tmp_path / "samples" / name,
            ("red", (0, 0, 200, 400)),
            size=(400, 400),
            background="blue",
        )
    source, said = models.with_labels(models.colour_segmenter(), ["red", "green", LABEL]), []
    ladder = {"sizes": [64, 32, 1], "precisions": ["fp32"], "webgl_sizes": []}
    make_project(tmp_path, source, say=said.append, samples="samples", model=ladder)
    assert any(line.endswith(str(tmp_path / PAGE)) for line in said)

    with browsers().new_page(viewport={"width": 360, "height": 700}) as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / PAGE).as_uri())
        page.wait_for_selector("body[data-drawn]")
        for variant in ("fp32-64", "fp32-32"):
            canvas = page.locator(f"canvas[data-variant={variant}]").first
            bare, tinted = (canvas.evaluate(PIXEL, [x, 200]) for x in (100, 300))
            assert bare[0] > 250 and bare[1] < 5, "class 0 is the background"
            assert tinted[0] > 100 and tinted[2] > 150
        text = page.inner_text("body")
        for expected in (f"{LABEL} 50%", NAME, "NHWC", "fp32-1: it agrees", "on 4 samples;"):
            assert expected in text
        assert page.locator("svg circle").count() == 2
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert [url for url in requests if not url.startswith("data:")] == [(tmp_path / PAGE).as_uri()]

    assert Site({"/": tmp_path}).find(f"/{PAGE.as_posix()}") is None
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    assert subprocess.run(["git", "check-ignore", "-q", PAGE], cwd=tmp_path).returncode == 0
