"""Strict and careless hosts. Plain HTTP and a threaded start under a policy are in tests/browser."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect
from werkzeug import Response

from tests.support.fleet import free_port, wait_until
from tests.support.hosting import MINIMAL_POLICY, is_listening, typed
from tests.support.projects import CAT, release_of, tierwise, variant_of
from tierwise import TierwiseError
from tierwise.assets import WEB
from tierwise.build.publish.hosts import header_files, path_of, script_tag
from tierwise.lab.checks.host_checks import check_host
from tierwise.lab.devices.driver import AgentPage
from tierwise.lab.devices.server import Site

APACHE = shutil.which("apache2")


def doctor(url, *options):
    outcome = tierwise("doctor", url, "--json", *options, cwd=".")
    findings = json.loads(outcome.stdout)
    assert outcome.returncode == any(finding["level"] == "error" for finding in findings)
    return {(finding["level"], finding["topic"]): finding for finding in findings}


def test_one_tag_watches_the_camera_under_the_minimal_policy_and_asks_no_other_host(
    host, tiny, camera
):
    assert "unsafe-inline" not in MINIMAL_POLICY and "'unsafe-eval'" not in MINIMAL_POLICY
    hosting, urls = host(tiny, camera, isolated=True, csp=MINIMAL_POLICY), []
    hosting.cdn.site.mounts = {"/apps/shop/v2/dist/": tiny}
    tag = script_tag((tiny / "tierwise.js").read_bytes(), f"{hosting.cdn.url}/apps/shop/v2/dist")
    tag = tag.replace("<script", '<script data-watch="#camera" data-overlay data-threads="2"')
    hosting.origin.answers["/page"] = (
        f'<!doctype html>{tag}<h1>Shop</h1><table><td>In a cell<td><video id="camera"></video></table>'.encode()
    )
    hosting.context.add_init_script(
        'addEventListener("tierwise:result", ({ target, detail }) => window.last = [target.id, detail.plan.threads])'
    )
    hosting.context.on("request", lambda request: urls.append(request.url))
    page = hosting.open().page
    expect(page.locator(".tierwise-overlay")).to_contain_text("on compiled", timeout=60_000)
    assert page.evaluate("last") == ["camera", 2]
    wait_until(
        lambda: (
            page.locator(".tierwise-overlay").bounding_box()
            == pytest.approx(page.locator("video").bounding_box(), abs=0.1)
        )
    )
    named = (hosting.cdn.url, hosting.origin.url, "blob:")
    assert any(".weights" in url for url in urls)
    assert [url for url in urls if not url.startswith(named)] == []


def test_a_changed_script_does_not_run(host, tiny):
    hosting, script = host(tiny), (tiny / "tierwise.js").read_bytes()
    hosting.origin.answers["/page"] = script_tag(script, f"{hosting.cdn.url}/dist").encode()
    assert hosting.open().evaluate("() => !!window.Tierwise")
    hosting.cdn.answers["/tierwise."] = lambda _: typed(script + b";", "text/javascript")
    assert ("error", "script") in doctor(f"{hosting.origin.url}/page")


def test_it_runs_in_an_iframe_of_another_site_with_its_models_on_a_third_origin(host, tiny):
    hosting = host(tiny)
    models = hosting.serve(Site({"/m/": tiny / "files"}, {"Access-Control-Allow-Origin": "*"}))
    outer = hosting.serve(Site({}, {}))
    inner = hosting.origin.url.replace("127.0.0.1", "localhost")
    outer.answers["/"] = f'<iframe src="{inner}/page"></iframe>'.encode()
    agent = AgentPage(hosting.open(outer.url).page.frames[1], 90_000)
    agent.start({"models_url": f"{models.url}/m", "variant": "int8-64"})
    assert agent.infer(CAT)["predictions"]
    assert models.requests == [variant_of(tiny, "int8-64").file.uri.replace("files/", "/m/")]
    agent.configure({"variant": "fp32-64"})
    assert agent.infer(CAT)["plan"]["backend"] == "compiled"
    assert (
        variant_of(tiny, "fp32-64").compiled.weights.uri.replace("files/", "/m/") in models.requests
    )
    assert hosting.fetched(".onnx") == hosting.fetched(".weights") == []


def test_wrong_mime_types_do_no_harm(host, tiny, camera):
    hosting = host(tiny, camera)
    hosting.cdn.answers["/files/"] = lambda request: typed(
        (tiny / request.path.removeprefix("/dist/")).read_bytes(), "text/plain"
    )
    hosting.start().evaluate("async () => { await agent.watch(); await moreResults(1); }")


@pytest.mark.parametrize(
    ("policy", "cure"),
    [
        ("script-src CDN 'wasm-unsafe-eval'; worker-src 'self'", "blob: to worker-src"),
        ("connect-src 'self'", "connect-src"),
        ("require-trusted-types-for 'script'", "Trusted Types"),
    ],
)
def test_a_policy_that_forbids_it_gets_an_error_with_the_cure(host, tiny, policy, cure):
    with pytest.raises(TierwiseError, match=cure):
        host(tiny, csp=policy).start()


def test_pythons_own_server_will_do_and_the_doctor_finds_it_slow(host, tiny, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "dist").symlink_to(tiny)
    shutil.copy(WEB / "starter" / "index.html", tmp_path / "site")
    port, hosting = free_port(), host(tiny)
    command = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", str(port)]
    server = hosting.enter_context(
        subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)
    )
    hosting.callback(server.terminate)
    wait_until(lambda: is_listening(port))
    site = f"http://127.0.0.1:{port}/site/"
    page = hosting.open(site).page
    expect(page.locator("#photo")).to_be_enabled(timeout=60_000)
    page.set_input_files("#photo", CAT)
    expect(page.locator("#predictions li")).to_have_count(5, timeout=30_000)

    hosting.origin.answers["/page"] = f'<script src="{site}dist/tierwise.js"></script>'.encode()
    found = doctor(f"{hosting.origin.url}/page")
    assert "Access-Control-Allow-Origin" in found["error", "start"]["fix"]
    assert {topic for _, topic in found} == {
        *("start", "CORS", "isolation", "compression", "caching", "script")
    }


def test_the_doctor_names_every_rule_and_file_at_once(host, resnet):
    hosting = host(resnet, csp="script-src CDN; connect-src 'self'")
    hosting.cdn.answers["pictures"] = b"<!doctype html>"
    hosting.cdn.answers["overlay"] = lambda request: typed(
        (resnet / request.path.removeprefix("/dist/")).read_bytes(), "text/plain"
    )
    printed = tierwise("doctor", f"{hosting.origin.url}/page", cwd=".").stdout
    for expected in (
        "'wasm-unsafe-eval'",
        "blob: to worker-src",
        f"{hosting.cdn.url} may not be fetched",
        "something else: pictures",
        "Sent as text/plain",
        "Over 25 MiB, which some static hosts refuse: fp32",
    ):
        assert expected in " ".join(printed.split())


def test_the_doctor_says_when_a_page_has_no_tierwise(host, tiny):
    hosting = host(tiny)
    hosting.origin.answers["/page"] = b"<p>Hello"
    outcome = tierwise("doctor", f"{hosting.origin.url}/page", cwd=".")
    assert (outcome.returncode, "--dist" in outcome.stderr) == (1, True)


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
def test_the_doctor_finds_nothing_on_nginx_with_the_snippet(host, tiny, tmp_path):
    port, hosting = free_port(), host(tiny, isolated=True)
    folders = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
        http {{ access_log off; {" ".join(f"{name}_temp_path {name};" for name in folders)}
          server {{ listen 127.0.0.1:{port};
            location /dist/ {{ root {tiny.parent}; include {tiny}/nginx.conf; }} }} }}"""
    )
    nginx = hosting.enter_context(subprocess.Popen(["nginx", "-p", tmp_path, "-c", "nginx.conf"]))
    hosting.callback(nginx.terminate)
    wait_until(lambda: is_listening(port))
    tag = script_tag((tiny / "tierwise.js").read_bytes(), f"http://127.0.0.1:{port}/dist/")
    hosting.origin.answers["/page"] = f"<script>let agent</script>{tag}".encode()
    assert doctor(f"{hosting.origin.url}/page") == {}


@pytest.mark.skipif(not APACHE, reason="Apache is not installed")
def test_it_runs_on_an_apache_that_guesses_types_from_content(host, shallow, tmp_path):
    """`/plain/` ignores `.htaccess`, as Apache does by default."""
    port, hosting = free_port(), host(shallow, isolated=True)
    snapshot = release_of(shallow).agent.snapshot.uri
    # Apache's own user cannot reach pytest's folders.
    site = Path(hosting.enter_context(TemporaryDirectory()))
    site.chmod(0o755)
    shutil.copytree(shallow, site / "plain", ignore=shutil.ignore_patterns("*.gz", "*.br"))
    shutil.copy(shallow / snapshot, site / "plain/earlier.snapshot")
    (site / "dist").symlink_to("plain")
    (site / "magic").write_text("0 string \\037\\213 application/octet-stream x-gzip\n")
    (site / "types").write_text("application/octet-stream bin\ntext/javascript js\n")
    modules = ("mpm_event", "authz_core", "mime", "mime_magic", "headers", "filter", "deflate")
    (site / "httpd.conf").write_text(
        "".join(f"LoadModule {m}_module /usr/lib/apache2/modules/mod_{m}.so\n" for m in modules)
        + f"""ServerName localhost\nListen 127.0.0.1:{port}\nPidFile {tmp_path}/pid\nUser nobody
        Group nogroup\nErrorLog {tmp_path}/log\nDocumentRoot .\nTypesConfig types
        MIMEMagicFile magic\nHeader always set Access-Control-Allow-Origin *
        <Directory />\nAllowOverride None\n</Directory>
        <Directory {site}/dist>\nAllowOverride FileInfo\n</Directory>\n"""
    )
    command = [APACHE, "-d", site, "-f", "httpd.conf", "-DFOREGROUND"]
    hosting.callback(hosting.enter_context(subprocess.Popen(command, process_group=0)).terminate)
    wait_until(lambda: is_listening(port))
    url = f"http://127.0.0.1:{port}"

    def encoding_of(path):
        with urlopen(f"{url}/{path}") as response:
            return response.headers["Content-Encoding"]

    assert [encoding_of(f"{at}/earlier.snapshot") for at in ("plain", "dist")] == ["x-gzip", None]
    found = check_host(hosting.origin.url, f"{url}/plain/release.json", None, None)
    assert {finding.topic for finding in found} == {"caching", "compression"}
    tag = script_tag((shallow / "tierwise.js").read_bytes(), f"{url}/dist/")
    hosting.origin.answers["/page"] = f"<script>let agent</script>{tag}".encode()
    assert doctor(f"{hosting.origin.url}/page") == {}


def test_the_doctor_notices_any_file_that_a_browser_would_receive_changed(host, shallow):
    cdn = host(shallow).cdn

    def own(request):
        return (shallow / request.path.removeprefix("/dist/")).read_bytes()

    cdn.answers[".snapshot"] = lambda it: Response(own(it), headers={"Content-Encoding": "x-gzip"})
    cdn.answers[".rgb"] = lambda it: Response(own(it)[::-1])
    found = check_host(cdn.url, f"{cdn.url}/dist/release.json", None, None)
    assert {f.topic: f.problem.rpartition(": ")[2][:8] for f in found} == {
        "encoding": "python.s",
        "files": "pictures",
    }


def test_header_files_follow_the_path_of_dist():
    files = header_files(path_of("https://cdn.example.com/static/ml"), "tierwise.0a.js")
    assert re.search(
        r"^/static/ml/files/\*\n  Cache-Control: .*immutable$", files["_headers"], re.M
    )
    assert json.loads(files["vercel.json"])["headers"][0]["source"] == "/static/ml/(.*)"
    with pytest.raises(TierwiseError, match="plain address"):
        path_of('https://example.com/"><script>')
