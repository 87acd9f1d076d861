import re
from pathlib import Path

import pytest

from docs.make_reference import PAGE, reference
from qjs_contracts.documents import read_documents
from qjs_contracts.events import Event

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    (page.name, text) for page in PAGES for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
]


def test_the_reference_is_current():
    assert PAGE.read_text() == reference(), "run: make docs"


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example[0])
def test_each_example_is_a_valid_definitions_file(example):
    assert read_documents([example])


def test_each_event_is_listed():
    page = (ROOT / "docs/integration.md").read_text()
    assert [event for event in Event if f"`{event}`" not in page] == []


def test_each_link_leads_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w/.-]+)[#)]", page.read_text())]
    assert [link for page, link in links if not (page.parent / link).exists()] == []
