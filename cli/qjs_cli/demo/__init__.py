"""A generated collections firm, with jobs and rules, for `qjs up --demo`."""
