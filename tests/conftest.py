import pytest
from hypothesis import Phase, settings
from playwright.sync_api import sync_playwright

from tests.support import models
from tests.support.hosting import NO_GPU, Hosting
from tests.support.projects import CAT, RESNET18, make_project
from tierwise.lab.devices.camera import fake_camera
from tierwise.lab.devices.chromium import launch

# Shrinking a simulated run takes minutes.
settings.register_profile(
    "seeded",
    phases=[Phase.generate],
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    for item in items:
        if {"browsers", "tiny", "resnet"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The `dist/` of a tiny ResNet, with a full ladder at 64 and 32 pixels."""
    folder = tmp_path_factory.mktemp("tiny")
    return make_project(folder, models.save_timm_resnet(folder), model={"webgl_sizes": [64]})


@pytest.fixture(scope="session")
def resnet(tmp_path_factory):
    """The `dist/` of the real ResNet-18, with a short ladder."""
    ladder = {"sizes": [224, 96], "webgl_sizes": [96], "precisions": ["fp32", "int8"]}
    return make_project(tmp_path_factory.mktemp("resnet"), RESNET18, model=ladder)


@pytest.fixture(scope="session")
def playwright():
    with sync_playwright() as running:
        yield running


@pytest.fixture(scope="session")
def browsers(playwright):
    """Gives a running Chromium for a set of flags."""
    running = {}

    def get(flags=NO_GPU):
        if flags not in running or not running[flags].is_connected():
            running[flags] = launch(playwright, flags)
        return running[flags]

    yield get
    for browser in running.values():
        browser.close()


@pytest.fixture(scope="session")
def camera(tmp_path_factory):
    """The flags of a Chromium whose camera shows the cat."""
    return (*NO_GPU, *fake_camera([(CAT, 0)], tmp_path_factory.mktemp("camera") / "cat.mjpeg"))


@pytest.fixture
def host(browsers):
    """Hosts a `dist/` for one test."""
    opened = []

    def make(dist, flags=NO_GPU, **options):
        opened.append(Hosting(browsers(flags), dist, **options))
        return opened[-1]

    yield make
    for hosting in opened:
        hosting.close()
