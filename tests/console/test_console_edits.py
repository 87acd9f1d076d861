import json

import pytest

from tests.support.office import defined

FILE = {
    "jobs": {"night": {"schedule": {"daily": "02:00"}, "description": "The night"}, "other": {}},
    "folders": {"incoming": "/srv/incoming"},
    "rules": {"idle": {"trigger": "SYSTEM.IDLE", "actions": [{"note": "Idle"}]}},
    "settings": {"max_output_mb": 20},
}


async def edit(office, path, /, **keys):
    entry = await office.get(f"definitions/{path}")
    await office.ask(
        "PUT", f"definitions/{path}", {"definition": entry["definition"] | keys, "version": entry["version"]}
    )


async def refusal(office, **sections):
    with pytest.raises(AssertionError) as refused:
        await office.apply(**FILE | sections)
    return str(refused.value)


@pytest.mark.parametrize(
    ("path", "key", "value"),
    [
        ("job/night", "active", False),
        ("rule/idle", "active", False),
        ("folder/incoming", "path", "/srv/elsewhere"),
        ("settings/settings", "max_output_mb", 30),
    ],
)
async def test_an_older_file_does_not_undo_a_change_made_in_the_console(office, path, key, value):
    await office.apply(**FILE)
    await edit(office, path, **{key: value})
    said = await refusal(office, jobs=FILE["jobs"] | {"new": {}})
    assert f"undoes a change by admin, who set {key} to" in said
    assert "--overwrite" in said
    assert (await office.get(f"definitions/{path}"))["definition"][key] == value
    assert [job["name"] for job in await office.get("jobs")] == ["night", "other"]


async def test_a_file_that_has_caught_up_is_applied_and_has_the_say_again(office):
    await office.apply(**FILE)
    await edit(office, "job/night", description="Edited")
    await edit(office, "settings/settings", keep_history="30d")
    await office.apply({"other": {"description": "Another job"}}, settings={"max_output_mb": 5})
    assert "description" in await refusal(office)
    await office.apply({"night": {"schedule": {"daily": "03:00"}, "description": "Edited"}})
    assert "night" in [change["name"] for change in (await office.apply(**FILE))["changes"]]


async def test_overwriting_says_what_it_undid_and_a_dry_run_forgets_nothing(office):
    await office.apply(**FILE)
    await edit(office, "folder/incoming", path="/srv/elsewhere")
    text = "folders: {incoming: /srv/incoming}"
    assert (await office.try_apply(text, overwrite=True, dry_run=True)).is_success
    assert (await office.try_apply(text)).status_code == 409
    (warning,) = (await office.try_apply(text, overwrite=True)).json()["warnings"]
    assert warning.startswith(
        'jobs.yaml:1: folder "incoming": this undoes a change by admin, who set path to "/srv/else'
    )
    assert (await office.try_apply("folders: {incoming: /srv/third}")).is_success


async def test_an_older_file_does_not_bring_a_renamed_job_back_beside_itself(office):
    await office.apply(**FILE)
    await office.post("jobs/night/rename", {"to": "evening"})
    assert "admin has renamed this job to evening" in await refusal(office)
    assert [job["name"] for job in await office.get("jobs")] == ["evening", "other"]
    await office.apply({"evening": FILE["jobs"]["night"]})
    await office.apply({"night": {"description": "A new job by the old name"}})
    assert [job["name"] for job in await office.get("jobs")] == ["evening", "night", "other"]


async def test_a_rename_in_the_form_counts_as_any_other_and_can_be_taken_back(office):
    await office.apply(**FILE)
    entry = await office.get("definitions/job/night")
    renamed = {"definition": entry["definition"] | {"renamed_from": "night"}, "version": entry["version"]}
    await office.ask("PUT", "definitions/job/evening", renamed)
    assert "admin has renamed this job to evening" in await refusal(office)
    await office.post("jobs/evening/rename", {"to": "night"})
    assert (await office.apply(**FILE))["changes"] == []


@pytest.mark.parametrize("path", ["jobs/NIGHT", "definitions/rule/Idle", "definitions/folder/incoming"])
async def test_an_older_file_brings_back_what_was_deleted_only_when_told_to(office, path):
    text = json.dumps(FILE | {"jobs": defined(FILE["jobs"])})
    await office.apply(**FILE)
    await office.ask("DELETE", path)
    await office.apply({"other": {}})  # a file that lacks it says nothing about the files that have it
    assert (await office.try_apply(text, overwrite=True, dry_run=True)).is_success
    assert (
        f'"{path.rpartition("/")[2].lower()}": admin deleted this on' in (await office.try_apply(text)).json()["detail"]
    )

    applied = (await office.try_apply(text, overwrite=True)).json()
    assert [change["change"] for change in applied["changes"]] == ["created"]
    assert "admin deleted this on" in applied["warnings"][-1]
    assert (await office.apply(**FILE))["changes"] == []
    assert not await office.sql("SELECT * FROM edit")


async def test_a_deleted_job_comes_back_under_none_of_its_names(office):
    await office.apply(**FILE)
    await office.post("jobs/night/rename", {"to": "evening"})
    await office.ask("DELETE", "jobs/evening")
    for jobs in ({"night": {}}, {"Evening": {"description": "Changed"}}, {"dusk": {"renamed_from": "evening"}}):
        assert "admin deleted this on" in await refusal(office, jobs=jobs)
    assert [job["name"] for job in await office.get("jobs")] == ["other"]


async def test_a_deleted_name_is_free_for_a_form_and_for_a_job_that_is_renamed(office):
    await office.apply(**FILE)
    await edit(office, "folder/incoming", path="/srv/elsewhere")
    for path in ("definitions/folder/incoming", "jobs/night"):
        await office.ask("DELETE", path)
    await office.ask("PUT", "definitions/folder/incoming", {"definition": {"path": "/srv/third"}})
    await office.apply({"night": {"renamed_from": "other"}}, folders=FILE["folders"])
    assert [job["name"] for job in await office.get("jobs")] == ["night"]
    assert not await office.sql("SELECT * FROM edit")
