"""Runs a check on drawn examples, and gives back the smallest one that fails it."""

from collections.abc import Callable
from typing import TypeVar

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis import strategies as st
from hypothesis.errors import Flaky, HypothesisException

T = TypeVar("T")


class _FailedError(Exception):
    """Hypothesis tells faults apart by where they are raised. With this one, any failure counts."""


def falsify(
    strategy: st.SearchStrategy[T],
    check: Callable[[T], object],
    *,
    examples: int,
    seed: int | None = None,
    shrink: bool = True,
) -> tuple[T, Exception] | None:
    """The smallest example at which `check` raised, and what it raised. None if it never did."""
    failures: list[tuple[T, Exception]] = []

    @hypothesis.settings(
        max_examples=examples,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
        report_multiple_bugs=False,
    )
    @hypothesis.given(strategy)
    def test(example: T) -> None:
        try:
            check(example)
        except HypothesisException:  # Such as that of `assume`.
            raise
        except Exception as error:
            failures.append((example, error))
            raise _FailedError from None

    try:
        (test if seed is None else hypothesis.seed(seed)(test))()
    except (_FailedError, Flaky):
        if not failures:
            raise
        return failures[-1]  # Hypothesis ends by running the smallest again.
    return None
