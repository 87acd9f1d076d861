"""The set-based result, held against a plain model that steps through the accounts one at a time."""

import asyncio
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qjs_qfilestep.firm import Firm
from qjs_qfilestep.rules.rulebook import Frozen, load_rulebook
from qjs_qfilestep.rules.selection import select_matches
from qjs_qfilestep.rules.stepper import Stepper
from tests.support.books import ACCOUNTS, TABLES


def is_open(account, code):
    return [code, False] in account["tasks"]


def change(**values):
    return lambda account: account.update({name: value(account) for name, value in values.items()})


def finish(account, code, delete=False):
    if delete:
        account["tasks"] = [task for task in account["tasks"] if task != [code, False]]
    for task in account["tasks"]:
        task[1] |= task[0] == code


CONDITIONS = {
    None: lambda account: True,
    "debt.balance > 50": lambda account: account["balance"] > 50,
    "debt.touches < 2": lambda account: account["touches"] < 2,
    "debt.desk = 'B'": lambda account: account["desk"] == "B",
    "empty(debt.desk) or hastask('X')": lambda account: not account["desk"] or is_open(account, "X"),
    "not hastask('Y')": lambda account: not is_open(account, "Y"),
}
ACTIONS = [
    ({"set": {"debt.touches": "debt.touches + 1"}}, change(touches=lambda account: account["touches"] + 1)),
    (
        {"set": {"debt.desk": "iif(desk = 'B', 'A', 'B')"}},
        change(desk=lambda account: "A" if account["desk"] == "B" else "B"),
    ),
    (
        {"set": {"debt.balance": "touches * 30", "debt.touches": "int(balance / 40)"}},
        change(balance=lambda account: account["touches"] * 30, touches=lambda account: account["balance"] // 40),
    ),
    (
        {"note": "{debt.touches}{debt.desk}"},
        lambda account: account["notes"].append(f"{account['touches']}{account['desk'] or ''}"),
    ),
    ({"add_task": "X"}, lambda account: account["tasks"].append(["X", False])),
    ({"add_task": "Y"}, lambda account: account["tasks"].append(["Y", False])),
    ({"complete_task": "X"}, lambda account: finish(account, "X")),
    ({"delete_task": "Y"}, lambda account: finish(account, "Y", delete=True)),
]
SETS_THE_DESK = ACTIONS[1]


def rules(actions, **sizes):
    return st.lists(
        st.tuples(st.sampled_from(list(CONDITIONS)), st.lists(st.sampled_from(actions), min_size=1, max_size=3)),
        **sizes,
    )


ACCOUNT = st.fixed_dictionaries(
    {
        "balance": st.sampled_from([0, 40, 60, 100]),
        "desk": st.sampled_from([None, "A", "B"]),
        "tasks": st.lists(st.tuples(st.sampled_from("XY"), st.booleans()).map(list), max_size=3),
    }
)


def step(account, own_rules, on_desk, fired, prefix):
    for number, (condition, actions) in enumerate(own_rules):
        if CONDITIONS[condition](account):
            fired[f"{prefix}{number}"] += 1
            for _, act in actions:
                act(account)
            if SETS_THE_DESK in actions:
                step(account, on_desk, [], fired, "desk")


@pytest.fixture(scope="module")
def runner():
    with asyncio.Runner() as runner:
        yield runner


@pytest.fixture(scope="module")
def bare_firm(runner, books_url):
    firm = Firm({"dsn": books_url})
    yield firm
    runner.run(firm.close())


async def set_based(firm, accounts, frozen):
    async with firm.acquire() as db:
        await db.execute(
            "TRUNCATE debt, dnote, deadline" if await db.fetchval("SELECT to_regclass('debt')") else TABLES
        )
        for key, account in enumerate(accounts):
            await db.execute("INSERT INTO debt VALUES ($1, $2, $3)", str(key), account["desk"], account["balance"])
            await db.executemany(
                "INSERT INTO deadline (ourfile, code, done) VALUES ($1, $2, $3)",
                [(str(key), *task) for task in account["tasks"]],
            )
        book, fired = await load_rulebook(firm, Frozen.model_validate(frozen), "SYSTEM.QFS"), Counter()
        for matches in [chunk async for chunk in select_matches(db, book)]:
            await (stepper := Stepper(db, book, matches)).run()
            fired += stepper.fired
        rows = await db.fetch(
            """SELECT balance::int, desk, touches, ARRAY(SELECT note FROM dnote WHERE ourfile = debt.ourfile ORDER BY id) AS notes,
                      ARRAY(SELECT (code::text, done) FROM deadline WHERE ourfile = debt.ourfile ORDER BY id) AS tasks
               FROM debt ORDER BY ourfile"""
        )
    return [dict(row) | {"tasks": [list(task) for task in row["tasks"]]} for row in rows], fired


@settings(max_examples=150)
@given(
    accounts=st.lists(ACCOUNT, min_size=2, max_size=8),
    own_rules=rules(ACTIONS, min_size=1, max_size=6),
    on_desk=rules([action for action in ACTIONS if action is not SETS_THE_DESK], max_size=2),
    by_task=st.booleans(),
)
def test_the_set_based_result_is_that_of_stepping_one_account_at_a_time(
    runner, bare_firm, accounts, own_rules, on_desk, by_task
):
    defined = {
        f"{prefix}{number}": {
            "trigger": trigger,
            "order": number,
            "condition": condition,
            "actions": [one for one, _ in actions],
        }
        for prefix, trigger, chosen in [("rule", "QFS", own_rules), ("desk", "DEBT.DESK", on_desk)]
        for number, (condition, actions) in enumerate(chosen)
    }
    scan = {"table": "deadline", "filter": "not deadline.done"} if by_task else {"filter": "debt.balance > 0"}
    frozen = {"now": "2027-03-01T00:00Z", "zone": "UTC", "accounts": ACCOUNTS, "rules": defined, "scan": scan}
    found = runner.run(set_based(bare_firm, accounts, frozen))

    expected, fired = (
        [account | {"touches": 0, "notes": [], "tasks": [*map(list, account["tasks"])]} for account in accounts],
        Counter(),
    )
    for account in expected:
        if not by_task and account["balance"] > 0:
            step(account, own_rules, on_desk, fired, "rule")
        for matched in [task for task in account["tasks"] if by_task and not task[1]]:
            if any(task is matched for task in account["tasks"]):
                step(account, own_rules, on_desk, fired, "rule")
    assert found == (expected, fired)
