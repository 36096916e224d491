import pytest
from playwright.sync_api import expect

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
