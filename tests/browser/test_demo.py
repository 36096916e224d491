import pytest
from playwright.sync_api import expect

from ci.demo import Demo
from tests.support.hosting import OPTIMISING
from tests.support.projects import COFFEE
from tierwise.assets import WEB
from tierwise.lab.devices.server import Server, Site


@pytest.fixture
def demo(browsers, camera, resnet):
    with (
        Server(Site({"/dist/": resnet, "/": WEB / "demo"})).running() as server,
        browsers(camera + OPTIMISING).new_context(
            viewport={"width": 360, "height": 700}
        ) as context,
    ):
        page = context.new_page()
        problems = []
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(server.url)
        expect(page.locator("#camera")).to_be_enabled(timeout=60_000)
        yield page
        assert problems == []


def test_the_demo_works_by_keyboard_on_a_phone_sized_screen(demo):
    demo.keyboard.press("Tab")
    demo.keyboard.press("Enter")
    expect(demo.locator("#predictions li").first).to_contain_text("cat", timeout=30_000)
    # A quick machine could fit the slider's own least budget.
    demo.evaluate("Object.assign(document.getElementById('budget'), { min: 1, step: 1 }).id")
    for key in ("Tab", "Tab", "Home"):
        demo.keyboard.press(key)
    expect(demo.locator("#budget-text")).to_have_text("1 ms")
    expect(demo.locator("#plan")).to_contain_text("-96 on wasm, over budget", timeout=30_000)
    demo.set_input_files("#file", COFFEE)
    expect(demo.locator("#predictions li").first).to_contain_text("espresso", timeout=30_000)
    assert demo.evaluate("document.documentElement.scrollWidth") == 360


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
