import os
import shutil
from threading import Event

from playwright.sync_api import expect
from werkzeug import Response

from tests.support.fleet import wait_until
from tests.support.hosting import ScriptedServer
from tests.support.projects import CAT, republish
from tierwise.assets import WEB
from tierwise.core.plans.eviction import evictions
from tierwise.lab.devices.server import Site

CACHED = """async () => {
  const cache = await caches.open("tierwise-files-v1");
  return (await cache.keys()).map(({ url }) => url.slice(-64));
}"""


def test_the_example_starts_again_when_the_server_fails_hangs_or_is_gone(browsers, camera, tiny):
    site, is_over = Site({"/dist/": tiny, "/": WEB / "examples" / "offline"}), Event()

    def hang(_):
        is_over.wait(60)
        raise ConnectionAbortedError

    def serves(url):
        page.goto(url)
        expect(page.locator(".tierwise-overlay")).to_contain_text("compiled", timeout=60_000)

    with browsers(camera).new_context() as context:
        page = context.new_page()
        with ScriptedServer(site).running() as server:
            serves(server.url)
            page.evaluate("navigator.serviceWorker.ready.then(() => true)")
            context.new_cdp_session(page).send("Network.clearBrowserCache")
            server.answers["/"] = lambda _: Response("Bad gateway", 502)
            serves(f"{server.url}/?from=mail")
            server.answers["/"] = hang
            page.goto(server.url)
            assert page.evaluate("[document.title, typeof Tierwise]") == [
                "Tierwise offline",
                "object",
            ]
            is_over.set()
        context.set_offline(True)
        serves(f"{server.url}/index.html")


def test_a_deploy_that_wipes_the_old_files_does_not_break_a_visit(host, tiny, camera, tmp_path):
    dist = shutil.copytree(tiny, tmp_path / "dist", copy_function=os.link)
    hosting = host(dist, camera)
    agent = hosting.start(variant="int8-64")
    shutil.rmtree(dist)
    hosting.context.new_cdp_session(agent.page).send("Network.clearBrowserCache")
    agent.configure({"variant": "int8-32"})
    agent.evaluate("async () => { await agent.watch(); await moreResults(2); }")
    assert agent.infer(CAT)["plan"]["variant"] == "int8-32"
    assert agent.evaluate("() => seen.error") == []


def test_two_releases_share_a_page_and_only_files_that_nobody_uses_are_evicted(
    host, tiny, tmp_path
):
    def keep(kind):
        def change(release):
            release["variants"] = [v for v in release["variants"] if v["id"] == f"{kind}-64"]
            [kept] = release["variants"]
            files[kind] = (kept["compiled"] or {}).get("weights", kept["file"])["sha256"]

        return republish(tiny, tmp_path / kind, change)

    files, hosting = {}, host(tiny)
    hosting.cdn.site.mounts |= {f"/{kind}/dist/": keep(kind) for kind in ("fp32", "int8")}
    page = hosting.open()
    start = """async ([cdn, kind]) => {
      const junk = `${cdn}/.tierwise/${"0".repeat(64)}`, cache = await caches.open("tierwise-files-v1");
      await cache.put(junk, new Response("of an old release"));
      window[kind] = await Tierwise.start({ dist: `${cdn}/${kind}/dist`, spareCacheMb: 0 });
      await until(async () => !(await cache.match(junk)));
    }"""
    for kind in files:
        page.evaluate(start, [hosting.cdn.url, kind])
    assert page.evaluate(
        """async () => {
          const results = await Promise.all([fp32, int8].map(async (one) => one.infer(await photo("cat"))));
          return results.map(({ plan }) => plan.variant);
        }"""
    ) == ["fp32-64", "int8-64"]
    wait_until(lambda: set(files.values()) <= set(page.evaluate(CACHED)))

    page.evaluate(
        """async () => {
          await Promise.all([fp32.stop(), int8.stop()]);
          const claims = await caches.open("tierwise-claims-v1");
          for (const key of await claims.keys()) {
            const claim = await (await claims.match(key)).json();
            await claims.put(key, Response.json({ ...claim, expires_s: claim.expires_s - 600 }));
          }
        }"""
    )
    page.evaluate(start, [hosting.cdn.url, "int8"])
    assert set(files.values()) & set(page.evaluate(CACHED)) == {files["int8"]}


def test_the_oldest_unused_files_go_until_the_rest_fit():
    sizes = {"used": 900_000_000, "oldest": 60_000_000, "older": 60_000_000, "old": 30_000_000}
    assert evictions(sizes, {"used"}, spare_mb=100) == ["oldest"]
    assert evictions(sizes, {"used"}, spare_mb=150) == []
