import subprocess

import pytest
from playwright.sync_api import expect

from tests.support import models
from tests.support.projects import CAT, make_project, painted, release_of
from tierwise.build.builder import build
from tierwise.build.report.page import PAGE
from tierwise.errors import TierwiseError
from tierwise.lab.devices.server import Site

LABEL = "</script><img src=x onerror=alert(1)>"
NAME = "<b>&{{ 1 }}.png"
PIXEL = """(canvas, share) =>
  [...canvas.getContext('2d').getImageData(share * canvas.width, canvas.height / 2, 1, 1).data]"""
# The overlay's colour for a left limb.
BONE_PIXELS = """(canvas) => {
  const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
  return new Uint32Array(data.buffer).filter((pixel) => pixel === 0xff2e9fff).length;
}"""


def test_the_page_draws_each_variant_keeps_text_as_text_and_stays_private(browsers, tmp_path):
    for name in (*(f"{index}.png" for index in range(7)), NAME):
        painted(
            tmp_path / "samples" / name,
            ("red", (0, 0, 200, 400)),
            size=(400, 400),
            background="blue",
        )
    source, said = models.with_labels(models.colour_segmenter(), ["red", "green", LABEL]), []
    model_keys = {"sizes": [64, 32, 1], "precisions": ["fp32"], "webgl_sizes": []}
    make_project(tmp_path, source, say=said.append, samples="samples", model=model_keys)
    assert any(line.endswith(str(tmp_path / PAGE)) for line in said)
    first = (tmp_path / PAGE).read_bytes()
    (tmp_path / PAGE).unlink()
    build(tmp_path)
    assert (tmp_path / PAGE).read_bytes() == first

    with browsers().new_page(viewport={"width": 360, "height": 700}) as page:
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / PAGE).as_uri())
        page.wait_for_selector("body[data-drawn]")
        for variant in ("fp32-64", "fp32-32"):
            canvas = page.locator(f"canvas[data-variant={variant}]").first
            bare, tinted = (canvas.evaluate(PIXEL, share) for share in (0.25, 0.75))
            assert bare[0] > 250 and bare[1] < 5, "class 0 is the background"
            assert tinted[0] > 100 and tinted[2] > 150
        text = page.inner_text("body")
        for expected in (f"{LABEL} 50%", NAME, "NHWC", "fp32-1: it agrees", "on 4 samples;"):
            assert expected in text
        assert "holds your samples" in text and "Fit to ship, if the pictures" in text
        page.get_by_text("fp32-1: it agrees").click()
        expect(page.locator("canvas[data-variant=fp32-1]").first).to_have_attribute("width", "600")
        assert page.locator("svg circle").count() == 2
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert [url for url in requests if not url.startswith("data:")] == [(tmp_path / PAGE).as_uri()]

    assert Site({"/": tmp_path}).find(f"/{PAGE.as_posix()}") is None
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    assert subprocess.run(["git", "check-ignore", "-q", PAGE], cwd=tmp_path).returncode == 0


def test_a_pipeline_has_one_page_with_every_plan_and_skeletons_that_enlarge(browsers, recipe):
    project = recipe("pose")
    assert list((project / PAGE).parent.glob("*.html")) == [project / PAGE]
    with browsers().new_page(viewport={"width": 375, "height": 700}) as page:
        page.goto((project / PAGE).as_uri())
        page.wait_for_selector("body[data-drawn]")
        variants, rows = release_of(project / "dist").variants, page.locator("#plans tbody tr")
        assert len(variants) > 1
        expect(rows).to_contain_text([f"{v.id}@compiled" for v in variants])
        expect(rows).to_contain_text([f"{v.quality:.3f}" for v in variants])
        expect(page.locator("#plans")).to_contain_text("budget 150 ms")
        expect(page.locator("#verdict h2")).to_have_text("Not yet shown to be fit to ship")
        assert "your samples" not in page.inner_text("body")
        assert page.evaluate("document.documentElement.scrollWidth") == 375

        # The detector has keypoints of its own, which the body's bones must not join.
        whole, detector, body = (
            [one.evaluate(BONE_PIXELS) for one in page.locator(f"#{part} canvas").all()]
            for part in ("results", "model", "body")
        )
        assert max(whole) > 20 and max(body) > 20 and max(detector) == 0
        place = whole.index(max(whole[:7]))
        page.locator("#results figure button").nth(place).click()
        assert page.locator("dialog canvas").evaluate(BONE_PIXELS) > 3 * whole[place]
        page.keyboard.press("ArrowRight")
        following = page.locator("#results figcaption small").nth(place + 1).inner_text()
        expect(page.locator("dialog p")).to_contain_text(following)
        page.keyboard.press("Escape")
        expect(page.locator("dialog")).to_be_hidden()


def test_a_failed_build_says_so_in_place_of_a_verdict(tmp_path):
    with pytest.raises(TierwiseError, match="Every variant was left out"):
        make_project(tmp_path, models.plain_classifier(), verify_images=[str(CAT)] * 2)
    page = (tmp_path / PAGE).read_text(encoding="utf-8")
    assert "The build failed" in page and "answers the verification pictures alike" in page
    assert "it to ship" not in page
