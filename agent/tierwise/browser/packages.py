"""Installs a release's packages and loads its script."""

import asyncio
from collections.abc import Collection
from pathlib import Path, PurePath

from tierwise.browser.channel import Channel
from tierwise.browser.restored import refresh
from tierwise.core.plans.platform import Platform
from tierwise.formats.release import Release
from tierwise.vision.decide.hooks import IMPORT_TIMEOUT_MS, Script


async def load_script(
    release: Release, platform: Platform, page: Channel, hung_steps: Collection[str]
) -> Script:
    if release.packages or release.script:
        refresh()
    if release.packages:
        await _install(release, platform, page)
    if release.script is None:
        return Script()
    source = (await platform.read(release.script)).decode()
    name = PurePath(release.script.uri).name.partition(".")[0] + ".py"
    return Script(source, name, page.step, hung_steps)


async def _install(release: Release, platform: Platform, page: Channel) -> None:
    wheels = [Path("/tmp") / package.filename for package in release.packages]
    contents = await asyncio.gather(*(platform.read(package.file) for package in release.packages))
    with page.step("packages", IMPORT_TIMEOUT_MS):
        import micropip  # only releases with packages have it

        for wheel, content in zip(wheels, contents, strict=True):
            wheel.write_bytes(content)
        # The build has resolved the dependencies, so nothing is looked up on an index.
        await micropip.install([f"emfs:{wheel}" for wheel in wheels], deps=False)
    for wheel in wheels:
        wheel.unlink()
