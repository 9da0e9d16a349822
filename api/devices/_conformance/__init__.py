"""The conformance suite. Each check starts devices of its own, and closes them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from dimfuse.shapes.errors import InputError

_TIMEOUT = 120.0


@dataclass(frozen=True, slots=True)
class Outcome:
    check: str
    status: Literal["passed", "failed", "skipped"]
    detail: str
    """What went wrong, why it was skipped, or how much was tried."""

    def __str__(self) -> str:
        return f"{self.status:<8}{self.check}{': ' if self.detail else ''}{self.detail}"


def conformance(device: str, /, *, only: str = "", timeout: float = _TIMEOUT) -> list[Outcome]:
    """Check "name" or "name:N", with the checks whose names start with `only`. Each has `timeout` seconds."""
    return list(outcomes(device, only, timeout))


def conformance_test(device: str, /, *, timeout: float = _TIMEOUT) -> Callable[[str], None]:
    """The suite as a pytest function, with a case for each check: ``test_npu = conformance_test("npu")``."""
    import pytest

    from .running import check_names, run

    def test(check: str) -> None:
        outcome = run(device, check, timeout)
        if outcome.status == "skipped":
            pytest.skip(outcome.detail)
        if outcome.status == "failed":
            pytest.fail(f"{device}: {outcome.detail}", pytrace=False)

    parametrized: Callable[[str], None] = pytest.mark.parametrize("check", check_names())(test)
    return parametrized


def outcomes(device: str, only: str, timeout: float) -> Iterator[Outcome]:
    from .running import check_names, run

    if not (chosen := [name for name in check_names() if name.startswith(only)]):
        raise InputError(f"no check starts with {only!r}; they are {', '.join(check_names())}")
    return (run(device, name, timeout) for name in chosen)
