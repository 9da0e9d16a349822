"""Plug-ins: modules that define ops and devices as they are imported, and that may list passes."""

import importlib
import importlib.util
import inspect
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import TYPE_CHECKING

from dimfuse.shapes.blame import described, raised_at
from dimfuse.shapes.errors import DimfuseError

if TYPE_CHECKING:
    from dimfuse.lowering.rewriting import Pass

GROUP = "dimfuse.plugins"

_LOADING = RLock()
_TRIED: set[str] = set()


def load_plugin(name: str) -> ModuleType:
    """Import a module by its name, or a .py file, once. The current folder is searched last."""
    with _reporting(repr(name)):
        if name.endswith(".py") or os.sep in name:
            return _from_file(Path(name).resolve())
        _search(Path.cwd())
        return importlib.import_module(name)


def passes_of(names: Iterable[str]) -> "list[Pass]":
    """What these plug-ins list as `passes`. In a package that name may only be a module's."""
    from dimfuse._passes import checked

    found: list[Pass] = []
    for module, name in {load_plugin(name): name for name in names}.items():
        if not inspect.ismodule(listed := getattr(module, "passes", None)):
            with _reporting(repr(name)):
                found += checked(listed)
    return found


def load_installed_plugins() -> None:
    """Import each entry point's module, and call it if it names a function.

    One that is broken gives only a warning: a model that needs it has an unknown op, and others do not care.
    """
    with _LOADING:
        for entry in _installed():
            if entry.value not in _TRIED:
                _TRIED.add(entry.value)  # First, since a plug-in may itself load a model.
                try:
                    with _reporting(f"{entry.name!r} ({entry.value}, an entry point of {GROUP})"):
                        if inspect.isfunction(loaded := entry.load()):
                            loaded()
                except DimfuseError as error:
                    warnings.warn(str(error), RuntimeWarning, stacklevel=2)


@cache
def _installed() -> "list[importlib.metadata.EntryPoint]":
    return sorted(entry_points(group=GROUP), key=lambda entry: entry.name)


@contextmanager
def _reporting(plugin: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        place, reason = raised_at(error), described(error)
        at = f" at {place}" if place and place not in reason else ""
        raise DimfuseError(f"cannot load the plug-in {plugin}{at}: {reason}") from error


def _from_file(path: Path) -> ModuleType:
    """It has the name under which its neighbours import it, unless another module has that name."""
    if not path.is_file() or path.suffix != ".py":
        raise DimfuseError("there is no such .py file")
    _search(path.parent)
    found = importlib.util.find_spec(path.stem) if path.stem.isidentifier() else None
    if found and found.origin and Path(found.origin).resolve() == path:
        return importlib.import_module(path.stem)
    if (name := str(path)) not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()
