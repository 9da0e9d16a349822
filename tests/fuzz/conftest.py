import importlib.util
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def planting():
    """The script benchmarks/planted_faults.py."""
    path = Path(__file__).parents[2] / "benchmarks" / "planted_faults.py"
    spec = importlib.util.spec_from_file_location("planted_faults", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
