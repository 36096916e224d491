"""Six questions about a release, each answered by trying it in a browser."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

from tierwise.assets import PHOTOS
from tierwise.errors import TierwiseError
from tierwise.formats.config import Layer
from tierwise.formats.release import Release
from tierwise.formats.schema import Reader
from tierwise.lab.checks.correctness import check_answers
from tierwise.lab.devices.device import Device, emulated
from tierwise.lab.devices.tiers import Step, find_tier
from tierwise.published import (
    current_id,
    history,
    load_release,
    named_release,
    release_uri,
    require_dist,
)
from tierwise.textfiles import read_json, read_text, read_toml

PHOTO = PHOTOS / "coffee.jpg"
# What may differ between two results for the same frame.
INCIDENTAL = {"frame", "timings", "latencyMs", "events", "plan"}


class AnswerIsNoError(Exception):
    """The answer is no, for this reason."""


@dataclass(frozen=True)
class Answer:
    question: str
    passed: bool
    detail: str


@dataclass(frozen=True)
class _Source:
    source: str
    sha256: str | None


@dataclass(frozen=True)
class _Sources:
    """The part of the project file that says where the models come from."""

    model: _Source
    more_models: tuple[_Source, ...]
    stages: dict[str, _Source]


class Audit:
    def __init__(self, folder: Path) -> None:
        self._folder, self._dist = folder, require_dist(folder)
        named = _tag_attributes(folder / "index.html").get("data-release")
        self._release = load_release(self._dist, named_release(self._dist, named))

    def answers(self) -> Iterator[Answer]:
        return (self.ask(check) for check in CHECKS)

    def ask(self, check: Callable[["Audit"], str]) -> Answer:
        question = str(check.__doc__)
        try:
            return Answer(question, True, check(self))
        except (AnswerIsNoError, TierwiseError) as reason:
            return Answer(question, False, str(reason))

    def threshold_changes(self) -> str:
        """Does a threshold change without a build?"""
        wanted = {"threshold": 0.987, "top_k": 1}
        with self._visit(wanted) as device:
            config, result = device.start().explain()["config"], device.agent.infer(PHOTO)
        scores = [found["score"] for found in result.get("predictions", ())]
        obeys = {"classify": len(scores) == 1, "detect": min(scores, default=1) >= 0.987}
        if config["threshold"] != 0.987 or (
            config["topK"] == 1 and not obeys.get(result["task"], True)
        ):
            raise AnswerIsNoError(
                "the config file's threshold did not act. Does the page's tag set its own?"
            )
        return "a config file changed it"

    def models_are_pinned(self) -> str:
        """Is every model pinned by URI and hash?"""
        project_file = self._folder / "tierwise.toml"
        written = read_toml(project_file) if project_file.is_file() else {}
        project = Reader(project_file.name, skips_unknown_keys=True).check(_Sources, written)
        later = (*project.get("more_models", ()), *project.get("stages", {}).values())
        for entry in (project.get("model", {}), *later):
            if re.match(r"\w\w+:", entry.get("source", "")) and not entry.get("sha256"):
                raise AnswerIsNoError(f"{entry['source']} has no sha256 in tierwise.toml")
        files = {file for variant in self._release.variants for file in variant.files}
        with self._visit() as device:
            for file in files:
                path = self._dist / file.uri
                content = path.read_bytes() if path.is_file() else b""
                if hashlib.sha256(content).hexdigest() != file.sha256:
                    raise AnswerIsNoError(
                        f"{file.uri} is missing, or is not the file that is pinned"
                    )
                device.link.bodies[f"/dist/{file.uri}"] = content[:-1] + bytes([content[-1] ^ 1])
            try:
                device.start()
            except TierwiseError as refusal:
                if "is not the file that the release pins" not in str(refusal):
                    raise
                return (
                    f"{len(files)} files match, and the browser refused them with one bit changed"
                )
        raise AnswerIsNoError("the browser ran a model with a changed bit")

    def runs_on_two_devices(self) -> str:
        """Do the same files run on two kinds of device?"""
        shipped = {name for variant in self._release.variants for name in variant.backends}
        second = next((name for name in ("webgl", "wasm", "compiled") if name in shipped), "wasm")
        plans = []
        for name in ("low-memory", second):
            with self._visit(tier=name) as device:
                plan = device.start().explain()["plan"]
                if not check_answers(device.agent, self._dist, self._release).is_right:
                    raise AnswerIsNoError(f"on {name}, its answers differ from the host's")
            plans.append(f"{plan['variant']}@{plan['backend']} on {name}")
        return " and ".join(plans)

    def survives_a_kill(self) -> str:
        """Does an agent killed in mid-loop come back right?"""
        with self._visit() as device:
            agent = device.start({"budget_ms": 60_000})
            agent.configure({"variant": agent.explain()["plan"]["variant"]})
            device.lab("beginWatch")
            before = agent.infer(PHOTO)
            device.apply(Step(0, fault="kill_agent"))
            log = device.lab("endWatch", 0)
            after = agent.infer(PHOTO)
        if "recovering" not in log["states"] or log["errors"]:
            raise AnswerIsNoError(
                f"it went through {log['states']}, with the errors {log['errors']}"
            )
        if _essence(before) != _essence(after):
            raise AnswerIsNoError(
                "the same photo got another answer afterwards. Does a hook depend on luck?"
            )
        return "the loop went on, and the same photo got the same answer"

    def rolls_back_by_config(self) -> str:
        """Is rollback a change of config?"""
        current = current_id(self._dist)
        earlier = [release_id for release_id in history(self._dist) if release_id != current]
        # A first release has no earlier release to go back to, so a copy with another id is used.
        twin = (self._dist / release_uri(current)).read_bytes() + b"\n"
        target = earlier[-1] if earlier else hashlib.sha256(twin).hexdigest()
        with self._visit({"release": target}) as device:
            if not earlier:
                device.link.bodies[f"/dist/{release_uri(target)}"] = twin
            running = device.start().explain()["release"]
            device.agent.infer(PHOTO)
        if running != target:
            raise AnswerIsNoError(
                "the config file's release did not act. Does the page's tag name its own?"
            )
        return (
            f"a config file started {'release ' + target[:12] if earlier else 'a stand-in release'}"
        )

    def bench_matches_device(self) -> str:
        """Do bench and device use the same runtime and model format?"""
        with self._visit() as device:
            serving = next(c for c in device.start().explain()["candidates"] if c["serving"])
            fetched = {path.removeprefix("/dist/") for path in device.link.paths}
        runtime = next(r for r in self._release.runtimes if r.name == serving["runtime"])
        model = self._release.variant(serving["variant"]).files_for(runtime)
        if not fetched >= {file.uri for file in (*runtime.files, *model)}:
            raise AnswerIsNoError("the browser ran other files than the release pins")
        benched = list(_benched(self._folder))
        for name, model_hash, runtime_pin in benched:
            if not _is_of(self._release, model_hash, runtime_pin):
                raise AnswerIsNoError(
                    f"{name} was measured on another model or runtime ({runtime_pin})"
                )
        stored = f", as do {len(benched)} stored measurements" if benched else ""
        return f"the lab ran the release's own model file on its own {runtime.pin}{stored}"

    @contextmanager
    def _visit(
        self, config_file: Layer | None = None, tier: str = "wasm-single"
    ) -> Iterator[Device]:
        """A page with the settings of the project's own tag, and a config file of ours."""
        attributes = {**_tag_attributes(self._folder / "index.html"), "data-config": "/config.json"}
        attributes.pop("data-watch", None)
        tag = " ".join(f'{name}="{escape(value)}"' for name, value in attributes.items())
        page = f'<script src="/dist/tierwise.js" {tag}></script>'
        with emulated(self._dist, find_tier(tier)) as device:
            device.link.bodies["/audit.html"] = f'{page}<input id="file" type="file">'.encode()
            device.link.bodies["/config.json"] = json.dumps(config_file or {}).encode()
            device.page.goto(f"{device.link.url}/audit.html")
            yield device


CHECKS = (
    Audit.threshold_changes,
    Audit.models_are_pinned,
    Audit.runs_on_two_devices,
    Audit.survives_a_kill,
    Audit.rolls_back_by_config,
    Audit.bench_matches_device,
)


def _tag_attributes(page: Path) -> dict[str, str]:
    found: dict[str, str] = {}

    class Finder(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            if tag == "script" and "tierwise" in (dict(attrs).get("src") or ""):
                found.update({key: value or "" for key, value in attrs if key.startswith("data-")})

    Finder().feed(read_text(page) if page.is_file() else "")
    return found


def _essence(result: Any) -> Any:
    if isinstance(result, dict):
        return {k: _essence(v) for k, v in result.items() if k not in {*INCIDENTAL, "trackId"}}
    return [_essence(item) for item in result] if isinstance(result, list) else result


def _benched(folder: Path) -> Iterator[tuple[str, str, str]]:
    if (path := folder / "envelope.json").is_file():
        try:
            for triple in (envelope["triple"] for envelope in read_json(path)["envelopes"]):
                yield path.name, triple["model"], triple["runtime"].partition(",")[0]
        except (LookupError, TypeError, AttributeError):
            raise AnswerIsNoError(f"{path.name} is damaged. Record it again") from None


def _is_of(release: Release, model_hash: str, runtime_pin: str) -> bool:
    has_model = any(variant.pin == model_hash for variant in release.variants)
    return has_model and any(runtime.pin == runtime_pin for runtime in release.runtimes)
