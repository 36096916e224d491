"""The collector's tables, on SQLite or PostgreSQL, and their migrations."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from tierwise.errors import TierwiseError

# Any number, as long as every collector takes the same one.
WRITER_LOCK = 0x7469657277697365

metadata = sa.MetaData()
version = sa.Table("tierwise_version", metadata, sa.Column("version", sa.Integer, nullable=False))
# `span` is "hour", "day" or "all". `labels` is a Group as JSON, and `counts` a Tally.
tallies = sa.Table(
    "tierwise_tallies",
    metadata,
    sa.Column("span", sa.Text, primary_key=True),
    sa.Column("start_s", sa.BigInteger, primary_key=True),
    sa.Column("labels", sa.Text, primary_key=True),
    sa.Column("counts", sa.Text, nullable=False),
)
visits = sa.Table(
    "tierwise_visits",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("day_s", sa.BigInteger, nullable=False, index=True),
    sa.Column("state", sa.Text, nullable=False),
)
# The distinct values of each field on each day, so that their number can be limited.
labels = sa.Table(
    "tierwise_labels",
    metadata,
    sa.Column("day_s", sa.BigInteger, primary_key=True),
    sa.Column("field", sa.Text, primary_key=True),
    sa.Column("value", sa.Text, primary_key=True),
)

# Step N leads from version N to N + 1. Once released, a step never changes: before a table above
# does, spell out its old form in the first step.
MIGRATIONS: list[Callable[[sa.Connection], None]] = [metadata.create_all]


class Database:
    def __init__(self, url: str, only_reads: bool = False) -> None:
        address = _address(url)
        self.is_sqlite = address.get_backend_name() == "sqlite"
        if only_reads and self.is_sqlite and not Path(address.database or "").is_file():
            problem = f"There is no database at {address.database}. Pass the collector's --db."
            raise TierwiseError("missing_file", problem)
        waits = {"timeout": 30} if self.is_sqlite else {"connect_timeout": 5}
        self.engine = sa.create_engine(
            address, connect_args=waits, pool_pre_ping=not self.is_sqlite
        )
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", _set_up_sqlite)
        try:
            (self._check if only_reads else self._migrate)()
        except sa.exc.DBAPIError as error:
            cause = " ".join(str(error.orig).split())
            problem = f"Cannot open the database {address!r}: {cause}. Check --db."
            raise TierwiseError("bad_database", problem) from None

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self._locked() as connection:
            # A newer collector may have migrated it since this one started.
            _require_known(connection.execute(sa.select(version)).scalar_one())
            yield connection

    @contextmanager
    def _locked(self) -> Iterator[sa.Connection]:
        """One writer at a time, among all collectors. Each writes many batches in its turn."""
        with self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(WRITER_LOCK)))
            yield connection

    def upsert(self, table: sa.Table) -> Any:
        insert = sqlite.insert(table) if self.is_sqlite else postgresql.insert(table)
        changing = {c.name: insert.excluded[c.name] for c in table.c if not c.primary_key}
        return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=changing)

    def _check(self) -> None:
        """A report must not change a database that collectors are using."""
        with self.engine.connect() as connection:
            if _version_of(connection) < len(MIGRATIONS):
                problem = "The database is empty, or from an older Tierwise."
                cure = "Check --db, or run this version's `tierwise collect` on it first."
                raise TierwiseError("bad_database", f"{problem} {cure}")

    def _migrate(self) -> None:
        with self._locked() as connection:
            found = _version_of(connection)
            for step in MIGRATIONS[found:]:
                step(connection)
            if found < len(MIGRATIONS):
                connection.execute(sa.delete(version))
                connection.execute(sa.insert(version).values(version=len(MIGRATIONS)))


def _version_of(connection: sa.Connection) -> int:
    is_new = not sa.inspect(connection).has_table(version.name)
    return _require_known(0 if is_new else connection.execute(sa.select(version)).scalar_one())


def _require_known(found: int) -> int:
    if found > len(MIGRATIONS):
        problem = f"The database has version {found}, from a newer Tierwise. Upgrade this one."
        raise TierwiseError("bad_database", problem)
    return found


def _address(url: str) -> sa.URL:
    if "://" not in url:
        return sa.URL.create("sqlite", database=url)
    drivers = {
        "sqlite": "sqlite",
        "postgresql": "postgresql+psycopg",
        "postgres": "postgresql+psycopg",
    }
    try:
        address = sa.make_url(url)
        return address.set(drivername=drivers[address.get_backend_name()])
    except (sa.exc.ArgumentError, KeyError, ValueError):
        problem = "--db must be a file's path, sqlite:///PATH or postgresql://USER@HOST/NAME."
        raise TierwiseError("bad_config", problem) from None


def _set_up_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = None  # `writing` begins its own transactions
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")  # an acknowledged batch survives a power cut
