"""Tests that take `db` run on SQLite and on PostgreSQL."""

import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from types import ModuleType

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tests.support.fleet import batch, write
from tests.support.manual import ROOT
from tierwise import TierwiseError
from tierwise.collector import migrations
from tierwise.collector.database import Database, metadata
from tierwise.collector.report import Selection, report
from tierwise.collector.store import Store

# It would fail if it ran twice.
LATER_REVISION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "{later:04}", "{newest:04}"

def upgrade():
    op.add_column("tierwise_labels", sa.Column("note", sa.Text))
    {then}
"""
NEWEST = migrations.newest_version()
REFUSAL = f"version {NEWEST + 1}, from a newer Tierwise"


@pytest.fixture(scope="module")
def released():
    """The `database` module of the first release."""
    command = ["git", "show", "ca7019e:agent/tierwise/collector/database.py"]
    module = ModuleType("released")
    exec(subprocess.check_output(command, cwd=ROOT), vars(module))
    return module


@pytest.fixture
def later_tierwise(tmp_path, monkeypatch):
    @contextmanager
    def with_one_more_revision(then=""):
        folder = shutil.copytree(migrations.FOLDER, tmp_path / "100% later")
        source = LATER_REVISION.format(later=NEWEST + 1, newest=NEWEST, then=then)
        (folder / "versions/later.py").write_text(source)
        with monkeypatch.context() as patch:
            patch.setattr(migrations, "FOLDER", folder)
            yield

    return with_one_more_revision


def frames(database):
    [row] = report(Store(database), [], Selection())
    return row["count"]


def label_columns(database):
    return [column["name"] for column in sa.inspect(database.engine).get_columns("tierwise_labels")]


def differences(database, tables):
    with database.engine.connect() as connection:
        context = MigrationContext.configure(
            connection, opts={"version_table": "tierwise_revision"}
        )
        return compare_metadata(context, tables)


def test_the_revisions_make_the_tables_that_the_code_uses(db):
    assert differences(Database(db), metadata) == []


def test_migrations_run_once_and_a_newer_database_is_left_alone(store, db, later_tierwise):
    write(store, batch(1))
    with later_tierwise():
        with pytest.raises(TierwiseError, match="from an older Tierwise"):
            Database(db, only_reads=True)
        assert "note" not in label_columns(store.database)
        Database(db), Database(db)
    assert (label_columns(store.database)[-1], frames(store.database)) == ("note", 1)
    for use in (
        lambda: Database(db),
        lambda: Database(db, only_reads=True),
        lambda: write(store, batch(2)),
    ):
        with pytest.raises(TierwiseError, match=REFUSAL):
            use()


def test_a_revision_that_fails_changes_nothing(store, db, later_tierwise):
    with later_tierwise(then="1 / 0"), pytest.raises(ZeroDivisionError):
        Database(db)
    assert "note" not in label_columns(store.database)
    assert write(store, batch(1)) == [None]


@pytest.mark.parametrize("creator", ["released", "today"])
def test_the_first_release_shares_a_database_until_its_schema_changes(
    db, released, later_tierwise, creator
):
    (released.Database if creator == "released" else Database)(db)
    old = Store(released.Database(db))
    write(old, batch(1))
    assert frames(Database(db, only_reads=True)) == 1
    write(Store(Database(db)), batch(1), batch(2))
    write(old, batch(2), batch(3))
    assert (frames(old.database), differences(old.database, released.metadata)) == (3, [])

    with later_tierwise():
        assert frames(Database(db)) == 3
    for use in (lambda: released.Database(db), lambda: write(old, batch(4))):
        with pytest.raises(TierwiseError, match=REFUSAL):
            use()


def test_collectors_that_start_together_all_open_it(db):
    with ThreadPoolExecutor(6) as pool:
        opened = list(pool.map(Database, [db] * 6))
    assert [write(Store(database), batch(1)) for database in opened] == [[None]] * 6


def test_a_report_leaves_even_a_copy_without_a_write_ahead_log_as_it_is(tmp_path):
    write(Store(Database(str(tmp_path / "fleet.db"))), batch(1))
    copy = tmp_path / "copy.db"
    with closing(sqlite3.connect(tmp_path / "fleet.db")) as original:
        original.execute("VACUUM INTO ?", [str(copy)])
    before = copy.read_bytes()
    assert (frames(Database(str(copy), only_reads=True)), copy.read_bytes()) == (1, before)
