"""The `bulk_mail` step."""

import json
import shutil
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from hashlib import blake2b
from html import escape
from itertools import chain, islice
from pathlib import Path
from typing import Any

from qjs_contracts.recipients import parse_recipients
from qjs_contracts.refusal import Refused
from qjs_executor.queries.rendering import Rendered, Renderer, stem_of
from qjs_executor.queries.results import NUMBER, Reader, Result, open_reader
from qjs_executor.queries.values import record_for, text_for, values_for
from qjs_executor.site import NOTHING_TO_DO, Site

_MOST_RECIPIENTS = 100_000
_PAGE = 100
Row = dict[str, str | None]


def _recipients(settings: dict[str, Any], result: Result, site: Site) -> list[Row]:
    """Every address is checked before the first mail goes. Rows that are alike are one."""
    address = result.columns[result.place_of(settings["to"])].name.lower()
    for column in result.columns:
        result.place_of(column.name)  # with two of one name, the wrong one might choose the rows
    rows = list(islice(chain.from_iterable(result.pages), _MOST_RECIPIENTS + 1))
    if len(rows) > _MOST_RECIPIENTS:
        raise Refused(f"recipients gives more than {_MOST_RECIPIENTS:,} rows, which is the most for one step")
    good, problems = {}, []
    for number, row in enumerate(rows, 1):
        try:
            parse_recipients((named := result.named(row))[address] or "")
            good[tuple(row)] = named
        except ValueError as error:
            problems.append(f"row {number} of recipients ({', '.join(filter(None, row))[:80]}): {error}")
    if problems and settings["bad_addresses"] != "skip":
        raise Refused("nothing was sent. Mend these, or set bad_addresses: skip", *problems)
    for problem in problems:
        site.say(f"Left out: {problem}")
    return list(good.values())


def _choosing_columns(renderer: Renderer, reader: Reader, columns: set[str]) -> list[str]:
    used = {name for sheet in renderer.sheets for name in reader.statement(sheet["query"]).names} & columns
    for sheet in renderer.sheets:
        if not used & set((statement := reader.statement(sheet["query"])).names):
            raise Refused(
                f'"{statement.opening}" names no column of recipients, so everyone would get all its rows. '
                f"Choose each one's rows by {' or '.join(f':{name}' for name in sorted(columns))}"
            )
    return sorted(used)


def _keys(rows: list[Row], columns: list[str]) -> Iterator[str]:
    """They leave out the other columns, such as a balance, which may have changed by the time of a retry."""
    seen = Counter[str]()
    for row in rows:
        seen[key := blake2b(json.dumps([row[name] for name in columns]).encode(), digest_size=12).hexdigest()] += 1
        yield f"{key}-{seen[key]}"


def _as_bound(row: Row, numbers: set[str]) -> dict[str, Any]:
    """A number is bound as one, since MariaDB compares text with a long identifier only roughly."""
    return row | {
        name: int(value) if value.lstrip("-").isdigit() else Decimal(value)
        for name in numbers
        if (value := row[name]) and NUMBER.fullmatch(value)
    }


def _mail(settings: dict[str, Any], about: Row, row: Row, made: Rendered, site: Site) -> dict[str, Any]:
    message = text_for(settings["message"], row, site)
    footer = text_for(settings["footer"], about | {"rows": f"{made.rows:,}"} | row, site)
    if not (message or made.text) and made.files:
        message = f"Attached: {', '.join(path.name for path in made.files)}"
    above, below = (escape(text).replace("\n", "<br>\n") for text in (message, footer))
    return {
        "to": row[settings["to"].lower()],
        "subject": text_for(settings["subject"], row, site),
        "text": "\n\n".join(filter(None, (message.rstrip(), made.text, footer and f"-- \n{footer}"))),
        "html": f"<p>{above}</p>\n{made.html}<p>{below}</p>" if made.html else None,
        "attach": made.files,
        "sender": settings.get("from"),
        "reply_to": settings.get("reply_to"),
    }


def _file(settings: dict[str, Any], row: Row, made: Rendered, body: Path, site: Site) -> None:
    if record := record_for(settings, row, site):
        if made.html:
            body.write_text(made.html, encoding="utf-8")
        for path in [*made.files, *([body] if made.html else [])]:
            site.keep(path, f"filed-{site.step}-{path.parent.name}/{path.name}", role="private", record=record)


def run(settings: dict[str, Any], site: Site) -> str | None:
    values, name = values_for(settings, site), settings.get("file", f"{site.job} {site.now():%Y-%m-%d}")
    queued = mailed = 0
    if not (server := site.defined("connections").get("mail")):
        raise Refused('nothing was sent, since there is no mail server. Define the connection "mail"')
    settings = {"footer": server.get("footer", "")} | settings
    about: Row = {"job": site.job, "description": site.definition.get("description"), "run": str(site.run)}
    about["machine"] = site.call("queries.machine")
    with open_reader(site, settings["connection"]) as reader:
        with reader.query(settings["recipients"], values, "the query of recipients") as result:
            rows = _recipients(settings, result, site)
        columns = {column.name.lower() for column in result.columns}
        numbers = {column.name.lower() for column in result.columns if column.kind == "number"}
        renderer = Renderer(settings, site.job, reader, site) if settings.keys() & {"query", "sheets"} else None
        choosing = _choosing_columns(renderer, reader, columns) if renderer else []
        keyed = zip(_keys(rows, [settings["to"].lower(), *choosing]), rows, strict=True)
        while page := list(islice(keyed, _PAGE)):
            mails = []
            for key, row in page:
                (folder := site.scratch / "mails" / key).mkdir(parents=True)
                made = Rendered()
                if renderer:
                    stem = stem_of(text_for(name, row, site, is_file_name=True))
                    made = renderer.render(values | _as_bound(row, numbers), folder, stem)
                    if not made.rows and settings["only_if_rows"]:
                        continue
                    _file(settings, row, made, folder / f"{stem}.html", site)
                mails.append(_mail(settings, about, row, made, site) | {"once": key})
            mailed, queued = mailed + len(mails), queued + site.mail(mails, is_the_work=True)
            shutil.rmtree(site.scratch / "mails")
    earlier = f" An earlier attempt had queued {mailed - queued:,} of them." if queued < mailed else ""
    site.say(f"Mails: {mailed:,}. Recipients with no rows: {len(rows) - mailed:,}.{earlier}")
    site.facts["rows"] = mailed
    return None if mailed else NOTHING_TO_DO
