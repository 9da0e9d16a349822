"""Device plug-ins: the interface that a vendor implements, its registry, and its conformance suite."""

from dimfuse.runtime import registry as _registry
from dimfuse.runtime.collectives import Collectives, Group
from dimfuse.runtime.interface import Device, MemoryStats
from dimfuse.runtime.operation import Operand, Operation
from dimfuse.runtime.registry import names, register, unregister

from ._conformance import Outcome, conformance, conformance_test

__all__ = [
    "Collectives",
    "Device",
    "Group",
    "MemoryStats",
    "Operand",
    "Operation",
    "Outcome",
    "conformance",
    "conformance_test",
    "get",
    "names",
    "register",
    "unregister",
]


def get(device: str) -> Device:
    """The instance that "name" or "name:N" stands for. Raises `DeviceError` if it cannot start."""
    family, index = _registry.parse(device)
    return family.started(index or 0).device
