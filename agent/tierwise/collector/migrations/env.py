"""Alembic runs this file for each of its commands."""

from alembic import context

# The database may be shared with an application that has an `alembic_version` of its own.
context.configure(context.config.attributes["connection"], version_table="tierwise_revision")
context.run_migrations()
