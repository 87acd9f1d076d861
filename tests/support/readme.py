"""The job that the README has a new user write."""

import re
from pathlib import Path


def readme_job(folder):
    """It writes into the given folder, in place of /tmp."""
    text = re.search(r"```yaml\n(.*?)```", (Path(__file__).parents[2] / "README.md").read_text(), re.DOTALL)[1]
    assert "/tmp/" in text
    return text.replace("/tmp/", f"{folder}/")
