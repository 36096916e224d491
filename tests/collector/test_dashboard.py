"""The dashboard in Chromium, on a real collector. Each cohort is the fleet of one test."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.support.fleet import Collector, batch, failed_start, idle_visit, write
from tierwise.collector.database import Database
from tierwise.collector.store import Store

MARKUP = "=<img src=x onerror=alert(1)>"
OLD, NEW, BROKEN = "f" * 64, "1" * 64, "0" * 64
LOST_GPU = {
    "plan": {"variant": "fp32-224", "backend": "webgpu"},
    "kind": "plan_failed",
    "reason": "gpu_lost",
}


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    db = str(tmp_path_factory.mktemp("fleet") / "fleet.db")
    store = Store(Database(db))
    write(store, batch(1, cohort="gone", release=OLD), days_ago=5)
    write(
        store,
        batch(2, [100] * 9, cohort=MARKUP),
        batch(
            3, [300], cohort=MARKUP, variant="int8-96", device_id="kiosk-7", incidents=[LOST_GPU]
        ),
        batch(4, [160], cohort="rollout", release=NEW),
        batch(5, [100], cohort="rollout", release=OLD),
        batch(6, [100] * 30, cohort="budgets", tier="high"),
        batch(7, [350] * 10, cohort="budgets", tier="low", budget_ms=400),
        batch(8, [350] * 4, cohort="late"),
        batch(9, [350] * 6, cohort="late", budget_ms=400),
        batch(17, [199.5, 200.5], cohort="close"),
        batch(10, cohort="visits"),
        idle_visit(11, cohort="visits"),
        idle_visit(12, cohort="visits"),
        failed_start(13, cohort="visits"),
        batch(14, cohort="broken", release=NEW),
        failed_start(15, cohort="broken", release=BROKEN),
        batch(16, [71], cohort="", browser="Safari 18"),
        batch(18, [80], cohort="upgraded", release=NEW, browser="Safari 26"),
    )
    write(store, batch(19, [40], cohort="upgraded", release=OLD, browser="Safari 26"), days_ago=4)
    write(
        store,
        *(batch(n, cohort="flood", variant=f"v{n}") for n in range(100, 303)),
        days_ago=20,
    )
    store.database.engine.dispose()
    with Collector(db) as running:
        yield running


@pytest.fixture
def page(browsers, collector):
    errors = []
    with browsers().new_context(base_url=collector.url) as context:
        opened = context.new_page()
        opened.on("pageerror", errors.append)
        yield opened
    assert errors == []


def figure(page, title):
    return page.locator(f'#headline dt:text-is("{title}") + dd')


def tooltips(page, selector):
    return page.locator(f"{selector} title")


def test_it_shows_the_fleet_as_text_with_no_outside_assets(page, collector):
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    page.goto("/")
    expect(page.locator("#groups")).to_contain_text(MARKUP)
    page.select_option("[name=cohort]", label=MARKUP)
    page.select_option("[name=by]", "variant")
    expect(page.locator("#groups td").first).to_have_text("fp32-224")
    expect(figure(page, "visits within budget")).to_have_text("50.0%")
    expect(page.locator("#incidents")).to_contain_text("gpu_lostfp32-224 on webgpu")
    expect(page.locator("#devices tr").nth(1)).to_contain_text("kiosk-7")
    expect(page.locator("#distribution rect")).to_have_count(2)
    assert page.locator("img").count() == 0
    assert all(url.startswith(collector.url) for url in urls)


def test_releases_are_compared_in_the_order_of_first_sight_even_before_the_period(page):
    page.goto("/?cohort=rollout")
    expect(page.locator("#comparison .missed")).to_have_text(re.compile(r"^\+(59|60|61)\.\d%"))
    dates = [page.inner_text(f"#{name}-seen") for name in ("before", "after")]
    days = [time.mktime(time.strptime(text, "first seen %Y-%m-%d %H:%M:%S UTC")) for text in dates]
    assert round((days[1] - days[0]) / 86_400) == 5
    expect(page.locator("#warnings")).to_be_empty()
    page.select_option("[name=before]", NEW)
    page.select_option("[name=after]", OLD)
    page.reload()
    expect(page.locator("#comparison td").last).to_contain_text("-37.")


def test_the_two_newest_releases_are_compared_when_the_period_has_only_one(page):
    page.goto("/?cohort=upgraded")
    expect(figure(page, "visits")).to_have_text("1")
    expect(page.locator("#comparison td")).to_contain_text(["mid", "40 ms", "80 ms", "+100.0%"])
    page.select_option("[name=browser]", "Safari 18")
    page.select_option("[name=cohort]", label="all")
    expect(page.locator("#comparison")).to_contain_text("71 ms (1 visit)")
    expect(page.locator("#comparison")).not_to_contain_text("80 ms")


def test_the_short_ids_that_it_shows_are_accepted_in_its_url(page):
    page.goto(f"/?cohort=rollout&release={NEW[:12]}&before={NEW[:12]}&after={OLD[:12]}")
    expect(page.locator("#comparison td").last).to_contain_text("-37.")
    expect(figure(page, "visits")).to_have_text("1")
    expect(page.locator("[name=release]")).to_have_value(NEW)
    expect(page.locator("[name=release] option", has_text=NEW[:12])).to_have_count(1)


def test_a_browser_is_chosen_with_its_version_or_with_any_and_visits_add_up(page):
    page.goto("/?by=browser")
    options = ["all", "Safari", "Safari 18", "Safari 26", "unknown"]
    expect(page.locator("[name=browser] option")).to_have_text(options)
    page.select_option("[name=browser]", "Safari")
    expect(figure(page, "visits")).to_have_text("2")
    assert page.locator("#visits th").nth(6).inner_text() == "total"
    assert page.locator("#visits td:nth-child(7)").all_inner_texts() == ["1", "1", "2"]
    page.select_option("[name=browser]", "Safari 18")
    expect(figure(page, "p95")).to_have_text("71 ms")


def test_a_missed_headline_figure_is_red_and_says_so(page):
    page.goto("/?cohort=late")
    missed = page.locator("#headline .missed")
    expect(missed.locator("dt")).to_have_text(["visits within budget", "p95", "late frames"])
    expect(missed.locator("small")).to_have_text(["under 95%", "over budget", "over 5%"])
    expect(figure(page, "p95")).to_have_css("color", "rgb(185, 58, 27)")
    page.select_option("[name=cohort]", "budgets")
    expect(figure(page, "frames")).to_have_text("40")
    expect(missed).to_have_count(0)


def test_a_release_whose_starts_fail_is_warned_of_under_any_tier(page):
    page.goto("/?cohort=broken&tier=mid")
    expect(page.locator("#warnings")).to_contain_text("000000000000 failed to start on 1 of 1")
    expect(page.locator("[name=after]")).to_have_value(BROKEN)


def test_each_frame_is_judged_by_its_own_budget(page):
    page.goto("/?cohort=budgets&by=cohort")
    expect(page.locator("#groups")).to_contain_text("200 to 400 ms0.0%")
    expect(page.locator("#distribution rect.good")).to_have_count(2)
    expect(page.locator("svg .bad, svg .budget, #groups .missed")).to_have_count(0)
    page.select_option("[name=tier]", "low")
    expect(page.locator("svg .budget")).to_have_count(2)
    page.goto("/?cohort=late")
    expect(tooltips(page, "#distribution .good")).to_contain_text("6 on time")
    expect(tooltips(page, "#distribution .bad")).to_contain_text("4 late")
    expect(tooltips(page, "#trend .bad")).to_contain_text("40.0% of them late")
    expect(page.locator("#groups .missed")).to_have_text("40.0%")
    page.goto("/?cohort=close")
    sides = ["178 to 200 ms: 1 on time", "200 to 224 ms: 1 late"]
    expect(tooltips(page, "#distribution rect")).to_have_text(sides)


def test_the_share_within_budget_explains_itself(page):
    page.goto("/?cohort=visits&by=cohort")
    expect(figure(page, "visits within budget")).to_have_text("50.0%")
    outcomes = "1 within budget, 0 over, 1 failed to start, 2 idle"
    expect(page.locator("#outcomes")).to_contain_text(outcomes)
    assert page.locator("#visits td").all_inner_texts()[:6] == [
        "visits",
        "50.0%",
        "1",
        "0",
        "1",
        "2",
    ]


def test_a_filter_that_the_new_period_lacks_is_named_as_the_cause(page):
    page.goto("/?hours=168&cohort=gone")
    expect(figure(page, "visits")).to_have_text("1")
    page.select_option("[name=hours]", "24")
    expect(page.locator("#notice")).to_contain_text("none that match these filters")
    expect(page.locator("[name=cohort]")).to_have_value("gone")
    expect(page.locator("main")).to_be_hidden()
    page.click("#clear")
    expect(figure(page, "visits")).to_have_text("17")
    expect(page.locator("#notice")).to_be_empty()


def test_choices_survive_a_reload_and_the_back_button(page):
    page.goto("/")
    choices = {
        "hours": "7 days",
        "by": "browser",
        "tier": "mid",
        "cohort": "(none)",
        "browser": "Safari 18",
        "release": "a" * 12,
    }
    for name, label in choices.items():
        page.select_option(f"[name={name}]", label=label)
    page.reload()
    expect(figure(page, "p95")).to_have_text("71 ms")
    expect(page.locator("form option:checked")).to_have_text(list(choices.values()))
    page.go_back()
    expect(page.locator("[name=release] :checked")).to_have_text("all")
    page.goto("/?by=teir")
    expect(page.locator("#notice")).to_contain_text('Did you mean "tier"')
    page.select_option("[name=by]", "tier")
    expect(page.locator("main")).to_be_visible()


def test_no_figure_outstays_its_filter_while_the_collector_is_away(page, tmp_path):
    page.clock.install()
    with Collector(tmp_path / "fleet.db", "--token", "secret") as own:
        page.goto(own.url.replace("//", "//me:secret@"))
        expect(page.locator("#notice")).to_contain_text("Nothing was reported")
        assert [own.post(one) for one in (batch(1), batch(2, cohort="b"))] == [204, 204]
        page.clock.fast_forward(15_000)
        expect(figure(page, "visits")).to_have_text("2")
        own.kill()
        page.clock.fast_forward(15_000)
        expect(page.locator("#notice")).to_contain_text("These figures are from")
        page.select_option("[name=cohort]", "b")
        expect(page.locator("#notice")).to_have_text(re.compile("cannot be reached.*trying.$"))
        expect(page.locator("main")).to_be_hidden()
        own.start()
        page.clock.fast_forward(15_000)
        expect(figure(page, "visits")).to_have_text("1")
        expect(page.locator("main")).to_be_visible()
        page.route("**/v1/report*", lambda _: None)  # it hangs
        page.select_option("[name=hours]", "72")
        expect(page.locator("main")).to_be_hidden()


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/")
    expect(page.locator("main")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_it_says_which_label_overflowed(page):
    page.goto("/?hours=720&cohort=flood")
    warning = 'There were too many values of variant. Batches counted as "other": 3.'
    expect(page.locator("#overflow")).to_have_text(warning)
    page.select_option("[name=cohort]", "late")
    expect(page.locator("#overflow")).to_be_empty()
