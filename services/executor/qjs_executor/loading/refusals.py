"""Rows that only the database refuses, by a constraint or a trigger."""

from collections.abc import Callable

from qjs_executor.databases import Database, is_about_a_row

# Truncated, malformed, in a wrong character set, refused by a trigger, and refused by a CHECK.
_MARIADB_BAD_VALUE = (1265, 1292, 1366, 1644, 4025)


def refusal_of_the_rows(error: Exception) -> str | None:
    """The database's words, if the file is at fault. Never the values of the table's own rows, which a sender would see."""
    if diagnosis := getattr(error, "diag", None):
        if not is_about_a_row(diagnosis.sqlstate):
            return None
        detail = diagnosis.message_detail or ""
        return f"{diagnosis.message_primary}. {detail if detail.startswith('Key (') else ''}".strip(". ")
    is_about_rows = type(error).__name__ in ("IntegrityError", "DataError")
    return str(error.args[-1]) if is_about_rows or (error.args and error.args[0] in _MARIADB_BAD_VALUE) else None


def refused_row(database: Database, write: Callable[[int, int], object], last: int, words: str) -> int:
    """The row that is refused in these words, found by halving, or 0 if no row alone is. The caller rolls back.

    `write` applies the rows from one number to another. What passes stays, so the search writes the file about twice,
    and a row meets the earlier ones that it clashes with.
    """
    cursor = database.connection.cursor()

    def is_refused(first: int, last: int) -> bool:
        cursor.execute("SAVEPOINT qjs_half")
        try:
            write(first, last)
        except database.error as error:
            cursor.execute("ROLLBACK TO SAVEPOINT qjs_half")
            return refusal_of_the_rows(error) == words
        return False

    first = 1
    while first < last:
        middle = (first + last) // 2
        first, last = (first, middle) if is_refused(first, middle) else (middle + 1, last)
    return first if is_refused(first, first) else 0
