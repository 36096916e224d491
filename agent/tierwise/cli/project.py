"""Commands that make and serve a release."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tierwise.cli.console import say
from tierwise.cli.options import needing_extra
from tierwise.errors import TierwiseError
from tierwise.textfiles import read_toml
from tierwise.vision.tasks import TaskName

INIT_USAGE = "Run `tierwise init DIR --recipe NAME`, or `tierwise init DIR --model SOURCE`."


def init(
    folder: Annotated[Path | None, Argument(metavar="DIR")] = None,
    model: Annotated[
        str | None,
        Option(
            metavar="SOURCE",
            help="An .onnx, .tflite or .task file: a path, an https URL or hf://owner/repo[@rev][/file].",
        ),
    ] = None,
    task: Annotated[TaskName | None, Option(help="What the model does.")] = None,
    samples: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="A folder of your typical images.")
    ] = None,
    size: Annotated[
        str | None, Option(metavar="WxH", help="Its input size, as in 224 or 320x48.")
    ] = None,
    reading: Annotated[
        str | None, Option(metavar="NAME", help="How to read its outputs, if several ways fit.")
    ] = None,
    preprocess: Annotated[
        str,
        Option(
            metavar="WORDS",
            help="How it takes pictures, if no file says so: rgb or bgr; 0..1, -1..1, 0..255, "
            "imagenet or caffe; stretch, letterbox or crop. For example: bgr,0..255.",
        ),
    ] = "",
    stage: Annotated[
        str | None,
        Option(metavar="NAME", help="Add the model to DIR's project, as a stage of this name."),
    ] = None,
    recipe: Annotated[
        str | None,
        Option(metavar="NAME", help="A ready project in place of --model, or several: pose,hands."),
    ] = None,
) -> None:
    """Write tierwise.toml and a page, for a model or a recipe. Alone, list the recipes."""
    from tierwise.build import recipes, scaffold
    from tierwise.build.project import parse_sizes

    if not (folder or model or recipe):
        print(f"{recipes.listing()}\n{INIT_USAGE}")
        return
    if not folder or not (model or recipe):
        raise TierwiseError("bad_config", f"{INIT_USAGE}\n{recipes.listing()}")
    if recipe:
        if model or task or samples or size or reading or preprocess or stage:
            problem = "--recipe brings its own models, and takes no other option."
            raise TierwiseError("bad_config", f"{problem} Edit the tierwise.toml that it writes.")
        recipes.init_recipe(folder, recipe)
        say(f"Wrote {folder / 'tierwise.toml'} and a live page.")
        say(f"Next: cd {folder} && tierwise build && tierwise serve")
        return
    assert model
    try:
        sides = parse_sizes((size,))[0] if size else None
    except ValueError as error:
        raise TierwiseError("bad_config", f"--size: {error}") from None
    say("Trying the model on pictures.")
    assumed, missing, unread = scaffold.init(
        folder, model, task, samples, sides, reading, preprocess, stage
    )
    path = folder / "tierwise.toml"
    say(f"Added [stages.{stage}] to {path}." if stage else f"Wrote {path} and a page.")
    if unread:
        say(f"These outputs of the model are not read: {', '.join(unread)}.")
    if assumed:
        say(f"Check what was assumed there: {', '.join(assumed)}.")
    if missing:
        say(f"Set what could not be told: {', '.join(missing)}.")
    say(f"Next: cd {folder} && tierwise build && tierwise serve")


def convert(
    model: Annotated[str, Argument(metavar="hf://OWNER/REPO")],
    out: Annotated[Path, Option(help="The ONNX file to write.")] = Path("model.onnx"),
    size: Annotated[str | None, Option(help="224, or 640x480. Default: the model's own.")] = None,
    dynamic: Annotated[bool, Option("--dynamic", help="Leave height and width open.")] = False,
) -> None:
    """Export a timm or transformers vision model from the hub to ONNX."""
    from tierwise.build.project import parse_sizes

    try:
        sizes = parse_sizes((size,) if size else ())
    except ValueError as error:
        raise TierwiseError("bad_config", f"--size: {error}") from None
    with needing_extra("convert"):
        from tierwise.build import export
    export.convert(model, out, next(iter(sizes), None), dynamic)
    say(f"Wrote {out}. Next: tierwise init DIR --model {out}")


def build(
    url: Annotated[
        str | None, Option(help="Where dist/ will be, for the printed tag and the header files.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The folder to use in place of dist/, from now on."),
    ] = None,
    keep_deployed: Annotated[
        bool, Option("--keep-deployed", help="First fetch the earlier releases from --url.")
    ] = False,
    verbose: Annotated[
        bool, Option("--verbose", help="Also print each variant that is tried, and its outcome.")
    ] = False,
    for_watch: Annotated[bool, Option("--for-watch", hidden=True)] = False,
) -> None:
    """Write dist/: the variants, the runtimes and the release that pins them."""
    from tierwise.build import builder
    from tierwise.build.publish import destination, hosts
    from tierwise.build.report.page import PAGE
    from tierwise.build.report.summary import Summary
    from tierwise.cli.build_display import progress_display, show_summary

    path, deployed = hosts.path_of(url) if url else "/", (url or "") if keep_deployed else None
    summaries: list[Summary] = []
    with progress_display(verbose) as tell:
        dist = destination.prepare(Path(), tell, out, deployed)
        release_id = builder.build(Path(), tell, path, summaries.append)
    show_summary(summaries[0], PAGE.resolve())
    say(f"Built release {release_id[:12]} in {dist}/.")
    if for_watch:
        return
    then = f"upload {dist}/" if url else "run `tierwise serve`"
    say(f"Next, {then}. This tag then loads the release on any page:")
    print(hosts.script_tag((dist / hosts.SCRIPT).read_bytes(), url or hosts.LOCAL_URL))


def serve(
    port: int = 8000,
    host: str = "127.0.0.1",
    page: Annotated[
        Path, Option(exists=True, file_okay=False, help="The folder with index.html.")
    ] = Path(),
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Answer to this name too, as for a tunnel.")
    ] = None,
    watch: Annotated[
        bool, Option("--watch", help="Build whenever a file changes, and reload the open pages.")
    ] = False,
) -> None:
    """Serve the project's page, the files that it names, and dist/, with the right headers."""
    from tierwise.lab.devices.page_assets import ProjectSite
    from tierwise.lab.devices.server import Server, Site
    from tierwise.published import DIST, PROJECT_FILE, dist_of, require_dist

    def explain(path: str) -> None:
        say(
            f"Not served, because no page names it: {path!r}. Name the file or its folder in the "
            "page, or give the page a folder of its own with --page."
        )

    def make_site() -> Site:
        mounts = {"/dist/": (dist_of if watch else require_dist)(Path()), "/": page}
        return ProjectSite(mounts, on_refusal=explain) if _holds_the_project(page) else Site(mounts)

    if not watch:
        with Server(make_site(), host, port) as server:
            server.other_names = allow_host or ()
            say(f"Serving on {server.url}/ (Ctrl-C stops it)")
            server.serve_forever()
        return
    from tierwise.cli.rebuilding import build_on_changes
    from tierwise.lab.devices.reloading import ReloadingServer

    if not Path(PROJECT_FILE).is_file():
        problem = f"--watch builds a project, and there is no {PROJECT_FILE} in {Path.cwd()}."
        raise TierwiseError("missing_file", f"{problem} Change to your project's folder.")
    try:
        site = make_site()
    except TierwiseError:  # the build will tell of it, in the page too
        site = ProjectSite({"/dist/": Path(DIST), "/": page}, on_refusal=explain)
    reloading = ReloadingServer(site, host, port)
    reloading.other_names = allow_host or ()
    with reloading.running():
        say(f"Serving on {reloading.url}/ (Ctrl-C stops it)")
        build_on_changes(reloading, make_site)


def _holds_the_project(page: Path) -> bool:
    """Whether a page's folder holds a project, or this project's samples."""
    from tierwise.build.project import PROJECT_FILE

    samples = read_toml(Path(PROJECT_FILE)).get("samples") if Path(PROJECT_FILE).is_file() else None
    private = (Path(), Path(str(samples or "")).expanduser())
    holds_ours = any(folder.resolve().is_relative_to(page.resolve()) for folder in private)
    return holds_ours or (page / PROJECT_FILE).is_file()
