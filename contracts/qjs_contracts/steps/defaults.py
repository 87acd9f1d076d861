"""Defaults that an executor needs where no model has filled them in. A slot cannot afford to import the models."""

from typing import Final

STRICT: Final = True
IF_NOTHING: Final = "continue"
ACCEPT_WARNINGS: Final = True
