"""Making dates, taking them apart, and turning them to and from text, under CENTURY ON and American dates."""

from datetime import datetime

from qjs_contracts.foxpro.fragments import Sql, bound, sharing, sql
from qjs_contracts.foxpro.values import C, D, N, T, Value, constant, whole, within

_ZERO, _ONE = whole(0), whole(1)

# 1 a caret, 2 to 4 the date, 5 the T of an ISO time, 6 to 8 the time, 9 its half of the day.
_WRITTEN = (
    r"^ *(\^)? *([0-9]{1,4})[-/. ]+([0-9]{1,2})[-/. ]+([0-9]{1,4})"
    r"(?:(?:[ ,]+|(T))([0-9]{1,2})(?::([0-9]{1,2}))?(?::([0-9]{1,2}))? *([AaPp])?)?(?![0-9])"
)


def _assembled(year: Sql, month: Sql, day: Sql) -> Sql:
    """The date, or a blank if there is none such. make_date() would raise an error for it."""
    return sql(
        "coalesce(CASE WHEN {year} BETWEEN 1 AND 9999 AND {month} BETWEEN 1 AND 12 AND {day} BETWEEN 1 AND 31 THEN "
        "CASE WHEN extract(day FROM make_date({year}, {month}, 1) + ({day} - 1)) = {day} "
        "THEN make_date({year}, {month}, 1) + ({day} - 1) END END, '-infinity')",
        year=year,
        month=month,
        day=day,
    )


def _at_time(day: Sql, hour: Sql, minute: Sql, second: Sql) -> Sql:
    return sql(
        "CASE WHEN {hour} < 24 AND {minute} < 60 AND {second} < 60 "
        "THEN {day} + make_interval(0, 0, 0, 0, {hour}, {minute}, {second}) ELSE '-infinity' END",
        day=day,
        hour=hour,
        minute=minute,
        second=second,
    )


def date_of(now: datetime, *parts: Value) -> Sql:
    if not parts:
        return constant(D, now.date()).sql
    year, month, day = parts

    def unless_blank(held: Sql) -> Sql:
        made = _assembled(
            within(year if year.is_literal else Value(N, held), 100, 9999, "the year"),
            within(month, 1, 12, "the month"),
            within(day, 1, 31, "the day"),
        )
        # The parts of a blank date make a blank date again.
        return sql("CASE WHEN {year} = 0 THEN '-infinity' ELSE {made} END", year=held, made=made)

    return sharing("_year", [(year.sql, 2)], unless_blank)


def datetime_of(now: datetime, *parts: Value) -> Sql:
    if not parts:
        return constant(T, now.replace(microsecond=0)).sql
    hour, minute, second = (*parts[3:], _ZERO, _ZERO, _ZERO)[:3]
    clock = within(hour, 0, 23, "the hour"), within(minute, 0, 59, "the minute"), within(second, 0, 59, "the second")
    return _at_time(date_of(now, *parts[:3]), *clock)


def time_of(now: datetime) -> Value:
    return constant(C, f"{now:%H:%M:%S}")


def seconds_of(now: datetime) -> Sql:
    return sql("{seconds}::numeric", seconds=bound(now.hour * 3600 + now.minute * 60 + now.second))


def _matched(text: Sql) -> Sql:
    return sql("regexp_match({text}, {written})", text=text, written=bound(_WRITTEN))


def _written_date(now: datetime, found: Sql) -> Sql:
    def part(american: int, iso: int) -> Sql:
        return sql(f"{{m}}[CASE WHEN coalesce({{m}}[1], {{m}}[5]) IS NULL THEN {american} ELSE {iso} END]", m=found)

    # A year of two digits lies within fifty years of today.
    year = sql(
        "CASE WHEN length({y}) > 2 THEN {y}::integer ELSE {first} + mod({y}::integer + 10000 - {first}, 100) END",
        y=part(4, 2),
        first=whole(now.year - 50).sql,
    )
    return _assembled(year, sql("{x}::integer", x=part(2, 3)), sql("{x}::integer", x=part(3, 4)))


def ctod(now: datetime, text: Value) -> Sql:
    return sharing("_read", [(_matched(text.sql), 2)], lambda found: _written_date(now, found))


def ctot(now: datetime, text: Value) -> Sql:
    def moment(found: Sql) -> Sql:
        hour, minute, second = (sql(f"coalesce({{m}}[{group}]::integer, 0)", m=found) for group in (6, 7, 8))
        hour = sql(
            "CASE WHEN {m}[9] IS NULL OR {hour} > 12 THEN {hour} "
            "WHEN {m}[9] IN ('P', 'p') THEN mod({hour}, 12) + 12 ELSE mod({hour}, 12) END",
            m=found,
            hour=hour,
        )
        return _at_time(_written_date(now, found), hour, minute, second)

    # FoxPro gives this date to a time that has none.
    dated = sql("regexp_replace({text}, '^(?= *[0-9]{1,2}:)', '12/30/1899 ')", text=text.sql)
    return sharing("_read", [(_matched(dated), 2)], moment)


def spelled(pattern: str, blank: str, moment: Value) -> Sql:
    """The moment by a to_char() pattern, whose names are English whatever the locale."""
    return sql(f"coalesce(to_char({{moment}}::timestamp, '{pattern}'), '{blank}')", moment=moment.sql)


def dtos(day: Value) -> Sql:
    return spelled("YYYYMMDD", " " * 8, day)


def dtoc(day: Value, for_index: Value | None = None) -> Sql:
    return dtos(day) if for_index else spelled("MM/DD/YYYY", "  /  /    ", day)


def ttoc(moment: Value, form: Value | None = None) -> Sql:
    if form is None:
        return spelled("MM/DD/YYYY HH12:MI:SS AM", "  /  /       :  :   AM", moment)
    return sql(
        "coalesce(to_char({moment}, CASE {form} WHEN 2 THEN 'HH12:MI:SS AM' WHEN 3 THEN 'YYYY-MM-DD\"T\"HH24:MI:SS' "
        "ELSE 'YYYYMMDDHH24MISS' END), repeat(' ', CASE {form} WHEN 2 THEN 11 WHEN 3 THEN 19 ELSE 14 END))",
        moment=moment.sql,
        form=form.sql,
    )


def _or_zero(template: str, moment: Value, **parts: Sql) -> Sql:
    """A number worked out from {moment}, which is 0 for a blank."""
    known = sql("nullif({moment}, '-infinity')", moment=moment.sql)
    return sql(f"coalesce({template}, 0)", moment=known, **parts)


def part_of(field: str, moment: Value) -> Sql:
    return _or_zero(f"trunc(extract({field} FROM {{moment}}))", moment)


def _first_day(first: Value) -> Sql:
    """0 stands for FoxPro's setting, which is Sunday."""
    return sql("greatest({first}, 1)", first=within(first, 0, 7, "the first day of the week"))


_INTO_WEEK = "mod(extract(dow FROM {moment}) + 8 - {first}, 7)"


def dow(day: Value, first: Value = _ONE) -> Sql:
    return _or_zero(_INTO_WEEK + " + 1", day, first=_first_day(first))


def week(day: Value, rule: Value = _ONE, first: Value = _ONE) -> Sql:
    # By the rule, a week belongs to the year of its last, its middle or its first day.
    deciding = f"{{moment}} - {_INTO_WEEK}::integer + CASE {{rule}} WHEN 3 THEN 0 WHEN 2 THEN 3 ELSE 6 END"
    checked = within(rule, 0, 3, "the rule for the first week")
    return _or_zero(f"div(extract(doy FROM {deciding}) + 6, 7)", day, first=_first_day(first), rule=checked)


def quarter(day: Value, first_month: Value = _ONE) -> Sql:
    first = within(first_month, 1, 12, "the first month")
    return _or_zero("div(mod(extract(month FROM {moment}) + 12 - {first}, 12), 3) + 1", day, first=first)


def gomonth(day: Value, months: Value) -> Sql:
    """A blank outside the years 1753 to 9999, as in FoxPro."""
    return sql(
        "CASE WHEN extract(year FROM {day}) * 12 + extract(month FROM {day}) - 1 + {months} "
        "BETWEEN 1753 * 12 AND 9999 * 12 + 11 "
        "THEN ({day} + make_interval(0, least(greatest({months}, -120000), 120000)))::date ELSE '-infinity' END",
        day=day.sql,
        months=months.sql,
    )
