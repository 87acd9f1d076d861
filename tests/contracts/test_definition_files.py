import json
import textwrap

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qjs_contracts.configuration import Definitions
from qjs_contracts.definition_files import read_definition_files
from qjs_contracts.fields import keys_of
from qjs_contracts.jobs import Job
from qjs_contracts.recipients import parse_recipients
from qjs_contracts.refusal import Refused
from qjs_contracts.schedules import Schedule
from qjs_contracts.yaml_tree import line_of, read_yaml

HEAD = "jobs:\n  night:\n    machine: M1\n    steps: [{command: [date]}]\n"


def read(text):
    return read_definition_files([("jobs.yaml", textwrap.dedent(text))])[0].definitions


def refusal(text):
    with pytest.raises(Refused) as caught:
        read(text)
    return str(caught.value)


def test_unquoted_values_mean_what_their_writer_meant():
    job = read(
        """
        jobs:
          on:
            machine: 007
            active: no
            schedule: {daily: 02:30}
            env: {ANSWER: no, VERSION: 1.10, AT: 02:30}
            steps:
              - command: [true, on, null, 0755]
        """
    ).jobs["on"]
    assert job.stored() == {
        "machine": "007",
        "active": False,
        "schedule": {"daily": "02:30"},
        "env": {"ANSWER": "no", "VERSION": "1.10", "AT": "02:30"},
        "steps": [{"command": ["true", "on", "null", "0755"]}],
    }


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("shedule: {daily: '05:30'}", 'unknown key "shedule". Did you mean "schedule"?'),
        ("schedule: {dayly: '05:30'}", 'schedule: unknown key "dayly". Did you mean "daily"?'),
        ("schedule: {daily: '25:00'}", 'schedule: daily: "25:00" is not a time of day'),
        ("schedule: {weekly: , time: '06:00'}", "schedule: a weekly schedule needs its day"),
        ("schedule: {monthly: true, time: '06:00'}", "schedule: a monthly schedule needs its day"),
        ("schedule: weekly", "schedule: a weekly schedule needs its day"),
        ("schedule: {weekly: tue}", "schedule: weekly: a weekly schedule needs its time of day"),
        ("schedule: {monthly: 32, time: '06:00'}", 'schedule: monthly: "32" is not a day of the month'),
        ("schedule: {daily: '05:30', cron: '* * * * *'}", "schedule: a schedule needs exactly one of"),
        ("schedule: {cron: '61 * * * *'}", 'schedule: cron: "61 * * * *" is not a cron expression: bad minute'),
        ("schedule: {every: 10}", 'schedule: every: "10" is not a length of time. Give its unit'),
        ("schedule: {every: 0s}", "schedule: every: the shortest interval is 1s"),
        ("zone: America/New_Yrok", 'zone: no time zone is called "America/New_Yrok". Did you mean "America/New_York"?'),
        ("expires: 03/04/2027", 'expires: "03/04/2027" is not a date. Write it as 2027-03-01'),
        ("run_order: 100", "run_order: this should be less than or equal to 99"),
        ("max_minutes: soon", "max_minutes: expected a number"),
        ("missed: onse", 'missed: "onse" is not one of once, skip or all. Did you mean "once"?'),
        ("quiet_hours: nights", 'quiet_hours: "nights" is not a day of the week'),
        ("notify: {on_error: ops}", 'notify: on_error: "ops" is not a mail address'),
        ("retries: many", "retries: expected a whole number"),
    ],
)
def test_a_wrong_value_is_refused_with_its_file_line_and_cause(line, message):
    assert refusal(f"{HEAD}    {line}\n").startswith(f'jobs.yaml:5: job "night": {message}')


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("comand: [date]", 'step 2: unknown key "comand". Did you mean "command"?'),
        ("{shell: date, workdr: /}", 'step 2: unknown key "workdr". Did you mean "workdir"?'),
        ("command: date > today", "step 2: command: a command is run without a shell"),
        ("command: []", "step 2: command: this cannot be empty"),
        ("date", "step 2: a step begins with its kind"),
        ("shell: \"cat <<'X'\\n${param:a}\\nX\"", "step 2: shell: nothing is filled in inside a quoted here-document"),
    ],
)
def test_a_wrong_step_is_refused_on_its_own_line(step, message):
    text = f"jobs:\n  night:\n    machine: M1\n    steps:\n      - shell: date\n      - {step}\n"
    assert refusal(text).startswith(f'jobs.yaml:6: job "night": {message}')


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "  night: {}\n", 'jobs.yaml:5: "night" stands twice; it is also on line 2'),
        (HEAD + "\tnotes: x\n", "jobs.yaml:5: not valid YAML: this line is indented with a tab"),
        (HEAD + "    notes: 'open\n", "jobs.yaml:6: not valid YAML"),
        (HEAD + '    notes: "a\\0b"\n', "jobs.yaml:5: a NUL character"),
        (HEAD + "    notes: !important\n", 'jobs.yaml:5: "!important" reads as a YAML tag'),
        ("jobs:\n  night:\n    steps: [{shell: date}]\n", 'jobs.yaml:2: job "night": machine is missing'),
        ("jobs:\n  night:\n    machine: M1\n", 'jobs.yaml:2: job "night": steps, or run, is missing'),
        (
            "rules:\n  r:\n    trigger: X\n    actions:\n      - note: '{1 +}'\n",
            'jobs.yaml:5: rule "r": action 1: note: ',
        ),
        ("job: {}", 'jobs.yaml:1: unknown key "job". Did you mean "jobs"?'),
        ("jobs: " + "[" * 40, "jobs.yaml:1: nested more than 32 levels"),
        ("- night", "jobs.yaml:1: expected keys and values"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_malformed_file_is_refused(text, message):
    assert refusal(text).startswith(message)


def test_aliases_cannot_blow_a_small_file_up():
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 10)}]" for n in range(1, 12)]
    assert "aliases repeat more than" in refusal("\n".join(["l0: &l0 x", *levels]))


def test_a_password_in_a_malformed_url_is_not_repeated():
    assert "hunter" not in refusal("connections:\n  firm: {url: 'postgresql://app:hunter/2@db/firm'}")


def test_json_with_tabs_and_escapes_reads_like_yaml():
    text = json.dumps(
        {"jobs": {"a": {"machine": "M1", "notes": "\U0001f600 \\ud83d", "steps": [{"shell": ":"}]}}}, indent="\t"
    )
    assert read(text).jobs["a"].notes == "\U0001f600 \\ud83d"


def test_what_is_stored_reads_back_the_same_and_fits_the_published_schema():
    definitions = read(
        HEAD
        + """    schedule:
      - {monthly: [1, Last], time: 6pm, except: holidays}
      - {every: 1.5 minutes}
      - {at: 2030-01-01 02:00}
    retries: 3
    notify: {on_error: "'Ops, night', 'ops@example.com'"}
    quiet_hours: sun
"""
    )
    stored = definitions.stored()
    assert read(json.dumps(stored)).stored() == stored
    jsonschema.validate(stored, Definitions.model_json_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"jobs": {"a": stored["jobs"]["night"] | {"shedule": 1}}}, Definitions.model_json_schema())


WORDS = st.sampled_from(
    ["", "1", "-1", "true", "mon", "06:00", "1e999", "99999999999999999999d", "a@b", "\u0661", "0001-01-01"]
)
VALUES = st.recursive(
    WORDS | st.none() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from([*keys_of(Schedule), "shell", "to"]), inner, max_size=3)
    ),
)


@given(st.sampled_from(list(keys_of(Job))), VALUES)
def test_any_value_is_accepted_or_refused_with_a_place(key, value):
    text = json.dumps({"jobs": {"a": {"machine": "M1", "steps": [{"shell": ":"}], key: value}}})
    try:
        message = read(text) and "jobs.yaml:1: accepted"
    except Refused as error:
        message = str(error)
    assert message.startswith("jobs.yaml:1: ")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "'Ops', 'ops@example.com'; 'Night, desk', 'night@example.com'",
            ["Ops <ops@example.com>", '"Night, desk" <night@example.com>'],
        ),
        ("\u2018Ops\u2019, \u2018ops@example.com\u2019", ["Ops <ops@example.com>"]),
        ("a@example.com; B. Desk <b@example.com>,", ["a@example.com", '"B. Desk" <b@example.com>']),
    ],
)
def test_recipients_are_read_in_either_syntax(text, expected):
    assert parse_recipients(text) == expected


@pytest.mark.parametrize(
    "text", ["", "ops", "ops@", "a@example.com b@example.com", "a@example.com\nBcc: b@example.com"]
)
def test_what_is_not_an_address_is_refused(text):
    with pytest.raises(ValueError, match="not a mail address"):
        parse_recipients(text)


def test_a_merged_key_is_placed_on_the_line_that_it_came_from():
    (tree,) = read_yaml("jobs.yaml", "usual: &usual\n  a: 1\n  b: 2\nown:\n  <<: *usual\n  c: [3,\n    4]\n  a: 5\n")
    assert [line_of(tree, ["own", *path])[0] for path in (["a"], ["b"], ["c"], ["c", 1])] == [8, 3, 6, 7]
