"""Runs the jobs of one machine."""
