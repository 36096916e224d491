"""Puts the notices in `dist/`. No release pins them, so no visitor downloads them."""

from collections.abc import Sequence

from tierwise.build.publish.dist import Staging, id_of
from tierwise.build.publish.notices.notice import Notice, notices_file
from tierwise.build.publish.notices.software import software_notices
from tierwise.formats.release import Release

CURRENT_NOTICES = "NOTICES.txt"


def notices_uri(release_id: str) -> str:
    return f"notices/{release_id}.txt"


def stage_notices(staging: Staging, release: Release, content: Sequence[Notice]) -> None:
    """`content` has the notices of the models and pictures."""
    text = notices_file([*content, *software_notices(release, staging.path_of)])
    for uri in (notices_uri(id_of(release)), CURRENT_NOTICES):
        staging.write(uri, text)
