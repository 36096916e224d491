"""Playwright cannot drive these, so a page does the work and posts its outcome back."""

import json
import queue
import shutil
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from tests.support.fleet import free_port, wait_until
from tests.support.hosting import is_listening
from tests.support.other_browsers import FIREFOX, firefox_at, running
from tests.support.projects import CAT
from tests.support.videos import save_turned_video
from tierwise.assets import PHOTOS
from tierwise.lab.devices.link import Link
from tierwise.lab.devices.server import Site


@pytest.fixture
def site(resnet, tmp_path_factory):
    """The page's URL, and a function that waits for its outcome and checks it."""
    clips = save_turned_video(tmp_path_factory.mktemp("clips") / "turned.mp4", CAT, 90).parent
    mounts = {"/dist/": resnet, "/photos/": PHOTOS, "/clips/": clips}
    link = Link(Site({**mounts, "/": Path(__file__).with_name("page")}))
    posted = queue.Queue()
    link.inboxes["/outcome"] = lambda body: posted.put(json.loads(body)) or "thanks"

    def check(browser, **more):
        outcome = posted.get(timeout=200)
        assert outcome.pop("browser", "").startswith(browser), outcome
        assert outcome == {"photos": [285, 967], "compiled": [285, 967], "errors": [], **more}

    with link.running():
        yield f"{link.url}/", check


@pytest.mark.skipif(not FIREFOX, reason="Firefox is not installed")
def test_firefox_classifies_photos_and_watches(site, tmp_path):
    url, check = site
    with firefox_at(url, tmp_path):
        check("Firefox", stream=285, turned=[240, 320, 285], camera=True)


@pytest.mark.skipif(not shutil.which("WebKitWebDriver"), reason="WebKitWebDriver is not installed")
def test_webkit_classifies_photos(site, tmp_path):
    """Debian's build, without its media plugins, never plays a canvas's stream."""
    (url, check), port = site, free_port()

    def command(path, **body):
        request = Request(f"http://127.0.0.1:{port}/session{path}", json.dumps(body).encode())
        with urlopen(request, timeout=90) as response:
            return json.load(response)["value"]

    with running(
        "xvfb-run", "--auto-servernum", "WebKitWebDriver", f"--port={port}", home=tmp_path
    ):
        wait_until(lambda: is_listening(port))
        session = command("", capabilities={})["sessionId"]
        command(f"/{session}/url", url=f"{url}?photos-only")
        check("Safari")
