"""A pytest plugin: a test that asks for `tier_page` runs once on each emulated device."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:  # pytest loads this file for every project, so it imports little
    from playwright.sync_api import Page

    from tierwise.lab.devices.device import Device


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("tierwise")
    group.addoption("--tierwise-project", type=Path, default=Path(), help="The folder with dist/.")
    group.addoption(
        "--tierwise-tier", action="append", help="A test device. Default: the whole matrix."
    )


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "tier_device" in metafunc.fixturenames:
        from tierwise.lab.devices.tiers import PROJECT_TIERS, load_tiers

        own = metafunc.config.getoption("tierwise_project") / PROJECT_TIERS
        names = metafunc.config.getoption("tierwise_tier")
        tiers = load_tiers(own if own.is_file() else None).pick(names)
        metafunc.parametrize("tier_device", tiers.items(), ids=list(tiers), indirect=True)


@dataclass(frozen=True)
class TierDevice:
    name: str
    page: "Page"
    _device: "Device"

    def play_script(self) -> None:
        """Carries out the tier's timed steps: heat, slow-downs and faults."""
        self._device.play_script()


@pytest.fixture
def tier_device(request: pytest.FixtureRequest) -> Iterator[TierDevice]:
    """The emulated device, with the project's index.html open."""
    from tierwise.lab.devices.device import cannot_emulate, emulated
    from tierwise.published import require_dist

    name, tier = request.param
    if obstacle := cannot_emulate(tier):
        pytest.skip(f"{name}: {obstacle}")
    project = request.config.getoption("tierwise_project")
    with emulated(require_dist(project), tier, project, _running_playwright(request)) as device:
        if tier.offline:
            device.start()
            device.go_offline()
        device.page.reload()
        device.slow(tier.cpu_slowdown)
        yield TierDevice(name, device.page, device)


@pytest.fixture
def tier_page(tier_device: TierDevice) -> "Page":
    """A Playwright page on the emulated device, with the project's index.html open."""
    return tier_device.page


def _running_playwright(request: pytest.FixtureRequest) -> Any:
    """Reuses pytest-playwright's instance if that plugin is installed, because a thread can run
    only one Playwright."""
    try:
        return request.getfixturevalue("playwright")
    except pytest.FixtureLookupError:
        return None
