"""The qjs command."""

import sys

# httpx loads a command line of its own, with rich and pygments, wherever they are installed. That is a quarter of our start.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
