import re
from dataclasses import fields
from pathlib import Path

import pytest

from tests.support.simulation import World, simulate
from tests.support.typical import GAMING_PC, IPHONE, RELEASE
from tierwise import TierwiseError
from tierwise.formats.config import Config, Layers
from tierwise.formats.descriptor import Descriptor
from tierwise.formats.release import read_release
from tierwise.formats.schema import Reader, camel_case, respell, snake_keys, to_data
from tierwise.formats.settings import Rule


def test_later_layers_win_key_by_key():
    layers = (
        Layers()
        .add({"budget_ms": 1, "top_k": 1, "min_quality": 0.1, "cohort": "release"}, "release")
        .add({"budget_ms": 2, "top_k": 2, "min_quality": 0.2}, "file")
        .add_text({"budget_ms": "3", "top_k": "3"}, "tag")
        .add({"budgetMs": 4}, "options", camel_case)
    )
    config = layers.resolve()
    assert (config.budget_ms, config.top_k, config.min_quality, config.cohort) == (
        4,
        3,
        0.2,
        "release",
    )


def test_a_tier_override_beats_its_own_layer_but_not_a_later_one():
    layers = Layers().add({"budget_ms": 100, "tier_overrides": {"low": {"budget_ms": 300}}}, "a")
    assert [layers.resolve(tier).budget_ms for tier in ("high", "low")] == [100, 300]
    assert layers.add({"budget_ms": 50}, "b").resolve("low").budget_ms == 50


def test_text_settings_take_their_type_from_the_schema():
    texts = {"backends": "webgl, wasm", "allow_software_gpu": "", "cohort": "007", "threads": "2"}
    config = Layers().add_text(texts, "tag").resolve()
    assert config == Config(
        backends=("webgl", "wasm"), allow_software_gpu=True, cohort="007", threads=2
    )


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        ({"budget": 1}, 'unknown key "budget". Did you mean "budgetMs"?'),
        ({"budget_ms": 1}, 'Did you mean "budgetMs"?'),
        ({"budgetMs": "fast"}, 'budgetMs must be a number, not the text "fast"'),
        ({"budgetMs": True}, "must be a number"),
        ({"budgetMs": float("nan")}, "must be a number"),
        ({"budgetMs": -5}, "must be 1 or more"),
        ({"topK": 1.5}, "whole number"),
        ({"minQuality": 80}, "must be 0 to 1"),
        ({"backends": "wasm"}, "must be a list"),
        ({"backends": ["wgpu"]}, 'Did you mean "webgpu"?'),
        ({"descriptor": {"memory": 1}}, 'Did you mean "descriptor.memoryMb"?'),
        ({"tierOverrides": {"lo": {}}}, 'Did you mean "low"?'),
        ({"tierOverrides": {"low": {"budgt": 1}}}, 'Did you mean "tierOverrides.low.budgetMs"?'),
        ({"tiers": [{"minCores": 2}]}, "tiers[0].name is missing"),
        ({"tiers": []}, "tiers is empty"),
        ([], "the top level must be a table"),
    ],
)
def test_a_bad_setting_is_refused_in_the_spelling_of_its_layer(layer, expected):
    with pytest.raises(TierwiseError, match=f"^the options: .*{re.escape(expected)}") as refusal:
        Layers().add(layer, "the options", camel_case)
    assert refusal.value.code == "bad_config"


@pytest.mark.parametrize(
    "name", ["nscript", "cfasync", "cookieconsent", "turbo-track", "testid", "category", "status"]
)
def test_another_tools_attribute_is_ignored(name):
    attributes = {f"data-{name}": "x", "data-top-k": "2"}
    assert Layers().add_attributes(attributes).resolve() == Config(top_k=2)


@pytest.mark.parametrize("name", ["budget", "budgetms", "budget_ms", "topk", "backend", "colector"])
def test_a_misspelt_attribute_is_not(name):
    with pytest.raises(TierwiseError, match=f'unknown key "data-{name}". Did you mean'):
        Layers().add_attributes({f"data-{name}": "1"})


def test_a_rule_that_was_removed_comes_back_without_its_old_keys():
    old = {"when": "label", "label": "cat", "for_ms": 500}
    layers = Layers().add({"rules": {"r": old}}, "release").add({}, "changes")
    for rule in (None, {"when": "count", "at_least": 3}):
        layers = layers.amend({"rules": {"r": rule}}, "changes")
    assert layers.resolve().rules == {"r": Rule("count", at_least=3)}


def test_an_explained_config_is_valid_as_options_and_keeps_its_names_on_the_command_line():
    rules = {"frontDoor": {"when": "label", "label": "cat"}}
    world = World(
        tier_overrides={"low": {"budget_ms": 9}}, descriptor={"cpu_score": 1}, rules=rules
    )

    async def explain():
        return world.agent.explain()

    explained = simulate(explain())["config"]
    assert Layers().add(explained, "options", camel_case).resolve() == world.knowledge.config
    assert Layers().add(snake_keys(explained), "file").resolve() == world.knowledge.config


def test_a_release_from_a_later_version_may_have_more_keys():
    data = to_data(RELEASE)
    data["new"] = data["variants"][0]["new"] = 1
    assert read_release(data) == RELEASE


def test_respelling_leaves_the_names_that_users_chose():
    layer = {"tier_overrides": {"very_low": {"budget_ms": 1}}}
    assert respell(Config, layer, camel_case) == {"tierOverrides": {"very_low": {"budgetMs": 1}}}


@pytest.mark.parametrize("descriptor", [GAMING_PC, IPHONE])
def test_a_descriptor_can_be_saved_and_replayed(descriptor):
    saved = Reader("file", camel_case).check(Descriptor, to_data(descriptor, camel_case))
    assert Descriptor().overridden(saved) == descriptor


def test_injected_memory_moves_the_headroom():
    assert GAMING_PC.overridden({}).overridden({"memory_mb": 1024}).memory_headroom_mb == 256
    assert IPHONE.overridden({}).memory_headroom_mb == "unknown"


def test_every_setting_is_in_the_reference():
    reference = (Path(__file__).parents[2] / "docs/config.md").read_text()
    assert [f.name for f in fields(Config) if f"| `{f.name}`" not in reference] == []
