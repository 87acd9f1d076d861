"""What PostgreSQL can hold. Anything else is refused before it gets there."""

from typing import Annotated

from pydantic import StringConstraints

MOST_ID = 2**63 - 1
NO_NUL = r"^[^\x00]*$"
PlainText = Annotated[str, StringConstraints(max_length=100_000, pattern=NO_NUL)]
