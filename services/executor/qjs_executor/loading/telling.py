"""Telling people of a file's problems: in the output, in a sheet that is kept with the run, and by mail."""

import hashlib
from collections.abc import Mapping
from typing import Any

from qjs_contracts.refusal import Refused
from qjs_executor.loading.inbox import Incoming
from qjs_executor.loading.problems import Problems
from qjs_executor.site import Site

_MOST_SAID = 20


def tell_problems(file: Incoming, problems: Problems, settings: Mapping[str, Any], site: Site, *, mails: bool) -> str:
    """Returns them in one line."""
    listed = problems.listed()
    count, word = (problems.errors, "error") if problems.errors else (problems.warnings, "warning")
    headline = f"{file.name} {'was rejected, with' if problems.errors else 'has'} {count:,} {word}{'s' * (count != 1)}"
    sheet = site.scratch / f"{file.name[:150]}.problems.xlsx"
    lines = [f"  {problem}" for problem in listed[:_MOST_SAID]] + ["  ..."] * (len(listed) > _MOST_SAID)
    problems.write_sheet(sheet)
    site.keep(sheet, role="private" if problems.errors else "attachment")
    site.say("\n".join([f"{headline}. See {sheet.name}.", *lines]))

    origin = (None if file.is_upload else site.call("arrivals.origin", digest=file.own_digest)) or {}
    outcome = "Nothing of it was loaded. Please send the whole file again." if problems.errors else "It was loaded."
    text = "\n".join(
        [f"{headline}. {outcome}", "", *lines, "", "The attached sheet gives row, column, value and cause."]
    )
    for to in filter(None, [origin.get("sender"), *settings.get("problems_to", [])] if mails else []):
        occasion = f"{site.step} {to} {file.digest} {origin.get('at')} {bool(problems.errors)}"
        once = hashlib.sha256(occasion.encode()).hexdigest()
        mail = {"once": once, "to": to, "subject": " ".join(headline.split()), "text": text, "attach": [str(sheet)]}
        try:
            if site.call("loads.tell_once", key=f"problems:{once}", mail=mail):
                site.say(f"The sheet goes to {to}.")
        except Refused as refusal:
            site.say(f"The sheet could not be mailed: {refusal}")
    return f"{headline}: {listed[0]}"
