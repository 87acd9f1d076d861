import re

from tests.chaos.checker import CHECKS
from tests.chaos.guards import GUARDS
from tests.chaos.plant import ROOT

PAGE = (ROOT / "docs/guarantees.md").read_text()


def test_every_test_that_the_page_names_exists():
    sources = "".join(file.read_text() for file in (ROOT / "tests").rglob("test_*.py"))
    named = set(re.findall(r"`(test_\w+)`", PAGE))
    assert named
    assert named - set(re.findall(r"^(?:async )?def (test_\w+)", sources, re.MULTILINE)) == set()


def test_the_page_names_every_check_and_guard_of_the_harness():
    assert [name for name in (*(check.__name__ for check in CHECKS), *GUARDS) if f"`{name}`" not in PAGE] == []
