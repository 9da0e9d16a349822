"""Short programs, at sizes that are chosen by the schedules that they reach.

Planning a size takes a thousandth of the time that building its kernel does. So many sizes are planned, and
each form of schedule among them has the same chance, however narrow its range. Its kernel is then run at the
ends of that range too, where tiles, registers and rounds are exactly full.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count, islice
from random import Random
from typing import Any, NamedTuple

import numpy as np

from dimfuse._jit.function import jit
from dimfuse.shapes.dtypes import Array
from dimfuse.testing import Program, placed
from dimfuse.testing._programs.program import listing_of
from dimfuse.testing._samples import Sampled

from ..case import Setting
from .case import ProgramCase, check_values, forms_in
from .sketches import Sizes, Sketch, random_sketch

_SIZES_PLANNED = 24
# Elements of one tensor. Only a few forms need large ones, and the imitation's time goes with their size.
_IMITATION_BUDGETS = 2**11, 2**13, 2**13, 2**15, 2**15, 2**16, 2**18
_GPU_BUDGETS = 2**13, 2**16, 2**18, 2**18, 2**20, 2**22
_MOST_CALLS = 8
_SKETCHES_TRIED = 40


class _Form(NamedTuple):
    """One that few programs and sizes have, and which is therefore sought."""

    words: str
    sizes: tuple[int, int]  # About where a GPU with few multiprocessors has it.


_RARE = (
    _Form("column sums", (700, 40)),
    _Form("cluster", (2, 24_000)),
    _Form("transpose in", (70, 70)),
    _Form("transposed in shared memory", (40, 200)),
)


class _Plan(NamedTuple):
    forms: tuple[str, ...] = ("a failure",)
    kernels: Hashable = None
    blocks: Hashable = None


class _Planner:
    def __init__(self, sketch: Sketch, device: Any, most: int) -> None:
        self._sketch, self._most = sketch, most
        self._function = jit(sketch.program([(1,) * sketch.rank]).function(), device=device)

    def plan(self, sizes: Sizes) -> _Plan:
        with suppress(Exception):  # The check meets the same error, and then has a case to shrink.
            found = self._function.explain(*map(_unbacked, self._sketch.call(sizes)))
            blocks = tuple(x.schedule.partition("blocks of")[2] for x in found.kernels)
            return _Plan(tuple(map(_coarse, forms_in(found))), tuple(x.name for x in found.kernels), blocks)
        return _Plan()

    def of_a_random_form(self, chance: Random) -> Sizes:
        by_form = defaultdict(list)
        for _ in range(_SIZES_PLANNED):
            sizes = _random_sizes(chance, self._sketch.rank, self._most)
            by_form[self.plan(sizes).forms].append(sizes)
        found = chance.choice(list(by_form.values()))
        return min(chance.choices(found, k=2), key=math.prod)

    def of_form(self, form: _Form, chance: Random) -> Sizes | None:
        matrix = (round(size * 2 ** chance.uniform(-0.6, 0.6)) for size in form.sizes)
        sizes = (*[chance.randint(1, 2)] * (self._sketch.rank - 2), *matrix)
        return sizes if any(_coarse(form.words) in text for text in self.plan(sizes).forms) else None

    def program(self, first: Sizes, chance: Random) -> Program:
        affordable = min(max(2 * self._most // math.prod(first), 2), _MOST_CALLS)
        others = islice(self._around(first, chance), affordable - 1)
        return self._sketch.program([*dict.fromkeys([first, *others])])

    def _around(self, sizes: Sizes, chance: Random) -> Iterator[Sizes]:
        """Others that the same kernels serve: the greatest for the same blocks, and those just below."""
        plan = self.plan(sizes)
        for axis in sorted(range(len(sizes)), key=lambda axis: (-axis, sizes[axis])):
            low, high = sizes[axis], min(2 * sizes[axis] + 8, self._most * sizes[axis] // math.prod(sizes))
            step = math.gcd(low, 16)  # Bisection must keep the alignment, on which the kernel depends too.
            period = 16 if low > 32 else 2 * step
            while high - low >= period:
                middle = low + max((high - low) // period // 2, 1) * period
                low, high = (
                    (middle, high) if self.plan(_with(sizes, axis, middle)) == plan else (low, middle - 1)
                )
            nearby = (_with(sizes, axis, size) for size in range(low + period, max(low - period, 0), -1))
            alike = [other for other in nearby if self.plan(other) == plan]
            yield from [*alike[:2], *chance.sample(alike, min(len(alike), 1))]


def draw(chance: Random, setting: Setting) -> ProgramCase:
    machine, rare = setting.machine.varied(chance), chance.choice([*_RARE, *[None] * 3 * len(_RARE)])
    most = chance.choice(_GPU_BUDGETS if machine.is_gpu else _IMITATION_BUDGETS)
    if rare is not None:
        machine, most = replace(machine, limits=(("multiprocessors", chance.randint(1, 3)),)), 2**16
    with machine.opened() as device:
        for attempt in count():
            planner = _Planner(random_sketch(chance), device, most)
            rare = rare if attempt < _SKETCHES_TRIED else None  # This GPU may have no such form.
            first = planner.of_form(rare, chance) if rare else planner.of_a_random_form(chance)
            # The oracle has no verdict where a sum grows too large.
            if first and listing_of(program := planner.program(first, chance)).values() is not None:
                break
    return ProgramCase(check_values, program, machine)


def _random_sizes(chance: Random, rank: int, most: int) -> Sizes:
    """Each order of magnitude is as likely as any other, for each axis."""
    bits = math.log2(most) * chance.choice([1, 1, chance.uniform(0.3, 1)])
    cuts = sorted(chance.uniform(-0.1, 1.1) for _ in range(rank - 1))
    shares = np.diff([0, *np.clip(cuts, 0.04, 0.96), 1])
    sizes = (max(int(2 ** (bits * share) * chance.uniform(0.6, 1)), 2) for share in shares)
    return tuple(
        size - size % multiple or size for size in sizes for multiple in [chance.choice([1, 1, 8, 16])]
    )


def _coarse(form: str) -> str:
    return (
        form.replace("N unaligned", "")
        .replace("checked for breaks", "")
        .translate(str.maketrans("", "", "(), "))
    )


def _unbacked(recipe: Sampled) -> Array:
    """An array of that layout, whose memory must not be read."""
    start = placed(np.zeros(1, recipe.dtype), recipe.layout.skip)
    strides = [stride * start.itemsize for stride in recipe.layout.strides(recipe.shape)]
    return np.lib.stride_tricks.as_strided(start.view(f"u{start.itemsize}"), recipe.shape, strides).view(
        recipe.dtype
    )


def _with(sizes: Sizes, axis: int, size: int) -> Sizes:
    return *sizes[:axis], size, *sizes[axis + 1 :]
