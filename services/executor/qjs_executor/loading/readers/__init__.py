"""One reader for each type of file. Each gives rows of text."""
