"""Reading, checking and loading files, for the `load` step."""
