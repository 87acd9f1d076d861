"""Exports of Windows Task Scheduler: one job for each task."""

import re
from datetime import timedelta

from qjs_cli.moving_in.drafts import Draft, Move, command_step, has_placeholders
from qjs_cli.moving_in.task_elements import Element, parse_elements
from qjs_cli.moving_in.task_triggers import add_trigger
from qjs_contracts.durations import format_duration
from qjs_contracts.refusal import Refused

_DEFAULT_LIMIT = timedelta(hours=72)
_LONGEST_LIMIT = timedelta(days=365)
_OF_WINDOWS = re.compile(
    r"\\|%\w+%|^[a-z]:|\.(exe|bat|cmd|ps1|vbs)$|^(powershell|cmd|[cw]script|robocopy)$", re.IGNORECASE
)
_CONDITIONS = (
    "RunOnlyIfIdle",
    "RunOnlyIfNetworkAvailable",
    "DisallowStartIfOnBatteries",
    "StopIfGoingOnBatteries",
    "DisallowStartOnRemoteAppSession",
    "WakeToRun",
    "Volatile",
)


def split_arguments(line: str) -> list[str]:
    """As a Windows program does: quotes group, and a backslash is special only before a quote."""
    words: list[str] = []
    in_quotes = in_word = False
    for found in re.finditer(r'(\\*)("+)|\\+|\s|[^\\"\s]+', line):
        part = found[0]
        if part.isspace() and not in_quotes:
            in_word = False
            continue
        if found[2]:
            pairs, escaped = divmod(len(found[1]), 2)
            part, quotes = "\\" * pairs + '"' * escaped, len(found[2]) - escaped
            while quotes:
                doubled = in_quotes and quotes > 1
                part, quotes, in_quotes = part + '"' * doubled, quotes - 1 - doubled, doubled or not in_quotes
        words[len(words) - in_word :] = [(words[-1] if in_word else "") + part]
        in_word = True
    return words


def _details(element: Element) -> str:
    return " ".join(f"{child.tag}={child.text or _details(child)}" for child in element.children)


def _add_action(action: Element, draft: Draft) -> None:
    program, arguments = action["Command"].text.strip('"'), action["Arguments"].text
    folder = action["WorkingDirectory"].text.strip('"')
    if len(arguments) > 32_767:
        raise action["Arguments"].refusal("within the 32,767 characters that Windows allows")
    if action.tag != "Exec" or not program or has_placeholders(folder):
        draft.add_failing_step(f"the action {action.tag} ({_details(action)})", "qjs has no such step", action.place)
        return
    draft.original += f"\nIt ran: {action['Command'].text} {arguments}".rstrip()
    draft.add_step(command_step([program, *split_arguments(arguments)]) | ({"workdir": folder} if folder else {}))
    if any(map(_OF_WINDOWS.search, [program, folder])) or re.search(r"%\w+%|\b[A-Za-z]:\\|\$\(\w+\)", arguments):
        draft.note(
            "the command has a Windows program, path or variable, and needs rewriting for its executor", action.place
        )


def _add_time_limit(settings: Element, triggers: list[Element], draft: Draft) -> None:
    given = settings["ExecutionTimeLimit"]
    of_task = (given.duration() if given.text else _DEFAULT_LIMIT) or timedelta.max
    limits = {min(of_task, trigger["ExecutionTimeLimit"].duration() or of_task) for trigger in triggers} or {of_task}
    if len(limits) > 1:
        draft.note("its triggers have different time limits, and the longest holds for all")
    if max(limits) <= _LONGEST_LIMIT:
        minutes = max(limits) / timedelta(minutes=1)
        draft.keys["max_minutes"] = int(minutes) if minutes.is_integer() else minutes
    elif max(limits) < timedelta.max:
        draft.note("a time limit of more than a year is left out", given.place)


def _add_settings(settings: Element, draft: Draft) -> None:
    draft.keys |= {"on_failure": "continue", "missed": "once" if settings["StartWhenAvailable"].flag() else "skip"}
    if not settings["Enabled"].flag(default=True):
        draft.keys["active"] = False
    if (restart := settings["RestartOnFailure"]).children:
        count, delay = restart["Count"].number(10**9, default=1), format_duration(restart["Interval"].duration())
        retries = {"count": min(count, 100), "delay": delay, "backoff": 1, "restart": True}
        if draft.take("RestartOnFailure", "retries", retries, restart.place):
            draft.note(
                "RestartOnFailure has become retries, which follow any failure, 100 times at most", restart.place
            )
    if (policy := settings["MultipleInstancesPolicy"]).text not in ("", "IgnoreNew"):
        draft.note(f"{policy.text} is left out: a job never overlaps itself, and `missed` decides", policy.place)
    left_out = [tag for tag in _CONDITIONS if settings[tag].flag()]
    left_out += [tag for tag in ("MaintenanceSettings", "DeleteExpiredTaskAfter") if settings.has(tag)]
    if not settings["AllowStartOnDemand"].flag(default=True):
        left_out.append("AllowStartOnDemand")
    for tag in left_out:
        draft.note(f"the setting {tag} is left out", settings[tag].place)


def _draft_of(task: Element, title: str, move: Move) -> Draft:
    about = task["RegistrationInfo"]
    title = about["URI"].text or (task.comment if task.comment.startswith("\\") else title)
    # Of a long path, the end tells more than the start.
    draft = move.draft(title[-70:], task.place, f"From Task Scheduler: {title}")
    draft.keys |= {"description": about["Description"].text, "notes": about["Documentation"].text}
    carried = [trigger for trigger in task["Triggers"].children if add_trigger(trigger, move, draft)]
    _add_time_limit(task["Settings"], carried, draft)
    _add_settings(task["Settings"], draft)
    if not (actions := task["Actions"].children):
        raise Refused(f"{task.place}: the task has no action.")
    for action in actions:
        _add_action(action, draft)
    if len(actions) > 1:
        draft.note("a step that fails ends the run, where Windows went on to the next action", task["Actions"].place)
    for principal in task["Principals"].children:
        if user := principal["UserId"].text or principal["GroupId"].text:
            draft.note(f"it ran as {user}, and will run as the executor's user", principal.place)
    return draft


def import_tasks(move: Move, file: str, text: str, title: str) -> None:
    """`title` names a task that does not name itself."""
    root = parse_elements(file, text)
    tasks = root.children if root.tag == "Tasks" else [root]
    if other := next((task for task in tasks if task.tag != "Task"), None):
        raise Refused(f"{other.place}: expected a Task as Task Scheduler exports it, and this is {other.tag}.")
    for draft in [_draft_of(task, title, move) for task in tasks]:
        move.add(draft)
