import asyncio
import gzip
import io
import random
import shutil
import tracemalloc
from datetime import timedelta
from importlib.resources import files

import pytest

from qjs_cli.restoring import staging
from qjs_cli.restoring.replacing import Target, restore
from qjs_contracts.refusal import Refused
from qjs_infra.backup_file import BackupReader
from qjs_infra.backups import backup_stream, stored_columns
from qjs_infra.database import Database, fetch_value
from qjs_infra.schema import alembic_config
from qjs_infra.vault import Vault
from tests.support.office import KEY, TOKEN, on, open_office
from tests.support.people import Visitor, visitor_of

DAILY = {"schedule": {"daily": "06:00"}}
OTHER_KEY = "another-key-for-the-tests-alone-0123"


@pytest.fixture
async def elsewhere(servers, template):
    """A new computer."""
    with servers.database(template) as url:
        async with open_office(url) as office:
            yield office


async def backup_of(office):
    response = await office.call("GET", "backup")
    assert response.is_success
    return response.content


async def put_back(backup, office, *earlier_keys, key=KEY, confirm=lambda question: None, **options):
    source = BackupReader("night.backup", io.BytesIO(backup) if isinstance(backup, bytes) else backup)
    staging.check_format(source)
    target = Target(Database(office.url, "restore"), Vault(key), TOKEN)
    return "\n".join(await restore(source, target, confirm, list(map(Vault, earlier_keys)), **options))


async def contents(office, *tables):
    return {name: await office.sql(f"SELECT t::text FROM {name} t ORDER BY 1") for name in tables or stored_columns()}


async def test_definitions_history_and_files_come_back_on_a_new_computer(office, hand, elsewhere):
    await office.apply({"download": DAILY, "import": {"run_if_done": "download"}}, folders={"logs": "/srv/logs"})
    await office.wait_until(on("06:00"))
    assert await office.work(hand) == ["download", "import"]
    await office.sql("INSERT INTO file (run_id, name, size, made_at, role) VALUES (1, 'a', 3, now(), 'text')")
    await office.sql("INSERT INTO file_piece VALUES (1, 0, :piece)", piece=random.Random(1).randbytes(3 << 20))
    await elsewhere.set_clock(office.now)
    news = await put_back(await backup_of(office), elsewhere, confirm=pytest.fail)
    same = "scheduler", "job", "revision", "dependency", "run", "file", "file_piece", "person", "token"
    assert await contents(elsewhere, *same) == await contents(office, *same)
    assert "No time was missed" in news
    assert (await elsewhere.get("status"))["paused"]
    assert [mail["subject"] for mail in await elsewhere.get("inbox")] == ["The scheduler was restored"]


async def test_a_backup_is_of_one_instant_whatever_happens_while_it_is_read(office, hand, elsewhere):
    await office.apply({"early": {}})
    await office.sql(
        "INSERT INTO arrival SELECT md5(n::text), md5(random()::text), '', '', now() FROM generate_series(1, 60000) n"
    )
    stream = backup_stream(Database(office.url, "backup"))
    first = await anext(stream)
    await office.apply({"late": {}})
    await office.request("early")
    await put_back(first + b"".join([part async for part in stream]), elsewhere)
    assert [job["name"] for job in await elsewhere.get("jobs")] == ["early"]
    assert await elsewhere.runs("early") == []


async def test_memory_does_not_grow_with_the_backup(office, tmp_path):
    import alembic.command  # noqa: F401

    await office.sql(
        "INSERT INTO output SELECT n, 1, 0, 1, false, :piece FROM generate_series(1, 160) n",
        piece=random.Random(1).randbytes(256 << 10),
    )
    tracemalloc.start()
    try:
        with (tmp_path / "large").open("w+b") as file:
            async for part in backup_stream(Database(office.url, "backup")):
                file.write(part)
            assert file.tell() > 40 << 20
            file.seek(0)
            await put_back(file, office)
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


async def test_a_run_asked_for_later_is_skipped_if_its_time_has_passed_and_else_is_listed_and_runs_once(office, hand):
    await office.apply({"passed": {}, "ahead": {}})
    await office.request("passed", at="2027-03-01 01:00")
    ahead = await office.request("ahead", at="2027-03-01 06:00")
    backup = await backup_of(office)
    await office.wait_until(on("01:00"))
    assert await office.work(hand) == ["passed"]
    await office.be_down_until(on("02:00"))
    news = await put_back(backup, office)
    assert "passed: 2027-03-01 01:00" in news
    assert f"run {ahead} of ahead, at 2027-03-01 06:00" in news
    await office.post("scheduler/resume")
    await office.tick()
    assert (await office.story("passed"), await office.story("ahead")) == (["SKIPPED missed"], ["WAITING later"])
    hand = await office.hire()
    await office.wait_until(on("06:00"))
    assert await office.work(hand) == ["ahead"]


async def test_past_times_are_skipped_and_listed_whatever_the_policy_and_even_if_the_clock_is_set_later(office, hand):
    await office.apply({policy: DAILY | {"missed": policy} for policy in ("once", "all", "skip")})
    backup = await backup_of(office)
    await office.wait_until(on("06:00"))
    assert len(await office.work(hand)) == 3
    await office.be_down_until(on("07:00", day=2))
    news = await put_back(backup, office)
    for policy in ("once", "all", "skip"):
        assert f"{policy}: 2 times, from 2027-03-01 06:00" in news
    await office.set_clock(on("07:00", day=3))
    hand = await office.hire()
    await office.post("scheduler/resume")
    assert await office.work(hand) == []
    assert await office.story("all") == await office.story("once") == ["SKIPPED missed"] * 3
    await office.wait_until(on("06:00", day=4))
    assert len(await office.work(hand)) == 3


async def test_what_was_running_or_waiting_never_starts_again_by_itself(office, hand, elsewhere):
    await office.apply(
        {
            "post": {"retries": 3, "exclusive": "BOOKS"},
            "queued": {"exclusive": "BOOKS"},
            "rescue": {"run_if_failed": "post"},
            "backup": {"on_failure": "continue"},
        }
    )
    for job in ("post", "queued", "backup"):
        await office.request(job)
    await office.tick()
    assert await hand.claim() == ["post", "backup"]
    await elsewhere.set_clock(on("01:00"))
    news = await put_back(await backup_of(office), elsewhere)
    await elsewhere.post("scheduler/resume")
    assert await elsewhere.work(await elsewhere.hire()) == []
    assert [await elsewhere.story(job) for job in ("post", "queued", "backup")] == [
        ["ERROR lost"],
        ["SKIPPED missed"],
        ["ERROR lost"],
    ]
    assert [job["name"] for job in await elsewhere.get("jobs") if job["hold"]] == ["post"]
    assert "run 1 of post; then: qjs release post\n" in news
    assert "\n  queued: " in news
    assert await elsewhere.sql("SELECT * FROM lock") == []


async def test_waiting_mail_and_events_are_withheld_and_listed_and_can_be_sent(office, hand, mailbox):
    hook = {"url": "http://127.0.0.1:9/", "secret": "${secret:hook}", "events": ["JobCreated"]}
    await office.apply(connections=mailbox.connection(), webhooks={"erp": hook})
    await office.post("services/mail/disable")
    await office.apply(
        {"letter": {"notify": {"on_run": "ops@example.com"}}, "sheet": {"report": {"to": "a@example.com"}}}
    )
    await office.request("letter")
    await office.work(hand)
    await office.sql("UPDATE delivery SET status = 'sent'")
    await office.notify()
    await office.request("sheet")
    await office.work(hand)
    news = await put_back(await backup_of(office), office)
    assert "3 to ops@example.com: [qjs] letter succeeded" in news
    assert "run 2 of sheet" in news
    assert "Events that were not yet published" in news
    assert await office.sql("SELECT type FROM event WHERE unpublished") == [("SchedulerRestored",)]
    assert await office.sql("SELECT id FROM delivery WHERE status = 'pending'") == []
    await office.post("services/mail/enable")
    await office.notify()
    assert mailbox.subjects == []
    assert "withheld after a restore" in (await office.runs("sheet"))[0]["detail"]
    await office.post("deliveries/resend", {"delivery": 3})
    await office.notify()
    assert mailbox.subjects == ["[qjs] letter succeeded"]


async def test_no_id_that_was_given_out_since_the_backup_is_given_again(office, hand, elsewhere):
    await office.apply({"job": {}})
    backup = await backup_of(office)
    await office.sql("ALTER TABLE run ALTER id RESTART 3500000")
    used = await office.request("job")
    await elsewhere.set_clock(office.now + timedelta(hours=1))
    for place in (office, elsewhere):
        await put_back(backup, place)
        assert await place.request("job") == 4_000_001 > used
    assert await hand.store.renew() is None


async def test_a_damaged_or_cut_backup_changes_nothing(office):
    await office.apply({"old": {}})
    backup, chance = await backup_of(office), random.Random(2)
    await office.apply({"new": {}})
    before, plain = await contents(office), gzip.decompress(backup)
    flipped = [
        backup[:at] + bytes([backup[at] ^ 4]) + backup[at + 1 :] for at in chance.sample(range(20, len(backup) - 20), 3)
    ]
    resealed = [gzip.compress(plain[:-4]), gzip.compress(plain.replace(b"PGCOPY", b"PGCOPI"))]
    wrong_sum = backup[:-8] + bytes(4) + backup[-4:]
    for broken in (b"", b"jobs: {}", backup[:-1], backup * 2, wrong_sum, *flipped, *resealed):
        with pytest.raises(Refused, match=r"night.backup is (damaged or cut short|not a qjs backup)"):
            await put_back(broken, office)
    assert await contents(office) == before


async def test_a_restore_that_dies_at_its_last_step_changes_nothing(office, monkeypatch):
    backup = await backup_of(office)
    await office.apply({"new": {}})
    before = await contents(office)

    async def die(db, token):
        await fetch_value(db, "SELECT pg_terminate_backend(pg_backend_pid())")

    monkeypatch.setattr("qjs_cli.restoring.replacing._let_an_administrator_in", die)
    with pytest.raises(Exception, match="connection"):
        await put_back(backup, office)
    assert await contents(office) == before


async def test_data_is_replaced_only_when_asked_and_never_under_a_running_job(office, hand):
    def no(question):
        raise Refused(question)

    await office.apply({"long": {}})
    backup = await backup_of(office)
    with pytest.raises(Refused, match="Replace this installation, with its 1 jobs"):
        await put_back(backup, office, confirm=no)
    await office.request("long")
    await office.tick()
    await hand.claim()
    with pytest.raises(Refused, match="under way: run 1 of long"):
        await put_back(backup, office)


async def test_a_restore_gives_way_to_a_transaction_that_it_would_deadlock_with(office):
    backup = await backup_of(office)
    async with office.console_engine.begin() as db:
        await fetch_value(db, "SELECT count(*) FROM wake")
        restoring = asyncio.create_task(put_back(backup, office))
        while not await fetch_value(
            db, "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'wake'::regclass"
        ):
            await asyncio.sleep(0.05)
        await fetch_value(db, "SELECT qjs_take_turn()")
    assert "Restored" in await restoring


async def test_secrets_stay_encrypted_and_need_their_key_or_are_knowingly_left_out(office, elsewhere):
    await office.ask("PUT", "secrets/firm", {"value": "hunter2-hunter2"})
    backup = await backup_of(office)
    assert not any(word.encode() in gzip.decompress(backup) for word in ("hunter2", KEY, TOKEN))
    with pytest.raises(Refused, match=r"\(firm\) need the key"):
        await put_back(backup, elsewhere, key=OTHER_KEY)
    assert "set again, with qjs secret set: firm" in await put_back(
        backup, elsewhere, key=OTHER_KEY, without_secrets=True
    )
    assert await elsewhere.get("secrets") == []
    await put_back(backup, elsewhere, KEY, key=OTHER_KEY)
    async with elsewhere.engine.connect() as db:
        assert await Vault(OTHER_KEY).read_all(db) == {"firm": "hunter2-hunter2"}


async def test_a_token_that_was_given_up_since_stays_so_and_nobody_is_locked_out(office):
    tokens = {}
    for name in ("kept", "revoked", "Removed"):
        await office.ask("PUT", f"users/{name}", {"role": "viewer"})
        tokens[name] = await office.post(f"users/{name}/tokens")
    backup = await backup_of(office)
    await office.ask("DELETE", f"tokens/{tokens['revoked']['id']}")
    await office.ask("DELETE", "users/removed")
    await office.post("users/admin/tokens")
    await office.ask("DELETE", "tokens/1")
    issued = (await put_back(backup, office)).split()[-1]
    answers = [(await office.call("GET", "jobs", token=one["token"])).status_code for one in tokens.values()]
    assert answers == [200, 401, 401]
    assert issued not in str(await office.get("inbox", token=issued))


async def test_a_password_that_was_replaced_since_and_a_removed_users_do_not_come_back(office):
    old, new = "quartz meadow anchor", "copper lantern river"
    visitors = {name: await visitor_of(office, name, "viewer") for name in ("kept", "changed", "removed")}
    for visitor in visitors.values():
        (await visitor.call("PUT", "me/password", {"password": old})).raise_for_status()
    backup = await backup_of(office)
    (await visitors["changed"].call("PUT", "me/password", {"password": new, "current": old})).raise_for_status()
    await office.ask("DELETE", "users/removed")
    await put_back(backup, office)
    tries = [("kept", old), ("changed", old), ("changed", new), ("removed", old)]
    assert [(await Visitor(office.app).sign_in(*one)).is_success for one in tries] == [True, False, True, False]


async def test_an_older_backup_is_upgraded_and_a_newer_one_refused(office, tmp_path, monkeypatch):
    await office.apply({"job": {}})
    backup = await backup_of(office)
    present = BackupReader("", io.BytesIO(backup)).manifest
    for own, newer in (
        (f'"format":"{present.format}"', '"format":"9999"'),
        (f'"{present.release}"', f'"9{present.release[1:]}"'),
    ):
        with pytest.raises(Refused, match="made by a newer qjs"):
            await put_back(gzip.compress(gzip.decompress(backup).replace(own.encode(), newer.encode())), office)

    def with_a_later_migration(connection):
        config = alembic_config(connection)
        config.set_main_option("script_location", str(tmp_path))
        return config

    shutil.copytree(files("qjs_infra") / "migrations", tmp_path, dirs_exist_ok=True)
    (tmp_path / "versions/9999_later.py").write_text(
        f"from alembic import op\nrevision, down_revision = '9999', '{present.format}'\n"
        "def upgrade():\n    op.execute('UPDATE job SET name = upper(name)')\n"
    )
    monkeypatch.setattr(staging, "alembic_config", with_a_later_migration)
    await put_back(backup, office)
    assert [job["name"] for job in await office.get("jobs")] == ["JOB"]
