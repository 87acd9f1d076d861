"""The outside programs that this machine has, for `qjs doctor`."""

import shutil

_ASKED_ABOUT = ("soffice", "lp")


def installed_tools() -> tuple[str, ...]:
    return tuple(filter(shutil.which, _ASKED_ABOUT))
