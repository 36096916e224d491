"""Runs a release's agent in a headless page."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from playwright.sync_api import Error, Page

from tierwise.errors import TierwiseError
from tierwise.formats.config import Config, Layer
from tierwise.formats.schema import camel_case, respell

DEADLINE_MS = 600_000
# Playwright keeps only an error's message, so the code comes back as a value.
GUARDED = """async ([argument, deadline]) => {{
  const late = new Promise((_, reject) => setTimeout(reject, deadline, {{
    code: "timeout", message: `The page gave no answer in ${{deadline / 1000}} s.` }}));
  try {{
    const value = await Promise.race([({})(argument), late]);
    return {{ value: JSON.stringify(value ?? null, (_, v) =>
      ArrayBuffer.isView(v) ? Array.from(v, Number) : v) }};
  }} catch ({{ code, message }}) {{
    return {{ code: code ?? "internal", message }};
  }}
}}"""
START = """async (options) => {
  window.agent = await Tierwise.start(options);
  window.errors = [];
  agent.addEventListener("error", ({ detail }) => errors.push(detail));
}"""


class AgentPage:
    def __init__(self, page: Page, deadline_ms: float = DEADLINE_MS) -> None:
        self.page = page
        self.deadline_ms = deadline_ms

    def evaluate(self, function: str, argument: object = None) -> Any:
        try:
            outcome = self.page.evaluate(GUARDED.format(function), [argument, self.deadline_ms])
        except Error as error:
            raise TierwiseError("browser_died", f"The browser went away: {error.message}") from None
        if "code" in outcome:
            raise TierwiseError(outcome["code"], outcome["message"])
        return json.loads(outcome["value"])

    def start(self, config: Layer) -> None:
        self.evaluate(START, respell(Config, config, camel_case))

    def configure(self, config: Layer) -> None:
        self.evaluate("(change) => agent.configure(change)", respell(Config, config, camel_case))

    def raise_reported(self) -> None:
        """Raises the first error that no call was waiting for, such as a hook's."""
        self.evaluate("() => { const [error] = errors.splice(0); if (error) throw error; }")

    def infer(self, image: Path) -> dict[str, Any]:
        self.page.set_input_files("#file", image)
        return dict(self.evaluate("() => agent.infer(document.querySelector('#file').files[0])"))

    def watch_file(self, video: Path) -> Iterator[dict[str, Any]]:
        """The result of every frame of a video."""
        self.page.set_input_files("#file", video)
        self.evaluate(
            "async () => { window.clip = await (await import('/.lab/clip.js')).play(agent); }"
        )
        while results := self.evaluate("() => clip.more()"):
            yield from results

    def explain(self) -> dict[str, Any]:
        return dict(self.evaluate("() => agent.explain()"))
