from alembic import context

from qjs_infra.tables import metadata

context.configure(
    connection=context.config.attributes["connection"], target_metadata=metadata, version_table="qjs_version"
)
with context.begin_transaction():
    context.run_migrations()
