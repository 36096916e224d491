"""Commands that make and serve a release."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tierwise.cli.console import say
from tierwise.spec import TaskName


def init(
    folder: Annotated[Path, Argument(metavar="DIR")],
    model: Annotated[
        str, Option(metavar="SOURCE", help="A path, an https URL or hf://owner/repo[@rev][/file].")
    ],
    task: Annotated[TaskName | None, Option(help="What the model does.")] = None,
    samples: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="A folder of your typical images.")
    ] = None,
) -> None:
    """Write tierwise.toml and a page for a model."""
    from tierwise.build import scaffold

    assumed = scaffold.init(folder, model, task, samples)
    say(f"Wrote {folder / 'tierwise.toml'} and a page.")
    if assumed:
        say(f"Check what was assumed there: {', '.join(assumed)}.")
    say(f"Next: cd {folder} && tierwise build && tierwise serve")


def build() -> None:
    """Write dist/: the variants, the runtimes and the release that pins them."""
    from tierwise.build import builder

    release_id = builder.build(Path(), say)
    say(f"Built release {release_id[:12]} in dist/. Try it with `tierwise serve`.")


def serve(
    port: int = 8000,
    host: str = "127.0.0.1",
    page: Annotated[
        Path, Option(exists=True, file_okay=False, help="The folder with index.html.")
    ] = Path(),
) -> None:
    """Serve the project's page and dist/ with the right headers."""
    from tierwise.lab.server import Server, Site, require_dist

    with Server(Site({"/dist/": require_dist(Path()), "/": page}), host, port) as server:
        say(f"Serving on {server.url}/ (Ctrl-C stops it)")
        server.serve_forever()
