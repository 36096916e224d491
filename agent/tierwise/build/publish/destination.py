"""The folder that a build writes, which must be Tierwise's alone."""

import re
from contextlib import suppress
from pathlib import Path

from tierwise.build.messages import Say
from tierwise.build.project import Project, load_project
from tierwise.build.publish.earlier import take_releases
from tierwise.errors import TierwiseError
from tierwise.published import DIST, PROJECT_FILE, dist_of
from tierwise.textfiles import read_json, set_in_toml

# What Git and file managers leave in any folder, and the baseline that users put there.
HARMLESS = re.compile(r"\.git(keep|ignore|attributes)|\.DS_Store|Thumbs\.db|.*baseline.*\.json")
PINNED_NAME = re.compile(r".+\.[0-9a-f]{16}(\.\w+)*")
OWN_NAME = re.compile(
    r"files|ids|module|notices|releases|tierwise\.(\w+\.)?js(\.gz|\.br)?|NOTICES\.txt"
    r"|_headers|vercel\.json|\.htaccess|nginx\.conf|history\.json|release\.json|.*\.partial"
)
# These empty `dist/` each time that they build.
BUNDLERS = ("vite", "astro", "@vue/cli-service")
CURE = "Give Tierwise a folder of its own, as with `tierwise build --out public/tierwise`."


def prepare(folder: Path, say: Say, out: Path | None = None, deployed: str | None = None) -> Path:
    """Returns the folder that the next build writes, with the earlier releases in it. `out` is a
    new place for that folder, and `deployed` is its address."""
    if deployed is not None and not deployed.startswith(("http://", "https://")):
        cure = "Give it with --url, as in --url https://cdn.example.com/dist/."
        raise TierwiseError("bad_config", f"--keep-deployed needs the whole address. {cure}")
    if out:
        _move(folder, load_project(folder), out, say)
    dist = own_dist(folder, project := load_project(folder))
    if deployed:
        take_releases(deployed.rstrip("/") + "/", folder, dist, project, say)
    return dist


def own_dist(folder: Path, project: Project) -> Path:
    """The project's `dist/`, if no other tool writes there."""
    if project.out is None and (bundler := _bundler_of(folder)):
        problem = f"package.json names {bundler}, which empties {DIST}/, releases and all."
        raise TierwiseError("bad_config", f"{problem} {CURE}")
    _require_own(dist := dist_of(folder))
    return dist


def _move(folder: Path, project: Project, out: Path, say: Say) -> None:
    """Makes `out` the project's `dist/` from now on. The releases so far are copied there."""
    old, new = dist_of(folder), folder / out
    _require_own(new)
    if old.resolve() != new.resolve() and _holds_a_release(old):
        take_releases(old.resolve().as_uri() + "/", folder, new, project, say)
        say(f"Tierwise no longer uses {old}/. You can delete the files that it wrote there.")
    # The project file must also work in another checkout.
    is_inside = new.absolute().is_relative_to(folder.absolute())
    name = (new.absolute().relative_to(folder.absolute()) if is_inside else out).as_posix()
    if name != project.out:
        set_in_toml(folder / PROJECT_FILE, "out", name)
        say(f'Wrote out = "{name}" to {PROJECT_FILE}, so that every command uses that folder.')


def _require_own(dist: Path) -> None:
    """A folder with a release is Tierwise's, whatever the user has added to it."""
    if file := next((p for p in (dist, *dist.parents) if p.exists() and not p.is_dir()), None):
        raise TierwiseError("bad_config", f"{file} is a file, and not a folder. {CURE}")
    # The pinned files arrive first, so they tell of a first build that was interrupted.
    files = [path.name for path in dist.glob("files/*")]
    is_begun = files and all(map(PINNED_NAME.fullmatch, files))
    names = sorted(path.name for path in dist.glob("*") if not HARMLESS.fullmatch(path.name))
    others = [name for name in names if not (is_begun and OWN_NAME.fullmatch(name))]
    if others and not _holds_a_release(dist):
        listed = ", ".join(others[:3]) + ", and more" * bool(others[3:])
        problem = f"{dist.resolve()} holds files that Tierwise did not write: {listed}."
        raise TierwiseError("bad_config", f"{problem} Nothing was changed. {CURE}")


def _holds_a_release(dist: Path) -> bool:
    return any(re.fullmatch("[0-9a-f]{64}", path.stem) for path in dist.glob("releases/*.json"))


def _bundler_of(folder: Path) -> str | None:
    with suppress(TierwiseError, AttributeError, TypeError):  # it is not Tierwise's to judge
        package = read_json(folder / "package.json")
        used = {*package.get("dependencies", ()), *package.get("devDependencies", ())}
        return next((name for name in BUNDLERS if name in used), None)
    return None
