"""What can be told of the manual without an installation. `test_docs_examples.py` runs it."""

import json
import re
import shlex

import pytest
from jsonschema import Draft7Validator
from typer.main import get_command

from docs.make_reference import PAGE, reference
from qjs_cli.main import app
from qjs_contracts.event_schemas import event_schema
from qjs_contracts.events import Event
from tests.support.manual import PAGES, ROOT, blocks, spans

COMMAND = re.compile(r"""(?<![\w/.-])qjs (?![A-Z])((?:"[^"]*"|'[^']*'|\S\|\S|[^|<>()#;&\n])+)""")
STAND_INS = {"N": "1", "ID": "1", "RUN": "1", "NUMBER": "1", "DELIVERY": "1", "SERVICE": "mail", "FILE": __file__}


def parse(words, *, whole):
    """As the command does, short of doing anything. A sentence may name a command or an option without its values."""
    command = get_command(app)
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    try:
        if words or whole:
            command.make_context("qjs", words)
    except Exception as error:
        if whole or not (type(error).__name__ == "MissingParameter" or "requires an argument" in str(error)):
            raise


def words_of(line):
    """Of a synopsis, with all that is optional, and the first of any choices."""
    words = shlex.split(re.sub(r"[\[\]]|\.\.\.|\|\w+", "", line))
    return [STAND_INS.get(word, word) for word in words]


@pytest.mark.parametrize("page", PAGES)
def test_the_command_takes_each_line_that_the_manual_gives_it(page):
    for text in (text for language, text in blocks(page) if language == "sh"):
        for line in COMMAND.findall(re.sub(r" #.*", "", text)):
            parse(words_of(line), whole=True)
    for line in (line for span in spans(page) for line in COMMAND.findall(span)):
        parse(words_of(line), whole=False)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("holds a", "holds"),
        ("run a --now", "No such option"),
        ("batch undo x", "integer"),
        ("jobs a", "extra argument"),
    ],
)
def test_a_line_that_it_would_not_take_is_noticed(line, cause):
    with pytest.raises(Exception, match=cause):
        parse(words_of(line), whole=False)


def test_the_example_of_an_event_fits_its_schema():
    event = json.loads(dict(blocks("integration.md"))["json"])
    Draft7Validator(event_schema(Event.JOB_FAILED)).validate(event)


def test_the_reference_is_current():
    assert PAGE.read_text() == reference(), "run: make docs"


def test_each_event_is_listed():
    assert set(Event) - set(spans("integration.md")) == set()


def test_each_link_leads_to_a_file_and_a_heading():
    for page in PAGES.values():
        for file, anchor in re.findall(r"\]\(([\w/.-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            headings = re.findall(r"^#+ (.*)", target.read_text() if anchor else "", re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
            assert not anchor or anchor in anchors, (page.name, file, anchor)


def test_each_source_file_that_is_named_is_there():
    named = [span for page in PAGES for span in spans(page)]
    paths = [span for span in named if re.fullmatch(r"(cli|contracts|infra|services|tests|examples)/[\w/.@-]*", span)]
    assert [path for path in paths if not (ROOT / path).exists()] == []
