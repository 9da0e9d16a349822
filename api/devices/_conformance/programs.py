"""Checks of whole programs, run as users run them, against the CPU."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from dimfuse._agreement import assert_agrees, in_float64
from dimfuse._jit.control import while_loop
from dimfuse._jit.function import jit
from dimfuse._jit.gradients import grad
from dimfuse.runtime.device import Executor
from dimfuse.runtime.fallbacks import CpuFallbackWarning
from dimfuse.runtime.interface import SelfExecuting
from dimfuse.runtime.plugins.executor import PluginExecutor
from dimfuse.shapes.dtypes import Array

from .bench import Bench, FaultError, check, side_by_side


def _layer(x: Any, weight: Any) -> Any:
    scores = np.tanh(x @ weight) * 3 - x[:, :1]
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def _halving(x: Any, weight: Any) -> Any:
    return while_loop(lambda y: np.abs(y).sum() > 1, lambda y: y * 0.5, x @ weight)


def _executor(bench: Bench) -> Executor:
    if isinstance(bench.device, SelfExecuting):
        return bench.device.executor()
    executor = PluginExecutor(bench.device, f"{bench.name}:{bench.index}")
    bench.defer(executor.release)
    return executor


def _arguments(rows: int) -> list[Array]:
    random = np.random.default_rng(rows)
    return [random.standard_normal(shape, np.float32) for shape in ((rows, 12), (12, 9))]


def _require_agreement(bench: Bench, function: Callable[..., Any], *threads: Sequence[int]) -> None:
    """Each thread calls one compiled function with its numbers of rows."""
    ours, reference = jit(function, device=_executor(bench)), jit(function, device="cpu")

    def work(sizes: Sequence[int]) -> None:
        for arguments in map(_arguments, sizes):
            exact, name = reference(*map(in_float64, arguments)), f"the result for {len(arguments[0])} rows"
            try:
                assert_agrees(ours(*arguments), exact, reference(*arguments), name=name)
            except AssertionError as error:
                raise FaultError(str(error)) from None

    with warnings.catch_warnings(action="ignore", category=CpuFallbackWarning):
        side_by_side([partial(work, sizes) for sizes in threads])


@check("programs.sizes")
def sizes(bench: Bench) -> None:
    _require_agreement(bench, _layer, [5, 1, 0, 130, 5])


@check("programs.gradients")
def gradients(bench: Bench) -> None:
    _require_agreement(bench, grad(lambda x, weight: np.log(_layer(x, weight)).sum()), [5, 1])


@check("programs.flow")
def flow(bench: Bench) -> None:
    _require_agreement(bench, _halving, [4])


@check("programs.threads")
def threads(bench: Bench) -> None:
    _require_agreement(bench, _layer, *([5 + k, 6, 7] * 3 for k in range(4)))
