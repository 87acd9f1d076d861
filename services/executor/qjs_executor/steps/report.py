"""The `report` step."""

from typing import Any

from qjs_contracts.refusal import Refused, no_such
from qjs_executor.queries.rendering import Renderer, stem_of
from qjs_executor.queries.results import open_reader
from qjs_executor.queries.values import lower_keys, record_for, values_for
from qjs_executor.site import NOTHING_TO_DO, Site


def _parameters(request: dict[str, Any], saved: dict[str, Any], site: Site) -> dict[str, str]:
    """The step's values stand over the job's, and those over the saved report's defaults."""
    entries = ({one: None} if isinstance(one, str) else one for one in saved.get("params", []))
    defaults = {name.lower(): default for entry in entries for name, default in entry.items()}
    if len(arguments := request.get("arguments", [])) > len(defaults):
        takes = ", ".join(defaults) or "none"
        raise Refused(
            f"the report {request['saved']} is given {len(arguments)} arguments after its range, and takes {takes}"
        )
    given = {name: value for name, value in zip(defaults, arguments, strict=False) if value is not None}
    given |= lower_keys(request.get("params", {}))
    for name in given.keys() - defaults.keys() if saved else ():
        raise Refused(no_such("parameter of the report", name, defaults))
    values = defaults | lower_keys(site.params) | {name: site.fill(value) for name, value in given.items()}
    if missing := [name for name, value in values.items() if value is None]:
        raise Refused(f"the report {request['saved']} needs a value for {', '.join(missing)}")
    return {name: value or "" for name, value in values.items()}


def run(request: dict[str, Any], site: Site) -> str | None:
    name = site.fill(request.get("saved", ""))
    saved = site.defined("reports", name) if "saved" in request else {}
    settings = saved | request
    site.params = site.params | _parameters(request, saved, site)
    values = values_for(settings, site)
    title = saved.get("title") or (f"Report {name}" if name.isdigit() else name) or site.job
    stem = stem_of(site.file_name(settings["file"]) if "file" in settings else f"{title} {site.now():%Y-%m-%d}")
    record = record_for(settings, {}, site)
    with open_reader(site, settings["connection"]) as reader:
        renderer = Renderer(settings, title, reader, site)
        used = {name for sheet in renderer.sheets for name in reader.statement(sheet["query"]).names}
        if "range" in settings and not used & {"from_date", "to_date", "until_date"}:
            site.say("The range has no effect, since the query names none of :from_date, :to_date and :until_date.")
        made = renderer.render(values, site.scratch, stem)
    names = [site.keep(path, record=record) for path in made.files]
    for role, extension, body in (("html", "html", made.html), ("text", "txt", made.text)) if made.html else ():
        (path := site.scratch / f"{stem}.{extension}").write_text(body, encoding="utf-8")
        site.keep(path, role=role, record=record if role == "html" else None)
    where = ", ".join([*(["the mail's body"] if made.html else []), *names])
    site.say(f"{made.rows:,} row{'' if made.rows == 1 else 's'} in {where}.")
    site.facts |= {"rows": made.rows, "is_report": True}
    # An empty report is a result like any other, unless the step says what is to come of one.
    return NOTHING_TO_DO if not made.rows and "if_nothing" in site.definition["steps"][site.step - 1] else None
