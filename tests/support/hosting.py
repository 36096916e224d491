"""A page on one origin, `dist/` on another, and ways to make either misbehave."""

import socket
from contextlib import ExitStack

from werkzeug import Response

from tests.support.manual import blocks
from tierwise.assets import PHOTOS, WEB
from tierwise.lab.devices.device import patch_workers
from tierwise.lab.devices.driver import AgentPage
from tierwise.lab.devices.server import ISOLATION, Server, Site

SOFTWARE_WEBGPU = ("--enable-unsafe-webgpu",)
# Without these, Chromium's software adapter cannot share pictures with the rest of the browser.
SHARING_WEBGPU = (
    *SOFTWARE_WEBGPU,
    *("--enable-features=Vulkan", "--use-vulkan=swiftshader"),
    *("--use-angle=swiftshader", "--use-webgpu-adapter=swiftshader"),
)
NO_GPU = ("--disable-gpu", "--disable-software-rasterizer")
# For a real model. Without it, the tests' Chromium does not optimise WebAssembly.
OPTIMISING = ("--js-flags=",)
# A software GPU can take seconds to come up on a busy machine.
PATIENT = {"probe_timeout_ms": 60_000}
[MINIMAL_POLICY] = (
    " ".join(text.split()).replace("https://cdn.example.com", "CDN")
    for text in blocks("docs/deploying.md", "csp")
)
PAGE = "/page"
PRELUDE = """
window.photo = async (name) => (await fetch(`/photos/${name}.jpg`)).blob();
window.until = async (test) => { while (!(await test())) await new Promise((r) => setTimeout(r, 20)); };
window.record = (agent) => {
  window.seen = { result: [], plan: [], state: [], error: [], end: [], event: [] };
  for (const name in seen) agent.addEventListener(name, ({ detail }) =>
    seen[name].push(name === "error" ? { ...detail, message: detail.message } : detail));
};
window.moreResults = (count) => { const goal = seen.result.length + count; return until(() => seen.result.length >= goal); };
window.sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
"""


class ScriptedServer(Server):
    """`answers` maps a part of a URL to a body, or to a function of the request. That gives a
    Response, or None for the usual answer. `PAGE` alone is a whole path, since a release has a file
    of that name too."""

    other_names = ("site.test",)

    def __init__(self, site):
        super().__init__(site)
        self.requests, self.answers = [], {}

    def answer(self, request):
        url = request.environ["REQUEST_URI"]
        self.requests.append(url)
        for part, answer in list(self.answers.items()):
            if request.path == part if part == PAGE else part in url:
                given = answer(request) if callable(answer) else typed(answer, "text/html")
                return given or super().answer(request)
        return super().answer(request)


def typed(body, kind):
    return Response(body, content_type=kind)


def drop_connection(_):
    raise ConnectionAbortedError


class Hosting(ExitStack):
    """`cdn` serves `dist/`, and `origin` the page. Each is a ScriptedServer."""

    def __init__(self, browser, dist, isolated=False, csp=None, attributes="", **context):
        super().__init__()
        self.cdn = self.serve(Site({"/dist/": dist}, {}))
        self.origin = self.serve(
            Site({"/photos/": PHOTOS, "/.lab/": WEB / "lab"}, dict(ISOLATION) if isolated else {})
        )
        if csp:
            self.origin.site.headers["Content-Security-Policy"] = csp.replace("CDN", self.cdn.url)
        self.origin.answers[PAGE] = (
            f'<!doctype html><script src="{self.cdn.url}/dist/tierwise.js" crossorigin {attributes}>'
            '</script><input id="file" type="file">'
        ).encode()
        self.context = self.enter_context(browser.new_context(**context))
        self.context.add_init_script(PRELUDE)

    def serve(self, site):
        return self.enter_context(ScriptedServer(site).running())

    def open(self, url=None):
        page = self.context.new_page()
        page.goto(url or self.origin.url + PAGE)
        return AgentPage(page, deadline_ms=90_000)

    def start(self, **config):
        agent = self.open()
        agent.start({**PATIENT, **config})
        agent.evaluate("() => record(agent)")
        return agent

    def fetched(self, part):
        return [path for path in self.cdn.requests if part in path]

    def patch_workers(self, name, source):
        patch_workers(self.context, name, source)


def reasons(explanation):
    return {row["id"]: row["reason"] for row in explanation["candidates"]}


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
