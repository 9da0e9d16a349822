"""Filling a registry from all the modules of a package."""

import importlib
import pkgutil
from types import ModuleType


def import_all(package: ModuleType) -> None:
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
