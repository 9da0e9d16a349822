import importlib
import itertools
from pathlib import Path

import pytest

from dimfuse import devices

EXAMPLE = Path(__file__).parents[2] / "examples" / "toy_device"
_NUMBERS = itertools.count()


@pytest.fixture(scope="session")
def example():
    return EXAMPLE


@pytest.fixture(scope="session")
def toy():
    """The example's package."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXAMPLE)
        return importlib.import_module("toy_device")


@pytest.fixture
def plug(toy):
    """Registers a class, or the toy with some methods replaced, and gives its name."""
    names = []

    def plug(base=toy.ToyDevice, **methods):
        names.append(name := f"npu{next(_NUMBERS)}")
        devices.register(name, type("Npu", (base,), methods))
        return name

    yield plug
    for name in set(names) & set(devices.names()):
        devices.unregister(name)
