"""Runs Alembic's revisions, which are numbered 0001, 0002 and so on.

A revision's number is the version of the schema that it leaves. Once released, it never changes.
"""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory

FOLDER = Path(__file__).parent


def newest_version() -> int:
    return int(ScriptDirectory(FOLDER).get_current_head() or 0)


def upgrade(connection: sa.Connection, version: int) -> None:
    """From that version to the newest, within the connection's own transaction."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    # The first collectors kept only a version, so Alembic is told where the database stands.
    command.stamp(config, f"{version:04}" if version else "base", purge=True)
    command.upgrade(config, "head")
