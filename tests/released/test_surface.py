"""The commands, flags, settings and names of a release, read from its own source."""

import json
import re

import pytest

from tests.released.comparing import lost
from tests.released.versions import HERE, RETIRED, TODAY

# One name that each list must hold, so that an empty list cannot pass.
KNOWN = {
    "commands": ("envelope", "check", "--tolerance"),
    "settings": ("camera", "takes", "facing", "takes", "user"),
    "python": ("tierwise.Frame", "members", "width"),
    "pytest": ("fixtures", "tier_page"),
    "typescript": ("Agent", "unwatch"),
    "extras": ("collector",),
}
# The changelog has a step for each of these.
ANNOUNCED = rf"/({'|'.join(RETIRED)}) is gone|^/detect_every/default was 25"


def surface_of(version):
    return json.loads(version.python("-P", HERE / "surface.py", version.config_module))


@pytest.fixture(scope="module")
def surfaces(released):
    then, now = surface_of(released), surface_of(TODAY)
    # The default list of backends may gain names, since none that it had is then lost.
    had, has = (surface["settings"]["backends"] for surface in (then, now))
    had["default"] = [name for name in had["default"] if name not in RETIRED]
    has["default"] = [name for name in has["default"] if name in had["default"]]
    return then, now


@pytest.mark.parametrize("part", KNOWN)
def test_every_name_is_still_there_with_its_default(surfaces, part):
    then, now = (surface[part] for surface in surfaces)
    known = then
    for key in KNOWN[part]:
        known = known[key]
    assert [line for line in lost(then, now) if not re.search(ANNOUNCED, line)] == []


def test_a_users_hooks_and_their_tests_give_the_same_answers(released):
    then, now = (
        json.loads(version.python("-P", HERE / "user/try_hooks.py"))
        for version in (released, TODAY)
    )
    assert {event["name"] for event in then["events"]} == {"seen", "gate", "door", "crowd", "cat"}
    assert lost(then, now) == []


def test_adding_is_allowed_but_dropping_and_changing_are_not():
    assert lost({"a": [{"b": 1}]}, {"a": [{"b": 1, "new": 2}], "new": 3}) == []
    assert lost({"a": [{"b": 1}], "c": [1], "d": 0}, {"a": [{"b": 2}], "c": []}) == [
        "/a/0/b was 1, and is 2",
        "/c was [1], and is []",
        "/d is gone",
    ]
