"""The calls that meet some conditions: all of them if they are few, or else a sample that can grow."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .expressions import Expression, Number, Points, values_at

_MOST_LISTED = 2**18
_SAMPLE = 2**13
_FEW = 512
"""A sample smaller than this says too little about what its region lacks."""
_LARGEST_TENSOR = 2**38
"""In bytes. No GPU holds a larger one, and the arithmetic of samples must fit 64 bits."""


@dataclass(frozen=True, kw_only=True)
class Region:
    bounds: Sequence[range]
    derived: Mapping[int, Number]
    """The dims that follow from the others, by position."""
    largest_tensor: Number
    conditions: tuple[Number, ...]
    points: Points
    is_listed: bool = False
    """Whether `points` are all of its calls."""
    was_searched: bool = False

    @property
    def is_empty(self) -> bool:
        return not self.points.shape[1]

    def values(self, x: Number) -> Any:
        return values_at(x, self.points, self._values)

    def filled(self) -> "Region":
        """With all its calls, or with many that lie around those it has."""
        free = [values[:1] if k in self.derived else values for k, values in enumerate(self.bounds)]
        if (count := math.prod(map(len, free))) <= _MOST_LISTED:
            box = self._completed(np.array(np.meshgrid(*free), np.int64).reshape(len(free), count))
            calls = self._members(box)
            if self._fitting(calls).shape == calls.shape:
                return replace(self, points=calls, is_listed=True)
        seeds = np.hstack([self.points[:, :1], self._fitting(self.points)])
        return replace(self, points=seeds)._grown(_SAMPLE, rounds=4)

    def searched(self) -> "Region":
        """With more calls, if it has few."""
        if self.is_listed or self.was_searched or self.points.shape[1] >= _FEW:
            return self
        return self._grown(4 * _FEW, rounds=2)

    def where(self, condition: Number) -> "Region":
        meets = self.values(condition) != 0
        conditions = (*self.conditions, condition)
        if meets.all():
            same = replace(self, conditions=conditions)
            same._values.update(self._values)
            return same
        return replace(self, conditions=conditions, points=self.points[:, meets], was_searched=False)

    @cached_property
    def _values(self) -> dict[Expression, Any]:
        return {}

    def _grown(self, count: int, rounds: int) -> "Region":
        points, random = self.points, np.random.default_rng(len(self.conditions))
        for _ in range(0 if self.is_empty else rounds):
            moved = points[:, random.integers(points.shape[1], size=count)]
            for row, values in zip(moved, self.bounds, strict=True):
                row[:] = _moved(row, values, random)
            points = np.hstack([points, self._members(self._fitting(self._completed(moved)))])
        return replace(self, points=points, was_searched=True)

    def _completed(self, points: Points) -> Points:
        for position, formula in self.derived.items():
            points[position] = values_at(formula, points)
        return points

    def _fitting(self, points: Points) -> Points:
        return points[:, values_at(self.largest_tensor, points.astype(float)) <= _LARGEST_TENSOR]

    def _members(self, points: Points) -> Points:
        known: dict[Expression, Any] = {}
        meets = np.ones(points.shape[1], bool)
        for row, values in zip(points, self.bounds, strict=True):
            meets &= (values[0] <= row) & (row <= values[-1]) & ((row - values[0]) % values.step == 0)
        for condition in self.conditions:
            meets &= values_at(condition, points, known) != 0
        return points[:, meets]


def _moved(sizes: Points, values: range, random: np.random.Generator) -> Points:
    """Schedules change at thresholds and with divisibility, so go to all scales and to round numbers."""
    low, high, count = values[0], values[-1], len(sizes)
    scale = random.random(count) ** random.integers(1, 4, count)  # Small sizes have most of the corners.
    moves = [
        sizes,
        sizes + random.integers(-4, 5, count) * values.step,
        sizes * 2 ** random.uniform(-2, 2, count),
        low - 1 + (high - low + 2.0) ** scale,
        random.integers(low, high + 1, count) if high - low < _MOST_LISTED else sizes,
    ]
    moved = np.choose(random.integers(len(moves), size=count), moves).astype(np.int64)
    unit = 1 << np.minimum(random.integers(1, 8, count), np.frexp(moved)[1].clip(1) - 1)
    rounded = moved // unit * unit + random.choice([-1, 0, 0, 0, 0, 1], count)
    moved = np.where(random.random(count) < 0.25, rounded, moved).clip(low, high)
    return moved - (moved - low) % values.step
