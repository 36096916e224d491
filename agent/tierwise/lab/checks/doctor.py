"""Opens a deployed page, and says what keeps Tierwise from loading there, or slows it."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urljoin, urlsplit

from playwright.sync_api import Error, Page, Playwright

from tierwise.assets import WEB
from tierwise.errors import TierwiseError
from tierwise.lab.checks.host_checks import Finding, check_host, origin_of
from tierwise.lab.devices.chromium import launch
from tierwise.lab.devices.driver import AgentPage

SCRIPT = re.compile(r"/tierwise(\.[0-9a-f]+)?\.js(\?|$)")
RELEASE = re.compile(r"/(release|releases/[0-9a-f]{64})\.json(\?|$)")
START_TIMEOUT_MS = 180_000
OWN_START_MS = 2_000
TRY_A_START = """async () => {
  const agent = await Tierwise.start({ collector: null });
  const { config } = await agent.explain();
  await agent.stop();
  return config;
}"""
CSP = "in the page's Content-Security-Policy"


def examine(playwright: Playwright, url: str, dist: str | None = None) -> list[Finding]:
    if urlsplit(url).scheme not in ("http", "https"):
        problem = f'"{url}" is not a web address. Give the page\'s, with http:// or https://.'
        raise TierwiseError("bad_config", problem)
    with launch(playwright) as browser:
        page = browser.new_page()
        requested: list[str] = []
        page.on("request", lambda request: requested.append(request.url))
        # Block telemetry, so that the page's own agent does not report this visit.
        page.route("**/v1/batches*", lambda route: route.abort())
        _open(page, url)
        tags = page.evaluate(
            "[...document.scripts].map((s) => ({ src: s.src, integrity: s.integrity, "
            "crossOrigin: s.crossOrigin }))"
        )
        tag = next((tag for tag in tags if SCRIPT.search(tag["src"])), None)
        if not tag and not dist:
            page.wait_for_timeout(OWN_START_MS)  # a bundled app shows itself by what it fetches
        findings, config = _start(page, tag) if tag else ([], {})
        release = _release_url(requested, tag, urljoin(page.url, dist) if dist else None)
        models_url = config.get("modelsUrl") or page.evaluate(
            "document.querySelector('script[data-models-url]')?.dataset.modelsUrl"
        )
        hosts = [release, *([urljoin(release, models_url)] if models_url else [])]
        probes = (WEB / "lab" / "doctor.js").read_text(encoding="utf-8").rstrip(";\n")
        facts = page.evaluate(probes, hosts)
        script = tag["src"] if tag else None
        findings += [*_page_findings(facts), *check_host(page.url, release, script, models_url)]
    return sorted(findings, key=lambda finding: finding.level != "error")


def _open(page: Page, url: str) -> None:
    try:
        response = page.goto(url, timeout=60_000)
    except Error as error:
        cause = error.message.partition("\n")[0]
        raise TierwiseError(
            "fetch_failed", f"The page did not open ({cause}). Check the URL."
        ) from None
    if response and not response.ok:
        raise TierwiseError("fetch_failed", f"{url} answered {response.status}. Check the URL.")


def _release_url(requested: list[str], tag: dict[str, Any] | None, dist: str | None) -> str:
    if dist:
        return f"{dist.rstrip('/')}/release.json"
    if found := next(filter(RELEASE.search, requested), None):
        return found
    if tag:
        return urljoin(tag["src"], "release.json")
    raise TierwiseError(
        "not_found",
        "The page has no Tierwise script tag, and fetched no release as it loaded. If it starts "
        "the agent later, from a bundle, give the URL of dist/ with --dist.",
    )


def _start(page: Page, tag: dict[str, Any]) -> tuple[list[Finding], dict[str, Any]]:
    """Starts an agent with the script tag's settings, but without telemetry."""
    if not page.evaluate("!!window.Tierwise"):
        fix = (
            f"Check that script-src allows {origin_of(tag['src'])}, and that the tag is the one "
            "that `tierwise build` printed: `integrity` must match, and needs `crossorigin`."
        )
        return [Finding("error", "script", f"{tag['src']} did not run.", fix)], {}
    findings = []
    if not tag["integrity"]:
        fix = "Use the tag that `tierwise build` prints."
        findings.append(Finding("advice", "script", "The tag has no `integrity` hash.", fix))
    try:
        return findings, AgentPage(page, START_TIMEOUT_MS).evaluate(TRY_A_START)
    except TierwiseError as error:
        problem = f"The agent did not start ({error.code})."
        return [*findings, Finding("error", "start", problem, str(error))], {}


def _page_findings(facts: dict[str, Any]) -> Iterator[Finding]:
    if not facts["wasm"]:
        fix = f"Add 'wasm-unsafe-eval' to script-src {CSP}."
        yield Finding("error", "CSP", "WebAssembly is forbidden.", fix)
    if not facts["worker"]:
        fix = f"Add blob: to worker-src {CSP}, and do not require Trusted Types."
        yield Finding("error", "CSP", "Workers are forbidden.", fix)
    for origin in sorted(set(map(origin_of, facts["unreachable"]))):
        yield Finding(
            "error", "CSP", f"{origin} may not be fetched.", f"Add it to connect-src {CSP}."
        )
    if not facts["isSecureContext"]:
        problem = "The page is on plain HTTP: no camera, WebGPU, threads or offline cache."
        yield Finding("slow", "HTTPS", problem, "Serve it over HTTPS.")
    elif not facts["crossOriginIsolated"]:
        fix = (
            "Send Cross-Origin-Opener-Policy: same-origin and Cross-Origin-Embedder-Policy: "
            "require-corp with the page."
        )
        yield Finding("slow", "isolation", "The page is not isolated, so WASM has one thread.", fix)
