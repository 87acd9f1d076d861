"""The README and the docs, and the examples in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page):
    """Each as (language, text), in the page's order."""
    return _BLOCK.findall(PAGES[page].read_text())


def spans(page):
    """The code that stands within its sentences and tables."""
    found = re.findall(r"`([^`]+)`", _BLOCK.sub("", PAGES[page].read_text()))
    return [" ".join(span.replace("\\|", "|").split()) for span in found]


def readme_job(folder):
    """It writes into the given folder, in place of /tmp."""
    text = next(text for language, text in blocks("README.md") if language == "yaml")
    assert "/tmp/" in text
    return text.replace("/tmp/", f"{folder}/")
