"""Turning the jobs of other schedulers into definitions."""
