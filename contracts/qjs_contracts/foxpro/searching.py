"""Finding, replacing and trimming one text in another. An empty text is never found."""

from qjs_contracts.foxpro.fragments import Sql, bound, joined, sharing, sql
from qjs_contracts.foxpro.letters import lower, proper, upper
from qjs_contracts.foxpro.values import C, N, Value, constant, whole
from qjs_contracts.refusal import Refused

_NOTHING = constant(C, "")
_WORD_BREAKS = constant(C, " \t\r\n")
_UNSET = whole(-1)
_IGNORE_CASE, _MATCH_CASE = 1, 2


def _as_pattern(text: Sql) -> Sql:
    special, escaped = bound(r"[][\\^$.|?*+(){}-]"), bound(r"\\\&")
    return sql("regexp_replace({text}, {special}, {escaped}, 'g')", text=text, special=special, escaped=escaped)


def _start_of(sought: Sql) -> Sql:
    """A pattern that consumes nothing, so that occurrences may overlap; NULL for an empty text."""
    return sql("'(?=' || nullif({pattern}, '') || ')'", pattern=_as_pattern(sought))


def _place(sought: Sql, text: Sql, occurrence: Value | None) -> Sql:
    if occurrence is None:
        return sql("coalesce(strpos({text}, nullif({sought}, '')), 0)", text=text, sought=sought)
    template = "coalesce(regexp_instr({text}, {start}, 1, nullif(greatest({n}, 0), 0)), 0)"
    return sql(template, text=text, start=_start_of(sought), n=occurrence.sql)


def at(sought: Value, text: Value, occurrence: Value | None = None) -> Sql:
    return sql("{place}::numeric", place=_place(sought.sql, text.sql, occurrence))


def atc(sought: Value, text: Value, occurrence: Value | None = None) -> Sql:
    return at(Value(C, lower(sought.sql)), Value(C, lower(text.sql)), occurrence)


def rat(sought: Value, text: Value, occurrence: Value | None = None) -> Sql:
    def from_the_end(sought: Sql, text: Sql) -> Sql:
        place = _place(sql("reverse({x})", x=sought), sql("reverse({x})", x=text), occurrence)
        template = "coalesce(length({text}) - length({sought}) + 2 - nullif({place}, 0), 0)::numeric"
        return sql(template, text=text, sought=sought, place=place)

    return sharing("_reversed", [(sought.sql, 2), (text.sql, 2)], from_the_end)


def occurs(sought: Value, text: Value) -> Sql:
    return sql("coalesce(regexp_count({text}, {start}), 0)::numeric", text=text.sql, start=_start_of(sought.sql))


def like(pattern: Value, text: Value) -> Sql:
    escaped = "replace(replace(replace({pattern}, '!', '!!'), '%', '!%'), '_', '!_')"
    return sql(f"{{text}} LIKE translate({escaped}, '*?', '%_') ESCAPE '!'", text=text.sql, pattern=pattern.sql)


def chrtran(text: Value, sought: Value, replacements: Value) -> Sql:
    return sql("translate({text}, {sought}, {new})", text=text.sql, sought=sought.sql, new=replacements.sql)


def _if_flag(flags: Value, flag: int, flagged: Sql, plain: Sql) -> Sql:
    if flags.number is not None:
        return flagged if max(int(flags.number), 0) & flag else plain
    template = f"CASE WHEN greatest({{flags}}, 0) & {flag} > 0 THEN {{flagged}} ELSE {{plain}} END"
    return sql(template, flags=flags.sql, flagged=flagged, plain=plain)


def _folded(text: Sql, flags: Value) -> Sql:
    return _if_flag(flags, _IGNORE_CASE, lower(text), text)


def _stand_in(flags: Value, held: Sql) -> Value:
    return flags if flags.is_literal else Value(N, held)


def strtran(
    text: Value,
    sought: Value,
    new: Value = _NOTHING,
    first: Value = _UNSET,
    count: Value = _UNSET,
    flags: Value = _UNSET,
) -> Sql:
    if first is _UNSET:
        return sql("replace({text}, {sought}, {new})", text=text.sql, sought=sought.sql, new=new.sql)

    def piece_by_piece(text: Sql, sought: Sql, new: Sql, first: Sql, count: Sql, held: Sql) -> Sql:
        found, chosen = sql("_found"), _stand_in(flags, held)
        matching = sql(
            "CASE _found WHEN {found_lower} THEN {lower} WHEN {found_upper} THEN {upper} "
            "WHEN {found_proper} THEN {proper} ELSE {new} END",
            new=new,
            **{case.__name__: case(new) for case in (lower, upper, proper)},
            **{f"found_{case.__name__}": case(found) for case in (lower, upper, proper)},
        )
        # The folded text is split to learn the places, and the pieces are then cut from the text itself.
        return sql(
            "SELECT coalesce(string_agg(_kept || CASE WHEN _found <> '' AND _n >= {first} "
            "AND ({count} < 0 OR _n < greatest({first}, 1) + {count}) THEN {new} ELSE _found END, '' ORDER BY _n), '') "
            "FROM (SELECT _n, substr({text}, _end - _length, _length) AS _kept, "
            "substr({text}, _end, length({sought})) AS _found "
            "FROM (SELECT _n, length(_piece) AS _length, "
            "(sum(length(_piece)) OVER (ORDER BY _n) + (_n - 1) * length({sought}) + 1)::integer AS _end "
            "FROM string_to_table({folded_text}, {folded_sought}) WITH ORDINALITY AS _split(_piece, _n)"
            ") AS _places) AS _pieces",
            text=text,
            sought=sought,
            first=first,
            count=count,
            new=_if_flag(chosen, _MATCH_CASE, matching, new),
            folded_text=_folded(text, chosen),
            folded_sought=_folded(sought, chosen),
        )

    return sharing("_given", [(each.sql, 4) for each in (text, sought, new, first, count, flags)], piece_by_piece)


def trimmed(function: str, text: Value, *options: Value) -> Sql:
    """`function` is btrim, ltrim or rtrim. The options are the flags, if any, then the texts to remove."""
    flags = _UNSET
    if options and options[0].type is N:
        flags, options = whole(options[0]), options[1:]
    if any(option.type is not C for option in options):
        raise Refused("what to trim must be given as text, after the flags.")
    if not options:
        return sql(function + "({text})", text=text.sql)
    run = sql("'(?:' || {any} || ')*'", any=joined(" || '|' || ", [_as_pattern(option.sql) for option in options]))

    def both_ends(text: Sql, run: Sql, held: Sql) -> Sql:
        chosen = _stand_in(flags, held)
        run = _folded(run, chosen)
        if function != "rtrim":
            text = _cut("substr({text}, length(substring({folded}, '^' || {run})) + 1)", text, run, chosen)
        if function != "ltrim":
            text = _cut("left({text}, length({text}) - length(substring({folded}, {run} || '$')))", text, run, chosen)
        return text

    return sharing("_given", [(text.sql, 1), (run, 4), (flags.sql, 4)], both_ends)


def _cut(template: str, text: Sql, run: Sql, flags: Value) -> Sql:
    return sharing("_cut", [(text, 3)], lambda held: sql(template, text=held, folded=_folded(held, flags), run=run))


def _words(text: Value, breaks: Value) -> Sql:
    template = "array_remove(regexp_split_to_array({text}, coalesce('[' || nullif({breaks}, '') || ']', '$')), '')"
    return sql(template, text=text.sql, breaks=_as_pattern(breaks.sql))


def getwordcount(text: Value, breaks: Value = _WORD_BREAKS) -> Sql:
    return sql("cardinality({words})::numeric", words=_words(text, breaks))


def getwordnum(text: Value, index: Value, breaks: Value = _WORD_BREAKS) -> Sql:
    return sql("coalesce({words}[{index}], '')", words=_words(text, breaks), index=index.sql)
