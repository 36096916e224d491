"""Models on the Hugging Face hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import (
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)

from tierwise.errors import TierwiseError

WEIGHTS = "model.safetensors"
USUAL_FILES = ("onnx/model.onnx", "model.onnx")
LITE_SUFFIXES = (".tflite", ".task")


@dataclass(frozen=True)
class HubFile:
    repo: str
    revision: str | None
    name: str | None

    @classmethod
    def parse(cls, source: str) -> "HubFile":
        match = re.fullmatch(r"hf://([^/@]+/[^/@]+)(?:@([^/]+))?(?:/(.+)|/)?", source)
        if not match:
            problem = f"{source} is not a hub address. Write hf://owner/repo[@revision][/file]."
            raise TierwiseError("bad_model", problem)
        return cls(*match.groups())

    def __str__(self) -> str:
        revision = f"@{self.revision}" if self.revision else ""
        return f"hf://{self.repo}{revision}" + (f"/{self.name}" if self.name else "")

    def pinned(self) -> "HubFile":
        """The same file, named by commit. What is already pinned needs no network."""
        if self.name and re.fullmatch("[0-9a-f]{40}", self.revision or ""):
            return self
        with self._explained():
            info = huggingface_hub.model_info(self.repo, revision=self.revision)
        names = [sibling.rfilename for sibling in info.siblings or ()]
        return HubFile(self.repo, info.sha, self.name or self._model_among(names))

    def download(self) -> Path:
        with self._explained():
            path = huggingface_hub.hf_hub_download(
                self.repo, self.name or "", revision=self.revision
            )
        return Path(path)

    def sibling(self, name: str) -> Path | None:
        """None only if the hub has said that there is no such file, now or at an earlier time."""
        cached = huggingface_hub.try_to_load_from_cache(self.repo, name, revision=self.revision)
        if cached is huggingface_hub._CACHED_NO_EXIST:  # documented, despite its name
            return None
        try:
            return replace(self, name=name).download()
        except TierwiseError as error:
            if _is_not_found(error.__cause__):
                return None
            raise

    def _model_among(self, names: list[str]) -> str:
        graphs = [name for name in names if name.endswith(".onnx")]
        choices = [name for name in USUAL_FILES if name in graphs] or graphs
        if len(choices) == 1 or (choices and choices[0] in USUAL_FILES):
            return choices[0]
        if not graphs and WEIGHTS in names:
            return WEIGHTS
        lite = [name for name in names if name.endswith(LITE_SUFFIXES)]
        if not graphs and len(lite) == 1:
            return lite[0]
        kind, files = ("ONNX", graphs) if graphs else ("TFLite", lite)
        found = f"several {kind} files ({', '.join(files[:6])})" if files else "no ONNX file"
        example = f"{self}/{files[0] if files else 'model.onnx'}"
        raise TierwiseError("bad_model", f"{self} has {found}. Name one, as in {example}.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the client raises its HTTP library's errors as well as its own
            cause = str(_behind(error)).strip().partition("\n")[0]
            raise TierwiseError(
                "fetch_failed",
                f"Could not fetch {self}: {cause} Check the name and the network; "
                "a private model needs HF_TOKEN.",
            ) from error


def _behind(error: BaseException | None) -> BaseException | None:
    """The client reports most failures as a file that its cache lacks. This is the real one."""
    return (error.__cause__ or error) if isinstance(error, LocalEntryNotFoundError) else error


def _is_not_found(error: BaseException | None) -> bool:
    """Goes by the status, because a mirror of the hub may not send the hub's own error codes."""
    error = _behind(error)
    status = getattr(getattr(error, "response", None), "status_code", None)
    return status == 404 and not isinstance(error, RepositoryNotFoundError | RevisionNotFoundError)
