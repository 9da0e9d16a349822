"""Gradients of random programs in float64: the rules against NumPy's slopes, the kernels against the CPU."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np

from dimfuse import ops
from dimfuse._jit.function import jit
from dimfuse._jit.gradients import grad
from dimfuse.shapes.dtypes import FLOAT64, FLOATS, Array
from dimfuse.testing import Program
from dimfuse.testing._programs.program import listing_of, of_listing
from dimfuse.testing._samples import Sampled

from ..case import MismatchError, Setting
from ..machines import Machine
from .case import ProgramCase, forms_in
from .lines import KINDS, random_program

_STEP = 1e-6
_TOLERANCE = 1e-4  # Of a slope. A finite difference is good to about the step.


def check_gradients(program: Program, machine: Machine) -> list[str]:
    loss, reached = _loss_of(program.function(float64=True)), []
    (call,) = program.calls
    arrays = [x.astype(FLOAT64, copy=False) if x.dtype in FLOATS else x for x in call]
    if not (floats := [k for k, x in enumerate(arrays) if x.dtype in FLOATS]):
        return []
    with machine.opened() as device:
        on_cpu, compiled = (grad(jit(loss, device=x), floats) for x in ("cpu", device))
        for k, want, got in zip(floats, on_cpu(*arrays), compiled(*arrays), strict=True):
            reached.append(_check_slope(loss, arrays, k, want))
            allowed = 1e-8 * (1 + np.abs(want[np.isfinite(want)]).max(initial=0))
            if got.shape != want.shape or not np.allclose(got, want, rtol=0, atol=allowed, equal_nan=True):
                raise MismatchError(f"the gradient by argument {k} is\n{got}\nbut on the CPU it is\n{want}")
        reached += forms_in(compiled.explain(*arrays)) if machine.runs_kernels else []
    return reached


def _loss_of(function: Callable[..., list[Any]]) -> Callable[..., Any]:
    """Each element has a weight of its own, so that one in the wrong place shows."""

    def loss(*arrays: Any) -> Any:
        total = next(x for x in arrays if x.dtype in FLOATS).sum() * 0
        for k, x in enumerate(function(*arrays)):
            if x.dtype in FLOATS:
                total = total + (x * np.cos(ops.arange(x.size) + float(k)).reshape(x.shape)).sum()
        return total

    return loss


def _check_slope(loss: Callable[..., Any], arrays: Sequence[Array], position: int, gradient: Array) -> str:
    direction = np.random.default_rng(position).uniform(-1, 1, gradient.shape)
    behind, here, ahead = (
        float(loss(*arrays[:position], arrays[position] + step * direction, *arrays[position + 1 :]))
        for step in (-_STEP, 0, _STEP)
    )
    slope, terms = (ahead - behind) / (2 * _STEP), gradient * direction
    allowed = _TOLERANCE * (1 + abs(slope)) + 1e-14 * abs(here) / _STEP
    if not abs((ahead - here) - (here - behind)) / _STEP <= allowed:
        return "a kink, which has no slope"
    if not abs(terms.sum() - slope) <= allowed:
        raise MismatchError(
            f"the gradient by argument {position} gives a slope of {terms.sum()}, not {slope}"
        )
    return "a slope"


def draw(chance: Random, setting: Setting) -> ProgramCase:
    most, kinds = chance.choice([300, 3_000]), [kind for kind in KINDS if not kind.ends]
    program = random_program(chance, calls=1, max_lines=6, max_elements=most, types=(FLOAT64,), kinds=kinds)
    listing = listing_of(program)
    # The usual values are eighths, among which there are many ties.
    call = tuple(replace(x, low=-2, high=2) if isinstance(x, Sampled) else x for x in listing.calls[0])
    program = of_listing(replace(listing, calls=(call,)))
    return ProgramCase(check_gradients, program, setting.machine.varied(chance))
