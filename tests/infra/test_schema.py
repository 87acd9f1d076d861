import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from qjs_contracts.refusal import Refused
from qjs_infra.schema import ensure_schema
from qjs_infra.tables import metadata


async def test_the_migrations_build_the_tables_that_the_code_describes(office):
    await office.sql("DROP TABLE test_clock")

    def differences(connection):
        return compare_metadata(MigrationContext.configure(connection, opts={"version_table": "qjs_version"}), metadata)

    async with office.console_engine.connect() as db:
        assert await db.run_sync(differences) == []


async def test_routines_of_another_version_are_replaced_and_the_data_stays(office):
    await office.apply({"backup": {}})
    await office.sql("UPDATE scheduler SET routines = 'older'")
    await office.sql("DROP FUNCTION qjs_hold, qjs_wake")
    await office.sql("CREATE FUNCTION qjs_wake(keys text[]) RETURNS int LANGUAGE sql AS 'SELECT 1'")
    await office.sql("CREATE FUNCTION qjs_record(runs bigint[]) RETURNS int LANGUAGE sql AS 'SELECT 1'")
    await ensure_schema(office.console_engine)
    assert (await office.post("jobs/backup/hold"))["messages"] == ["backup is on hold."]
    assert await office.sql("SELECT count(*) FROM pg_proc WHERE proname = 'qjs_record'") == [(1,)]


async def test_a_database_of_a_newer_version_is_refused(office):
    await office.sql("UPDATE qjs_version SET version_num = '9999'")
    with pytest.raises(Refused, match="newer qjs"):
        await ensure_schema(office.console_engine)
