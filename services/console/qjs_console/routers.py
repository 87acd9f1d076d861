"""Finding the routes of a package, so that a new subject is one new file."""

from importlib import import_module
from pkgutil import iter_modules

from fastapi import APIRouter


def routers_in(package: str) -> list[APIRouter]:
    """The `router` of each module that has one. Routes whose order matters must stand in the same module."""
    modules = (import_module(f"{package}.{found.name}") for found in iter_modules(import_module(package).__path__))
    return [module.router for module in modules if hasattr(module, "router")]
