"""The ways in which a visit ends, and what the next one makes of them."""

from contextlib import closing, suppress

from playwright.sync_api import Error

from tests.support.fleet import wait_until
from tests.support.hosting import NO_GPU, PATIENT, SOFTWARE_WEBGPU, Hosting, reasons
from tests.support.projects import CAT
from tierwise.lab.devices.chromium import QUIET_FLAGS, find_chromium

MARKS = """() => Object.keys(localStorage).filter((key) => key.includes("attempt"))
  .map((key) => JSON.parse(localStorage[key])).map(({ plan, served }) => [plan, served])"""
SESSION = "() => ({ ...sessionStorage })"
# Playwright's pages always count as visible.
SET_HIDDEN = """(value) => {
  Object.defineProperty(document, "hidden", { value, configurable: true });
  document.dispatchEvent(new Event("visibilitychange", { bubbles: true }));
}"""


def crash(agent):
    with suppress(Error), agent.page.expect_event("crash"):
        agent.page.goto("chrome://crash")


def in_the_same_tab(hosting, kept):
    """Playwright cannot reload a crashed page. A tab keeps this storage, and so does a copy."""
    agent = hosting.open()
    agent.evaluate("(kept) => { Object.assign(sessionStorage, kept); }", kept)
    return agent


def test_only_a_tab_that_is_killed_in_view_finds_that_out_when_it_is_reloaded(host, stubs):
    hosting, marked = host(stubs), [["new", True]]
    onlooker = hosting.open()

    def await_marks(expected):
        wait_until(lambda: onlooker.evaluate(MARKS) == expected)

    def killed(agent):
        agent.start({})
        return agent.explain()["recalled"]["killed"]

    doomed = hosting.start()
    await_marks(marked)
    doomed.evaluate(SET_HIDDEN, True)
    await_marks([])
    doomed.evaluate(SET_HIDDEN, False)
    await_marks(marked)
    kept = doomed.evaluate(SESSION)

    copy = in_the_same_tab(hosting, kept)
    assert killed(copy) == []
    copy.page.reload()
    await_marks(marked)

    crash(doomed)
    # This is also what a visit finds after the whole browser was shut down.
    fresh = hosting.open()
    assert killed(fresh) == []
    fresh.page.close()
    await_marks(marked)
    assert killed(in_the_same_tab(hosting, kept)) == ["new"]


def test_a_killed_tab_avoids_its_backend_when_it_is_reloaded(host, tiny):
    hosting = host(tiny, SOFTWARE_WEBGPU)
    config = {**PATIENT, "allow_software_gpu": True, "budget_ms": 60_000, "variant": "fp32-32"}
    onlooker, doomed = hosting.open(), hosting.start(**config, backends=["webgpu"])
    wait_until(lambda: onlooker.evaluate(MARKS) == [["fp32-32@webgpu", True]])
    kept = doomed.evaluate(SESSION)
    crash(doomed)
    agent = in_the_same_tab(hosting, kept)
    agent.start({**config, "backends": ["webgpu", "wasm"]})
    assert agent.infer(CAT)["plan"]["backend"] == "wasm"
    why_not = reasons(agent.explain())["fp32-32@webgpu"]
    assert why_not == "the tab died while fp32-32@webgpu was serving"


def test_the_page_comes_back_from_the_back_forward_cache_and_serves(playwright, tiny):
    browser = playwright.chromium.launch(
        executable_path=find_chromium(playwright),
        args=[*QUIET_FLAGS, *NO_GPU],
        ignore_default_args=["--disable-back-forward-cache"],
    )
    with closing(browser), Hosting(browser, tiny) as hosting:
        hosting.origin.answers["/elsewhere"] = b"<!doctype html><title>Elsewhere</title>"
        agent = hosting.open()
        agent.start({**PATIENT, "budget_ms": 60_000})
        expected = agent.infer(CAT)["predictions"]
        # Some browsers refuse to keep a page that holds a lock, though this Chromium does not.
        assert agent.evaluate("() => navigator.locks.query()")["held"] == []
        # Playwright loses track of a page that is restored.
        session = hosting.context.new_cdp_session(agent.page)

        def evaluate(expression):
            given = {"expression": expression, "awaitPromise": True, "returnByValue": True}
            with suppress(Error):  # in the middle of a navigation
                return session.send("Runtime.evaluate", given)["result"].get("value")

        evaluate("onpageshow = ({ persisted }) => { window.isRestored = persisted; }")
        agent.page.goto(f"{hosting.origin.url}/elsewhere")
        assert evaluate(f"({MARKS})()") == []
        evaluate("history.back()")
        wait_until(lambda: evaluate("location.pathname + document.readyState") == "/pagecomplete")
        why_not = "JSON.stringify(performance.getEntriesByType('navigation')[0].notRestoredReasons)"
        assert evaluate("!!window.agent"), evaluate(why_not)
        wait_until(lambda: evaluate("window.isRestored"))
        assert evaluate("photo('cat').then((cat) => agent.infer(cat))")["predictions"] == expected
        assert [served for _, served in evaluate(f"({MARKS})()")] == [True]
