"""The numbers of PostgreSQL's advisory locks, in one list so that no two share one."""

from enum import IntEnum, unique


@unique
class Advisory(IntEnum):
    SCHEMA = 7171000
    TURN = 7171001  # this and the next are taken in the SQL routines
    MACHINE_CAP = 7171002
    RELAY = 7171003
    NOTICES = 7171004
    MAIL = 7171005
    APPLY = 7171006
    WEBHOOK = 7171007
    BATCH = 7171008
    ERRAND = 7171012
    FIELD_CHANGES = 7171013
    CENSUS = 7171047

    # In the firm's database, which may be the same one.
    FIRM_SCHEMA = 7171010
    LOAD = 7171011
    UPKEEP = 7171014
