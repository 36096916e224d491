"""The notices of a project's models and verification pictures."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import huggingface_hub
import yaml

from tierwise.assets import PHOTOS
from tierwise.build.project import ModelEntry, Project
from tierwise.build.publish.notices.notice import UNSTATED, Notice, as_text
from tierwise.build.publish.notices.packages import of_npm_tarball, of_wheel
from tierwise.build.sources import packaged
from tierwise.build.sources.hub import HubFile
from tierwise.errors import TierwiseError
from tierwise.formats.stages import FIRST_STAGE
from tierwise.textfiles import read_text

CHANGES = "Tierwise may have converted, resized or quantised it."
HUB_FILES = ("LICENSE", "LICENSE.txt", "LICENSE.md", "NOTICE")


def model_notices(project: Project, folder: Path, say: Callable[[str], None]) -> Iterator[Notice]:
    for stage in (FIRST_STAGE, *project.stages):
        for entry in project.entries_of(stage):
            name = entry.name if stage == FIRST_STAGE else f"{stage}/{entry.name}"
            notice = _of_model(entry, folder)
            if notice.licence == UNSTATED:
                say(f'The model "{name}" states no licence. Set `licence` beside its `source`.')
            elif not notice.full_texts:
                say(f'The licence of the model "{name}" has no text. Set `licence_file` to add it.')
            credit = "\n".join(filter(None, (entry.credit, notice.credit, CHANGES)))
            yield replace(notice, name=f'The model "{name}"', credit=credit)


def picture_notices(project: Project, bundled: tuple[Path, ...]) -> Iterator[Notice]:
    if project.verify_images:
        yield Notice("The verification pictures", project.verify_images_licence or UNSTATED)
        return
    rows = [row.split("|")[1:-1] for row in read_text(PHOTOS / "CREDITS.md").splitlines()]
    for file, author, terms in ([cell.strip(" `") for cell in row] for row in rows if row):
        if PHOTOS / file in bundled:
            yield Notice(f"The verification picture {file}", terms, f"By {author}")


def _of_model(entry: ModelEntry, folder: Path) -> Notice:
    """A notice never names a path or a URL, because either may be private."""
    if entry.licence or entry.licence_file:
        texts = (read_text(folder / entry.licence_file).strip("\n"),) if entry.licence_file else ()
        return Notice("", entry.licence or "as given", texts=texts)
    with suppress(TierwiseError):  # out of reach, though the model itself may be in the cache
        if entry.source.startswith("hf://"):
            return _of_hub(HubFile.parse(entry.source).pinned())
        if entry.source.startswith(packaged.SCHEMES):
            read = of_wheel if entry.source.startswith("pypi:") else of_npm_tarball
            package = read(packaged.archive_of(entry.source))
            return replace(
                package, credit=f"From the package {package.name}\n{package.credit}".strip()
            )
    return Notice("")


def _of_hub(file: HubFile) -> Notice:
    stated: dict[str, Any] = {}
    if card := file.sibling("README.md"):
        with suppress(ValueError, yaml.YAMLError):
            stated = huggingface_hub.metadata_load(card) or {}
    texts = tuple(as_text(path.read_bytes()) for path in map(file.sibling, HUB_FILES) if path)
    licence = (
        stated.get("license_name") or stated.get("license") or ("as given" if texts else UNSTATED)
    )
    credit = f"From https://huggingface.co/{file.repo}/tree/{file.revision}"
    if link := stated.get("license_link"):
        credit += f"\nIts terms: {link}"
    return Notice(
        "", ", ".join(licence) if isinstance(licence, list) else str(licence), credit, texts
    )
