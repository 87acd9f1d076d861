"""Definitions as code: apply, export, rename and delete."""
