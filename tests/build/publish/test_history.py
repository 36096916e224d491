import json
import os
import shutil
from dataclasses import replace

from tests.support.projects import tierwise_in_process
from tierwise.build.publish.dist import staging_for
from tierwise.lab.checks.matrix import TierResult
from tierwise.lab.checks.reports import write_reports
from tierwise.published import current_id, load_release
from tierwise.textfiles import write_text


def test_pruning_removes_only_what_no_kept_release_needs(tiny, tmp_path):
    dist = shutil.copytree(tiny, tmp_path / "dist", copy_function=os.link)
    old, release = current_id(dist), load_release(dist)
    lighter = tuple(variant for variant in release.variants if variant.precision == "int8")
    with staging_for(dist) as staging:
        new = staging.publish(replace(release, variants=lighter))

    def listed(*options):
        return [
            row["id"]
            for row in json.loads(
                tierwise_in_process("releases", "--json", *options, cwd=tmp_path).stdout
            )
        ]

    assert listed("--prune", "1", "--protect", old[:8]) == [new, old]
    for name, text in (
        ("etc/box.json", json.dumps({"canary": {"release": old[:12], "share": 0.1}})),
        ("dist/tierwise.json", json.dumps({"release": f"releases/{old}.json"})),
        ("kiosk.html", f'<script src="dist/tierwise.js" data-release="{old}"></script>'),
    ):
        write_text(tmp_path / name, text)
        assert listed("--prune", "1") == [new, old]
        (tmp_path / name).unlink()
    # Reports, and copies of dist/, only tell of a release.
    write_text(tmp_path / "envelope.json", json.dumps({"release": old, "envelopes": []}))
    write_reports(tmp_path / "matrix-report", old, [TierResult("wasm", "", "skipped")])
    shutil.copytree(dist, tmp_path / "public/dist", ignore=shutil.ignore_patterns("files"))
    assert listed("--prune", "1") == [new]
    on_disk = {
        f"files/{path.name}".removesuffix(".gz").removesuffix(".br")
        for path in dist.glob("files/*")
    }
    assert [path.stem for path in dist.glob("ids/*")] == [new[:12]]
    assert on_disk == {file.uri for file in load_release(dist).files}
