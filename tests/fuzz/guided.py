"""Coverage-guided fuzzing of one parser. Needs atheris: python -m tests.fuzz.guided expression -max_total_time=90"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["qjs_contracts", "qjs_cli", "cronsim", "email"]):
    import qjs_contracts.foxpro.grammar  # noqa: F401
    from tests.fuzz.parsers import PARSERS


def main(name, *options):
    check = {one.__name__: one for one in PARSERS}[name]
    with tempfile.TemporaryDirectory() as corpus:
        for number, text in enumerate(PARSERS[check]):
            Path(corpus, str(number)).write_text(text)
        atheris.Setup([name, corpus, "-timeout=10", *options], lambda data: check(data.decode(errors="ignore")))
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
