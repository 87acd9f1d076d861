"""The qjs command."""
