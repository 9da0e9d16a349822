"""The errors that users can cause. Each message names the cause and the place."""

from typing import Any


class DimfuseError(Exception):
    """The base of every error that dimfuse raises on purpose."""


class ModelError(DimfuseError):
    """A model cannot be read, or is not well formed."""


class ShapeError(DimfuseError, ValueError):
    """An op cannot accept its operands, whatever the input sizes."""

    _assumed: tuple[Any, ...] = ()  # The assumptions that were in force. Outside them, the op may run.

    def __init__(self, message: str, *, culprits: tuple[Any, ...] = (), is_traced: bool = False) -> None:
        super().__init__(message)
        self.culprits = culprits  # The dims that disagree.
        self.is_traced = is_traced  # Whether the message says where they came from.

    @property
    def headline(self) -> str:
        """The message without the lines that trace its dims."""
        return str(self).partition("\n")[0]

    def _with_trace(self, lines: str) -> "ShapeError":
        traced = ShapeError(f"{self}{lines}", is_traced=True)
        traced._assumed = self._assumed
        return traced


class InputError(DimfuseError, ValueError):
    """The arguments of one call do not fit the program."""

    _unmet: Any = None  # The condition that the sizes of a trace broke, if that is the cause.


class UnsupportedError(DimfuseError, NotImplementedError):
    """A valid program uses something that dimfuse lacks."""


class TraceError(DimfuseError, TypeError):
    """A traced function did something that a graph cannot record."""


class DeviceError(DimfuseError, RuntimeError):
    """A device or its compiler is missing, or failed."""
