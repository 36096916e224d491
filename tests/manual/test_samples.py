"""The manual's pages, scripts and settings, run as they are written."""

import json
import re
import tomllib

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.fleet import Collector, wait_until
from tests.support.manual import PAGES, ROOT, blocks
from tests.support.projects import CAT
from tierwise.assets import WEB
from tierwise.backends import ON_BOXES
from tierwise.build.project import load_project
from tierwise.formats.config import Layers
from tierwise.lab.devices.tiers import load_tiers
from tierwise.testing import Harness


def test_the_samples_of_decisions(tmp_path, monkeypatch):
    script, _, its_test = blocks("docs/decisions.md", "python")
    (tmp_path / "decide.py").write_text(script)
    monkeypatch.chdir(tmp_path)
    exec(its_test, {})
    config = tomllib.loads(blocks("docs/decisions.md", "toml")[0])["config"]
    assert Layers().add(config, "the manual").resolve().rules["visitor"].for_ms == 500


def test_the_sample_decoder_builds_objects_with_keypoints(tmp_path):
    (tmp_path / "read.py").write_text(blocks("docs/decisions.md", "python")[1])
    rows = np.float32([[4, 4, 4, 4, 0.9, 1, 2], [12, 4, -4, 4, 0.8, 0, 0]])
    frame = np.zeros((80, 160, 3), np.uint8)
    found = Harness(tmp_path / "read.py").decode(
        {"out": rows[None]}, frame, size=(16, 8), resize="stretch"
    )
    [object_] = found.to_plain()["predictions"]
    assert object_["box"] == {"x": 0, "y": 0, "width": 80, "height": 80}
    assert object_["keypoints"] == [{"x": 50, "y": 60}]


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    def exists(path, anchor):
        target = (ROOT / page).parent / path if path else ROOT / page
        if not (anchor and target.exists()):
            return target.exists()
        headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
        return anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]

    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text())
    assert [link for link in links if not exists(*link)] == []


@pytest.mark.parametrize(
    ("page", "index"), [("README.md", 1), ("docs/embedding.md", 0), ("docs/governor.md", 0)]
)
def test_the_sample_pages_name_the_cat_from_another_origin(host, resnet, camera, page, index):
    hosting, sample = host(resnet, camera), blocks(page, "html")[index]
    hosting.origin.answers["/page"] = sample.replace(
        "http://127.0.0.1:8000", hosting.cdn.url
    ).encode()
    hosting.origin.answers["photo.jpg"] = CAT.read_bytes()
    body = hosting.open().page.locator("body")
    expect(body).to_contain_text("cat", timeout=60_000, use_inner_text=True)


def test_the_guides_page_names_a_chosen_photo(host, tiny):
    hosting, [sample] = host(tiny), blocks("docs/javascript.md", "html")
    hosting.origin.answers["/page"] = sample.replace(
        "http://127.0.0.1:8000", hosting.cdn.url
    ).encode()
    page = hosting.open().page
    page.set_input_files("input", CAT)
    expect(page.locator("output")).to_have_text(re.compile(r"^class \d$"), timeout=60_000)


def test_the_samples_for_users_of_other_libraries_find_the_face(host, recipe):
    hosting = host(recipe("face") / "dist")
    _, from_mediapipe, _, from_transformers = blocks("docs/migrating.md", "js")
    hosting.origin.answers["photo.jpg"] = (WEB / "photos/astronaut.jpg").read_bytes()
    [x, y], [label, score] = hosting.open().evaluate(
        f"""async () => {{
          const logged = [];
          const console = {{ log: (...values) => logged.push(values) }};
          const photo = await (await fetch("photo.jpg")).blob();
          {{ {from_mediapipe} }}
          {{ {from_transformers} }}
          return logged;
        }}"""
    )
    assert min(x, y) > 1  # pixels, and not shares of the picture
    assert (label, score > 0.6) == ("face", True)


def test_the_module_starts_and_stops(host, stubs):
    hosting, [sample] = host(stubs), blocks("docs/embedding.md", "js")
    hosting.origin.answers["/sample"] = f"""
        <script type="importmap">{{"imports": {{"tierwise": "{hosting.cdn.url}/dist/module/tierwise.js"}}}}</script>
        <script type="module">{sample.replace("https://cdn.example.com", hosting.cdn.url)}
        window.ended = agent;</script>""".encode()
    hosting.open(f"{hosting.origin.url}/sample").evaluate(
        "() => until(() => window.ended?.state === 'stopped')"
    )


def test_the_collectors_tag_reports_and_a_result_has_the_documented_keys(
    host, tiny, camera, tmp_path
):
    def keys(value):
        if isinstance(value, list):
            return [keys(item) for item in value[:1]]
        return {key: keys(item) for key, item in value.items()} if isinstance(value, dict) else None

    hosting, [tag] = host(tiny, camera), blocks("docs/telemetry.md", "html")
    starting, watching, documented = blocks("docs/javascript.md", "js")
    hosting.origin.site.mounts["/dist/"] = tiny
    with Collector(tmp_path / "fleet.db") as collector:
        hosting.origin.answers["/page"] = tag.replace(
            "http://127.0.0.1:8100", collector.url
        ).encode()
        result, documented = hosting.open().evaluate(
            f"""async (options) => {{
              {starting}
              record(agent);
              const video = document.createElement("video");
              {watching}
              await moreResults(1);
              await agent.stop();
              return [seen.result[0], {documented}];
            }}""",
            {},
        )
        [row] = wait_until(lambda: [row for row in collector.report() if row["count"]])
    assert row["cohort"] == "beta"
    assert keys(result) == keys(documented)


def test_the_scripts_of_config_and_decisions(host, tiny, camera):
    [configuring], [listening] = blocks("docs/config.md", "js"), blocks("docs/decisions.md", "js")
    visit = host(tiny, camera).open()
    config = visit.evaluate(
        f"""async () => {{
          {configuring}
          window.agent = agent;
          return (await agent.explain()).config;
        }}"""
    )
    assert (config["budgetMs"], config["threshold"]) == (100, 0.7)
    with visit.page.expect_console_message(lambda m: m.text == "Visitor number 1", timeout=60_000):
        visit.evaluate(
            f"""async () => {{
              const Tierwise = {{ start: async () => window.agent }};
              const picture = new ImageData(8, 8);
              const [{{ label }}] = (await window.agent.infer(picture)).predictions;
              await window.agent.configure({{
                rules: {{ visitor: {{ when: "label", label, threshold: 0 }} }},
              }});
              {listening}
            }}"""
        )


def test_the_tiers_file_changes_one_tier_and_adds_another(tmp_path):
    (tmp_path / "tiers.toml").write_text(blocks("docs/testing.md", "toml")[0])
    tiers = load_tiers(tmp_path / "tiers.toml").pick(None)
    assert tiers["slow-phone"].expect.max_p95_ms == 200
    assert tiers["kiosk"].script[0].fault == "kill_runtime"


def test_a_second_model_joins_a_project(tiny, tmp_path):
    [more] = blocks("docs/variants.md", "toml")
    (tmp_path / "tierwise.toml").write_text((tiny.parent / "tierwise.toml").read_text() + more)
    assert [entry.name for entry in load_project(tmp_path).entries] == ["main", "r18"]


def test_the_canary_is_a_valid_config():
    [sample] = blocks("docs/deploying.md", "json")
    assert Layers().add(json.loads(sample), "the manual").resolve().canary.share == 0.1


def test_the_provider_options_are_a_valid_config():
    config = Layers().add(json.loads(blocks("docs/native.md", "json")[0]), "the manual").resolve()
    assert set(config.backend_options) == set(ON_BOXES) - {"cpu"}
    # The service may write only where its unit allows.
    [unit] = blocks("docs/native.md", "ini")
    folders = re.findall(r"/var/cache/([^/]+)", json.dumps(config.backend_options))
    assert set(folders) == set(re.findall(r"^CacheDirectory=(.+)", unit, re.MULTILINE))
