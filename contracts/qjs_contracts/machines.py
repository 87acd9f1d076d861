"""How machines are named, and the most slots of an executor. Names match whatever their case."""

ANY_MACHINE = "any"
MACHINE_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}"
MACHINE_NAME_RULE = "up to 100 of A-Z, a-z, 0-9 and . _ -"
MOST_SLOTS = 1024
