"""The `attach` step."""

from qjs_contracts.refusal import Refused
from qjs_executor.site import Site

_MOST_FILES = 1000


def run(names: str | list[str], site: Site) -> None:
    paths = []
    for pattern in map(site.file_name, [names] if isinstance(names, str) else names):
        if not (found := site.folders.find(pattern)):
            raise Refused(f'no file matches "{pattern}"')
        paths += found
    if len(paths) > _MOST_FILES:
        raise Refused(f"{len(paths):,} files match, and {_MOST_FILES:,} is the most that can be attached")
    for path in dict.fromkeys(paths):
        site.keep(path)
        site.say(f"Attached {path} ({path.stat().st_size:,} bytes).")
    site.facts["rows"] = sum(bool(path.stat().st_size) for path in paths)
