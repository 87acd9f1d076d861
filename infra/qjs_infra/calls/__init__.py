"""What a step may ask of the database, through its executor. A call may be carried out twice, so each is idempotent.

The console carries these out for computers that are not trusted. So a call believes none of its arguments: it checks
them against the run's grant, and reaches a path only through `call.files`.
"""
