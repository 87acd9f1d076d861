import json
import os
import pty
import stat
from collections import Counter

import pytest

from qjs_infra.embedded.packages import server_prefix
from tests.support.compose import Stack, checkout, compose, make_secrets, services_of
from tests.support.manual import readme_job
from tests.support.servers import sql, until

EVERY_PROFILE = ("--profile", "*")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = checkout(tmp_path_factory.mktemp("compose"))
    assert make_secrets(folder, "QJS_ZONE=america/new york").returncode == 0
    return folder


def settings(folder):
    return dict(line.split("=") for line in (folder / ".env").read_text().splitlines())


def test_nothing_has_a_default_secret(folder, tmp_path):
    checkout(tmp_path)
    assert len(settings(folder)) == 7
    for missing in settings(folder):
        others = {name: value for name, value in settings(folder).items() if name != missing}
        refused = compose(tmp_path, "config", env=others)
        assert refused.returncode
        assert f"{missing} is missing a value: run make secrets" in refused.stderr


def test_secrets_are_private_and_unique_and_never_replaced(folder, tmp_path):
    (checkout(tmp_path) / ".env").write_text("QJS_PORT=9000\nQJS_COMPOSE_TOKEN=mine")
    make_secrets(tmp_path, "QJS_ZONE=UTC")
    first = settings(tmp_path)
    assert (first["QJS_PORT"], first["QJS_COMPOSE_TOKEN"]) == ("9000", "mine")
    assert max(Counter([*first.values(), *settings(folder).values()]).values()) == 1
    assert stat.S_IMODE((tmp_path / ".env").stat().st_mode) == 0o600
    assert make_secrets(tmp_path, "QJS_ZONE=Europe/Paris").returncode == 0
    assert settings(tmp_path) == first


def test_a_shell_that_is_set_up_for_another_installation_changes_nothing(folder):
    joined = dict.fromkeys(("QJS_URL", "QJS_TOKEN", "QJS_SECRET_KEY", "QJS_DATABASE_URL", "QJS_BROKER_URL"), "theirs")
    assert services_of(folder, env=joined) == services_of(folder)


def test_the_time_zone_is_asked_for_and_never_guessed(tmp_path):
    assert "make secrets QJS_ZONE=" in make_secrets(checkout(tmp_path)).stderr
    assert 'Did you mean "America/Chicago"?' in make_secrets(tmp_path, "QJS_ZONE=America/Chicgo").stderr
    assert not (tmp_path / ".env").exists()
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"Nowhere\nAmerica/Denver\n")
    make_secrets(tmp_path, stdin=terminal)
    os.close(keyboard)
    os.close(terminal)
    assert settings(tmp_path)["QJS_ZONE"] == "America/Denver"


def test_only_the_console_is_published_unless_a_profile_is_asked_for_and_only_on_loopback(folder):
    def published(*options):
        services = services_of(folder, *options, env={"QJS_PORT": "9000"})
        return {name: port for name, one in services.items() for port in one.get("ports", ())}

    assert {name: (port["published"], port["target"]) for name, port in published().items()} == {
        "console": ("9000", 9000)
    }
    assert {name: port["host_ip"] for name, port in published(*EVERY_PROFILE).items()} == dict.fromkeys(
        ("console", "mailpit", "prometheus", "grafana"), "127.0.0.1"
    )


def test_whatever_stays_running_is_checked_and_restarted(folder):
    services = services_of(folder, *EVERY_PROFILE)
    del services["migrate"]
    assert {(one["restart"], bool(one["healthcheck"]["test"])) for one in services.values()} == {
        ("unless-stopped", True)
    }


def test_the_images_pg_dump_fits_the_server(folder, servers):
    """The image takes its pg_dump from the embedded servers."""
    (installed,) = server_prefix().glob("conda-meta/postgresql-*.json")
    assert services_of(folder)["postgres"]["image"] == f"postgres:{installed.name.split('-')[1].partition('.')[0]}"


def test_the_listed_commands_and_environment_make_a_system_that_scales(folder, servers):
    with servers.database() as url:
        stack = Stack(folder, url, servers)
        try:
            stack.up()
            assert "zone: America/New_York" in stack.qjs("export")
            stack.qjs("apply", "-", given=readme_job(folder))
            stack.qjs("run", "backup", "--wait")
            assert list(folder.glob("backup-*.tgz"))

            stack.scale("executor-1", "dispatcher", "notifier", "qfilestep")
            listed = json.loads(stack.qjs("status", "--json"))["processes"]
            assert Counter(one.get("executor") or one["name"] for one in listed) == {
                **dict.fromkeys(("console", "SCHED-1/1", "SCHED-1/2", "SCHED-2/1"), 1),
                **dict.fromkeys(("dispatcher", "notifier", "qfilestep"), 2),
            }
            # Each waits for all eight, which is more than one executor's slots.
            script = f"echo $QJS_JOB >> {folder}/marks; until test $(wc -l < {folder}/marks) -ge 8; do sleep 0.1; done"
            job = {"machine": "SCHED-1", "run_if_done": ["backup"], "steps": [{"shell": script}]}
            jobs = {f"meet-{number}": job | {"notify": {"lan": ["admin"]}} for number in range(8)}
            stack.qjs("apply", "-", given=json.dumps({"jobs": jobs}))
            stack.qjs("run", "backup")
            until(lambda: len(sql(url, "SELECT 1 FROM run WHERE status = 'SUCCESS'")) == 10)
            assert sorted((folder / "marks").read_text().split()) == list(jobs)
            until(lambda: stack.qjs("inbox").count("meet-") == 8, every=0.5)
        finally:
            statuses = stack.down()
        assert statuses == {0}
        assert not stack.containers["console"][0].is_healthy()
