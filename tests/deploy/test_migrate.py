import pytest

from qjs_contracts.refusal import Refused
from qjs_infra.embedded.programs import free_port
from qjs_infra.schema import ensure_schema
from tests.support.firm import qjs
from tests.support.servers import script, sql


def test_migrate_sets_up_an_empty_database_once(servers):
    with servers.database() as url:
        said = [qjs("migrate", env={"QJS_DATABASE_URL": url}).stdout for _ in range(2)]
        assert said == ["The database is now up to date.\n", "The database was up to date already.\n"]
        assert len(sql(url, "SELECT 1 FROM scheduler")) == 1


@pytest.mark.parametrize("service", ["console", "dispatcher", "executor", "notifier", "qfilestep"])
def test_a_service_refuses_a_database_of_a_newer_format(servers, database_url, service):
    script(database_url, "UPDATE qjs_version SET version_num = '9999'; ALTER TABLE scheduler RENAME TO renamed")
    env = {"QJS_DATABASE_URL": database_url, "QJS_BROKER_URL": servers.broker_url, "QJS_SECRET_KEY": "k" * 32}
    done = qjs("serve", service, "--machine", "M1", "--port", free_port(), env=env)
    assert (done.returncode, done.stderr) == (
        2,
        "the database was written by a newer qjs (format 9999). Upgrade this one.\n",
    )


async def test_the_routines_of_a_newer_release_are_not_replaced(office):
    await office.sql("UPDATE scheduler SET routines = '100.0.0 theirs'")
    with pytest.raises(Refused, match=r"newer qjs \(100.0.0\)"):
        await ensure_schema(office.console_engine)
    await office.sql("UPDATE scheduler SET routines = '0.0.9 older'")
    assert await ensure_schema(office.console_engine)
