async def alert(office):
    for _ in range(2):
        await office.notify()
    (row,) = await office.sql("SELECT body FROM delivery WHERE kind = 'alert'")
    return row.body


async def test_an_alert_leads_to_its_run_in_the_console(office, hand):
    job = {"notify": {"on_error": "ops@example.com"}}
    await office.apply({"download": job}, settings={"public_url": "https://qjs.example.com/"})
    run = await office.request("download")
    await office.work(hand, failing=["download"])
    assert f"Console:   https://qjs.example.com/runs/{run}\n" in await alert(office)


async def test_nobody_is_told_to_resend_a_report_that_was_never_written(office, hand):
    report = {"to": "desk@example.com", "on_error": "ops@example.com", "subject": "{1 / val(m.share)}"}
    await office.apply({"totals": {"params": {"share": "0"}, "report": report}})
    await office.request("totals")
    await office.work(hand)
    body = await alert(office)
    assert ("could not be filled in" in body, "qjs resend" in body, "qjs run totals" in body) == (True, False, True)
    assert (await office.why("totals"))["action"]["label"] == "Edit the job"
