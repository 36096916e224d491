import os
import shlex
import shutil

import pytest
from filelock import FileLock
from hypothesis import Phase, settings
from playwright.sync_api import sync_playwright

from tests.support import models
from tests.support.hosting import NO_GPU, OPTIMISING, Hosting
from tests.support.people import save_with_answers
from tests.support.projects import CAT, RESNET18, make_project
from tests.support.stubs import make_stubs
from tierwise.build.builder import build
from tierwise.build.recipes import init_recipe
from tierwise.lab.devices.camera import fake_camera
from tierwise.lab.devices.chromium import NAMES, launch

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

KEPT_BROWSERS = 3

# Optimising Pyodide is a third of the work of a start, and few tests run long enough to gain by it.
UNOPTIMISED_CHROMIUM = """#!/bin/sh
exec {} --js-flags="${{CHROMIUM_JS_FLAGS---liftoff-only --wasm-lazy-validation}}" "$@"
"""


@pytest.fixture(scope="session", autouse=True)
def unoptimised_chromium(tmp_path_factory):
    """Through a script, so that it reaches the browsers that commands start too."""
    named = os.environ.get("TIERWISE_CHROMIUM")
    chromium = next(filter(None, map(shutil.which, [named] if named else NAMES)), None)
    with pytest.MonkeyPatch.context() as patch:
        if chromium and os.name == "posix":
            script = tmp_path_factory.mktemp("bin") / "chromium"
            script.write_text(UNOPTIMISED_CHROMIUM.format(shlex.quote(chromium)))
            script.chmod(0o755)
            patch.setenv("TIERWISE_CHROMIUM", str(script))
        yield


@pytest.fixture(autouse=True)
def uncached_if_patched(request):
    """No key covers a patch, so a test that may patch neither reads nor fills the cache of steps."""
    if "monkeypatch" in request.fixturenames:
        request.getfixturevalue("monkeypatch").setenv("TIERWISE_NO_CACHE", "1")


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Gives the folder of that name, which `make` fills once for all of xdist's workers."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def get(name, make):
        folder, done = shared / name, shared / f"{name}.done"
        with FileLock(shared / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                make(folder)
                done.touch()
        return folder

    return get


@pytest.fixture(scope="session")
def tiny(made_once):
    """The `dist/` of a tiny ResNet, with every kind of variant at 64 and 32 pixels."""

    def make(folder):
        make_project(folder, models.save_timm_resnet(folder), model={"webgl_sizes": [64]})

    return made_once("tiny", make) / "dist"


@pytest.fixture(scope="session")
def stubs(made_once):
    """A `dist/` whose releases start no Python."""
    return made_once("stubs", make_stubs) / "dist"


@pytest.fixture(scope="session")
def shallow(made_once):
    """The `dist/` of a classifier with one convolution. Software WebGPU takes half a second to
    compile each shader, and `tiny` has many."""
    return made_once("shallow", lambda at: make_project(at, models.plain_classifier())) / "dist"


@pytest.fixture(scope="session")
def resnet(made_once):
    """The `dist/` of the real ResNet-18, with a few variants. It keeps 96 pixels, which is too
    small to agree, because a software GPU is slow."""
    model_keys = {"sizes": [224, 96], "webgl_sizes": [96], "precisions": ["fp32", "int8"]}

    def make(folder):
        make_project(folder, RESNET18, model=model_keys, min_agreement=0)

    return made_once("resnet", make) / "dist"


@pytest.fixture(scope="session")
def recipe(made_once):
    """Gives a recipe's project, built, with MediaPipe's answers to its scenes in `scenes/`."""

    def get(name):
        def make(folder):
            init_recipe(folder, name)
            build(folder)
            (folder / "scenes").mkdir()
            save_with_answers(name, folder / "scenes")

        return made_once(f"recipe-{name}", make)

    return get


@pytest.fixture(scope="session")
def playwright(unoptimised_chromium):
    with sync_playwright() as running:
        yield running


@pytest.fixture(scope="session")
def browsers(playwright):
    """Gives a running Chromium for a set of flags. Only the last few stay once they are idle, since
    each has a hundred threads that wake now and then."""
    running = {}

    def get(flags=NO_GPU):
        browser = running.pop(flags, None)
        running[flags] = (
            browser if browser and browser.is_connected() else launch(playwright, flags)
        )
        for old in list(running)[:-KEPT_BROWSERS]:
            if not running[old].contexts:
                running.pop(old).close()
        return running[flags]

    yield get
    for browser in running.values():
        browser.close()


@pytest.fixture(scope="session")
def camera(tmp_path_factory):
    """The flags of a Chromium whose camera shows the cat."""
    return (*NO_GPU, *fake_camera([(CAT, 0)], tmp_path_factory.mktemp("camera") / "cat.mjpeg"))


@pytest.fixture
def host(browsers, request):
    """Hosts a `dist/` for one test."""
    opened = []

    def make(dist, flags=NO_GPU, **options):
        flags += OPTIMISING if "resnet" in request.fixturenames else ()
        opened.append(Hosting(browsers(flags), dist, **options))
        return opened[-1]

    yield make
    for hosting in opened:
        hosting.close()
