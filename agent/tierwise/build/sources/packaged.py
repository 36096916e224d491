"""Models that their makers publish inside a package: `pypi:NAME==VERSION#PATH`, or
`npm:NAME@VERSION#PATH`. The package is downloaded and opened, and none of its code is run."""

import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from typing import IO

from tierwise.build.cache.entries import cached
from tierwise.errors import TierwiseError

SCHEMES = ("pypi:", "npm:")
FORMS = (
    r"(pypi):([A-Za-z0-9][\w.-]*==\d[\w.!+]*)#(.+)",
    r"(npm):((?:@[a-z0-9][\w.-]*/)?[a-z0-9][\w.-]*@\d+\.\d+\.\d[\w.+-]*)#(.+)",
)
TIMEOUT_S = 900
# The platform is fixed so that every machine gets the same wheel. Old versions of packages have
# wheels for this platform too.
WHEEL = ("--only-binary=:all:", "--platform=manylinux2014_x86_64", "--python-version=3.11")


def _parsed(address: str) -> tuple[str, ...]:
    match = next(filter(None, (re.fullmatch(form, address) for form in FORMS)), None)
    if not match:
        raise TierwiseError(
            "bad_config",
            f"{address} names no file of one version of a package. Write it as "
            "pypi:NAME==VERSION#PATH or npm:NAME@VERSION#PATH.",
        )
    return match.groups()


def archive_of(address: str) -> Path:
    registry, package, _ = _parsed(address)
    return _downloaded(registry, package)


def unpack(address: str, target: Path) -> None:
    registry, package, member = _parsed(address)
    archive = _downloaded(registry, package)
    try:
        if registry == "pypi":
            with zipfile.ZipFile(archive) as wheel:
                _copy(wheel.open(member), target)
        else:
            with tarfile.open(archive) as tarball:
                _copy(tarball.extractfile(f"package/{member}"), target)
    except KeyError:
        problem = f"{package} has no file {member}. Correct the path after the # in `source`."
        raise TierwiseError("missing_file", problem) from None


def _copy(member: IO[bytes] | None, target: Path) -> None:
    if member is None:  # a folder
        raise KeyError
    with member, target.open("wb") as file:
        shutil.copyfileobj(member, file)


def _downloaded(registry: str, package: str) -> Path:
    def download(folder: Path) -> None:
        command = [shutil.which("npm") or "npm", "pack", "--ignore-scripts"]
        if registry == "pypi":
            command = [sys.executable, "-m", "pip", "download", "--no-deps", *WHEEL]
        try:
            subprocess.run(
                [*command, package], cwd=folder, check=True, capture_output=True, timeout=TIMEOUT_S
            )
        except (OSError, subprocess.SubprocessError) as error:
            said = (getattr(error, "stderr", None) or str(error).encode()).decode(errors="replace")
            problem = f"Could not fetch {package}. Check its name and the network:"
            raise TierwiseError("fetch_failed", f"{problem}\n{said.strip()[-500:]}") from None

    return next(cached("package", [registry, package], download).iterdir())
