"""Plug-ins: modules that register ops as they are imported, and that may hold passes and devices."""

import importlib
import importlib.util
import sys
import warnings
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from dimfuse.shapes.errors import DimfuseError

GROUP = "dimfuse.plugins"

_LOADED: dict[str, ModuleType] = {}


def load_plugin(name: str) -> ModuleType:
    """Import a module by its name, or a .py file. As for `python -m`, the current folder is searched."""
    is_file = name.endswith(".py")
    module = _imported(name, lambda: _from_file(Path(name)) if is_file else _from_name(name))
    _LOADED[module.__name__] = module
    return module


@cache
def load_installed_plugins() -> None:
    """One that is broken gives a warning: most models do not need it, and those that do name the op."""
    for entry in entry_points(group=GROUP):
        try:
            _LOADED[entry.module] = _imported(entry.name, partial(_from_entry, entry))
        except DimfuseError as error:
            warnings.warn(f"{error} (from the entry point {entry.value!r} of {GROUP})", stacklevel=2)


def passes_named(name: str) -> list[Any]:
    """The pass, or the list of passes, that a plug-in has as a global variable."""
    load_installed_plugins()
    for module in reversed(_LOADED.values()):
        if (found := vars(module).get(name)) is not None:
            return list(found) if isinstance(found, list | tuple) else [found]
    where = f"the plug-ins are {', '.join(_LOADED)}" if _LOADED else "name its module with --plugin"
    raise DimfuseError(f"no plug-in has a pass called {name!r}; {where}")


def _imported(name: str, load: Callable[[], ModuleType]) -> ModuleType:
    try:
        return load()
    except Exception as error:
        raise DimfuseError(f"cannot load the plug-in {name!r}: {error}") from error


def _from_entry(entry: Any) -> ModuleType:
    return importlib.import_module(entry.module)


def _from_name(name: str) -> ModuleType:
    if "" not in sys.path:
        sys.path.append("")
    return importlib.import_module(name)


def _from_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
