"""The way in for executors that do not have the database's password. It believes nothing that they send."""
