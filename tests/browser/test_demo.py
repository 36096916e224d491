import re
import socket
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from ci.demo import COLLECTOR_ABOVE_PAGE, ROOT, Demo
from tests.support.hosting import OPTIMISING
from tests.support.projects import COFFEE
from tierwise.assets import PHOTOS

PHONE = {"width": 360, "height": 700}
# Of one frame of 100 ms, after the budget has changed.
IS_BAR_RED = """async ([firstBudgetMs, laterBudgetMs]) => {
  const { Chart } = await import("/chart.js"), canvas = document.getElementById("chart");
  const chart = Object.assign(new Chart(canvas), { budgetMs: firstBudgetMs });
  chart.add(100, false);
  chart.budgetMs = laterBudgetMs;
  chart.draw();
  const [red, green] = canvas.getContext("2d").getImageData(canvas.width - 5, canvas.height - 24, 1, 1).data;
  return red > green;
}"""


@pytest.fixture
def demo(show, camera, resnet):
    page = show("demo", resnet, camera + OPTIMISING, viewport=PHONE)
    expect(page.locator("#camera")).to_be_enabled(timeout=60_000)
    return page


def test_the_demo_works_by_keyboard_on_a_phone_sized_screen(demo):
    slider_top = "document.getElementById('budget').getBoundingClientRect().top + scrollY"
    top = demo.evaluate(slider_top)
    demo.keyboard.press("Tab")
    demo.keyboard.press("Enter")
    expect(demo.locator("#predictions li").first).to_contain_text("cat", timeout=30_000)
    # A quick machine could fit the slider's own least budget.
    demo.evaluate("Object.assign(document.getElementById('budget'), { min: 1, step: 1 }).id")
    for key in ("Tab", "Tab", "Home"):
        demo.keyboard.press(key)
    expect(demo.locator("#budget-text")).to_have_text("1 ms")
    expect(demo.locator("#plan")).to_contain_text("-96 on compiled, over budget", timeout=30_000)
    expect(demo.locator("#p95")).to_have_text(re.compile(r"\d+ ms"), timeout=30_000)
    assert demo.evaluate(slider_top) == top
    assert demo.locator("main").inner_text().count("p95") == 1
    for _ in range(2):
        demo.evaluate("document.getElementById('predictions').replaceChildren()")
        demo.set_input_files("#file", COFFEE)
        expect(demo.locator("#predictions li").first).to_contain_text("espresso", timeout=30_000)
        expect(demo.locator("#file")).to_have_value("")
    assert demo.evaluate("document.documentElement.scrollWidth") == 360
    left, right = demo.evaluate(
        """() => {
          const { left, right } = document.querySelector(".serving :last-child").getBoundingClientRect();
          return [left, right];
        }"""
    )
    assert left < 60 and 280 < right < 360, "a reason takes the card's width"


def test_results_go_with_a_lost_camera_and_a_refused_file(show, camera, tiny):
    page = show("demo", tiny, camera)

    def expect_results_to_go(cause, *arguments):
        expect(page.locator("#predictions li")).to_have_count(5, timeout=30_000)
        cause(*arguments)
        expect(page.locator("#problem")).not_to_be_empty()
        expect(page.locator("#predictions li")).to_have_count(0)
        expect(page.locator("#picture")).to_be_hidden()

    page.click("#camera", timeout=60_000)
    expect_results_to_go(page.evaluate, "unplug()")
    page.set_input_files("#file", COFFEE)
    expect_results_to_go(page.set_input_files, "#file", __file__)


def test_a_camera_that_was_stopped_stays_off_after_a_reload(show, camera, tiny):
    page = show("demo", tiny, camera)
    page.evaluate("location.hash = 'camera'")
    page.reload()
    page.get_by_role("button", name="Stop camera").click(timeout=60_000)
    page.reload()
    expect(page.locator("#camera")).to_be_enabled(timeout=60_000)
    expect(page.locator("#camera")).to_have_text("Start camera")


def test_a_photo_with_no_face_says_so(show, recipe):
    page = show("demo", recipe("face") / "dist")
    expect(page.locator("#camera")).to_be_enabled(timeout=60_000)
    page.set_input_files("#file", COFFEE)
    expect(page.get_by_text("Nothing found")).to_be_visible(timeout=30_000)
    page.set_input_files("#file", PHOTOS / "astronaut.jpg")
    expect(page.locator("#predictions")).to_contain_text("face", timeout=30_000)
    expect(page.get_by_text("Nothing found")).to_be_hidden()


def test_the_chart_has_a_scale_of_round_numbers(show, tmp_path):
    written = show("demo", tmp_path).evaluate(
        """async () => {
          const { Chart } = await import("/chart.js"), texts = [];
          const chart = Object.assign(new Chart(document.getElementById("chart")), { budgetMs: 75 });
          CanvasRenderingContext2D.prototype.fillText = (text) => texts.push(text);
          chart.add(170, false);
          return texts;
        }"""
    )
    assert [text for text in written if "ms" in text] == [
        f"{ms} ms" for ms in (0, 50, 100, 150, 200, 75)
    ]
    assert {"latest", "\N{MINUS SIGN}40 s"} < set(written)


def test_a_frame_keeps_the_colour_of_the_budget_that_it_had(show, tmp_path):
    page = show("demo", tmp_path)
    assert page.evaluate(IS_BAR_RED, [50, 200])
    assert not page.evaluate(IS_BAR_RED, [200, 50])


@pytest.mark.parametrize("below", [0, COLLECTOR_ABOVE_PAGE], ids=["page", "collector"])
def test_a_taken_port_is_named_with_the_way_to_move_the_demo(below):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        command = [sys.executable, "-m", "ci.demo", "--port", str(port - below)]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert done.stderr.startswith(f"error: Cannot listen on 127.0.0.1:{port}: another program")
    assert "make demo PORT=" in done.stderr


def test_a_recipe_is_built_when_it_is_first_chosen(browsers, camera, tiny, resnet, tmp_path):
    """Releases that the tests have anyway stand in, and a build links to one once it is let go."""
    asked, gate = [], tmp_path / "go"
    script = 'echo "Step 1"; until [ -e "$1" ]; do sleep 0.05; done; ln -s "$2" "$3"'
    dists = {name: tmp_path / name for name in ("face-mesh", "hands", "classify")}

    def command(name):
        asked.append(name)
        if name == "hands":
            return ["sh", "-c", "echo '<b>No disk</b>'; exit 1"]
        release = resnet if name == "classify" else tiny
        return ["timeout", "60", "sh", "-c", script, "sh", gate, release, dists[name]]

    with (
        Demo(dists, command).running() as server,
        browsers(camera + OPTIMISING).new_context() as context,
    ):
        page = context.new_page()
        page.goto(server.url)
        expect(page.locator("#hint")).to_contain_text("Building face-mesh", timeout=30_000)
        expect(page.locator("#step")).to_have_text("Step 1")
        gate.touch()
        page.click("#camera", timeout=90_000)
        expect(page.locator("#predictions li").first).to_be_visible(timeout=30_000)
        assert asked == ["face-mesh"]

        # The camera goes on without another click.
        page.get_by_role("link", name="classify").click()
        expect(page.locator("[aria-current]")).to_have_text("classify")
        expect(page.locator("#predictions li").first).to_contain_text("cat", timeout=90_000)

        page.get_by_role("link", name="hands").click()
        expect(page.locator("#problem")).to_contain_text("<b>No disk</b>", timeout=30_000)
        for name, status in {"face-mesh": 200, "../face": 404}.items():
            assert page.request.post(f"{server.url}/build", data=name).status == status
    assert asked == ["face-mesh", "classify", "hands"]
