"""Putting a backup in the place of an installation."""
