"""A module for each kind of step, named for it.

`command`, `shell` and `qfilestep` only wait for others, and run in the slot. Any other has `run(settings, site)`, and runs
in a fork of the slot. `settings` is what stands under its key, as `Strict.in_full` gives it.
"""
