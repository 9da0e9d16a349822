"""Random NumPy programs, each with arguments of several sizes and layouts, and an oracle for their results.

A program grows a line at a time. A candidate runs in float64 on all the calls, and stays if NumPy takes it.
"""

import math
import re
import warnings
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

from dimfuse import jit, ops
from dimfuse.shapes.dtypes import BFLOAT16, FLOATS
from support.kernels import placed, sample
from support.random_lines import LINES, Chooser

_FLOAT_NAMES = {"f16": np.float16, "bf16": BFLOAT16, "f32": np.float32, "f64": np.float64}
_INPUT_TYPES = [np.float32] * 6 + [np.float16, np.float16, BFLOAT16, np.float64, np.int32, np.int8, np.bool_]
_SIZES = [0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 16, 17, 24]
_LARGE_SIZES = [32, 33, 64, 67, 130, 256, 515, 1100, 4100, 9001]
_MOST_ELEMENTS = 40_000


class Value(NamedTuple):
    name: str
    line: str
    """Empty for an input."""
    arrays: list
    """For each call, with floats in float64."""
    epsilon: float
    """Of the coarsest type that it has passed through."""
    exact: bool
    """Whether no rounding can have changed it. Only such values may be compared or truncated."""


@dataclass(frozen=True, repr=False)
class RandomProgram:
    values: list[Value]
    outputs: list[str]
    calls: list[list[np.ndarray]]

    @property
    def source(self):
        needed, lines = set(self.outputs), []
        for value in reversed(self.values):
            if value.line and value.name in needed:
                needed.update(_names_in(value.line))
                lines.insert(0, f"{value.name} = {value.line}")
        inputs = ", ".join(value.name for value in self.values if not value.line)
        return "\n    ".join([f"def program({inputs}):", *lines, f"return [{', '.join(self.outputs)}]"])

    def __repr__(self):
        calls = (
            ", ".join(f"{x.dtype}{list(x.shape)} by {x.strides} at {x.ctypes.data % 16}" for x in call)
            for call in self.calls
        )
        return "\n# ".join([self.source, *calls])

    def compiled(self, device):
        namespace = {"np": np, "ops": ops, **_FLOAT_NAMES}
        exec(self.source, namespace)
        return jit(namespace["program"], device=device)

    def check(self, device):
        """Each result is as close to float64 as rounding every inexact step would leave it."""
        compiled = self.compiled(device)
        for call, arrays in enumerate(self.calls):
            wanted, *rounded = (self._evaluate(call, seed) for seed in (None, 1, 2, 3))
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "the size .* is used as a plain int")
                results = compiled(*arrays)
            for name, got in zip(self.outputs, results, strict=True):
                want, label = wanted[name], f"{name} in call {call}"
                assert got.shape == want.shape, label
                if want.dtype in FLOATS:
                    error = max(np.nanmax(np.abs(other[name] - want), initial=0) for other in rounded)
                    np.testing.assert_allclose(got.astype(float), want, rtol=0, atol=4 * error, err_msg=label)
                else:
                    np.testing.assert_array_equal(got, want, err_msg=label, strict=True)

    def _evaluate(self, call, seed):
        """With a `seed`, inexact values are disturbed whenever they are written or read."""
        rng, found, values = np.random.default_rng(seed), {}, {value.name: value for value in self.values}

        def disturbed(x, value):
            if seed is None or value.exact:
                return x
            return x + value.epsilon * (np.abs(x) + 0.25) * rng.choice([-1.5, -1, 1, 1.5], x.shape)

        for value in self.values:
            if value.exact:
                found[value.name] = value.arrays[call]
            else:
                operands = {name: disturbed(found[name], values[name]) for name in _names_in(value.line)}
                found[value.name] = disturbed(_run(value.line, operands), value)
        return found


def random_programs():
    return st.randoms(use_true_random=False).map(random_program)


def random_program(random, calls=3):
    dtype, letters = random.choice(_INPUT_TYPES), "abcd"[: random.choice([2, 2, 3, 3, 4])]
    sizes = [_sizes(random, letters) for _ in range(calls)]
    values, arguments = [], []
    for k in range(random.randint(1, 3)):
        axes = letters if k == 0 or random.random() < 0.4 else random.choices(letters, k=random.randint(0, 3))
        own = np.dtype(dtype if random.random() < 0.7 else random.choice(_INPUT_TYPES))
        shapes = [[1 if k and random.random() < 0.1 else size[axis] for axis in axes] for size in sizes]
        if max(map(math.prod, shapes)) <= _MOST_ELEMENTS:
            # Calls with one layout share a lowered program, unless one of its guards says otherwise.
            layouts = random.choices(range(10**6), k=random.choice([1, 1, 1, 2]))
            arrays = [
                _laid_out(Random(random.choice(layouts)), sample(shape, own, random.randrange(100)))
                for shape in shapes
            ]
            wide = [x.astype(float) if own in FLOATS else x for x in arrays]
            values.append(Value(f"v{len(values)}", "", wide, _epsilon(own), exact=True))
            arguments.append(arrays)
    inputs, length = len(values), random.randint(2, 14)
    lines = random.sample(
        LINES, random.choice([5, 10, len(LINES)])
    )  # A few kinds meet each other more often.
    for _ in range(8 * length):
        if len(values) < inputs + length and (value := _next_value(random.choice(lines), random, values)):
            values.append(value)
    used = {name for value in values for name in _names_in(value.line)}
    outputs = [v.name for v in values if (v.line and v.name not in used) or random.random() < 0.1]
    return RandomProgram(values, outputs or ["v0"], [list(call) for call in zip(*arguments, strict=True)])


def _sizes(random, letters):
    sizes = {letter: random.choice(_SIZES) for letter in letters}
    for letter in random.sample(letters, random.choice([0, 1, 1, 2])):
        sizes[letter] = random.choice(_LARGE_SIZES)
    while math.prod(max(size, 1) for size in sizes.values()) > _MOST_ELEMENTS // 2:
        letter = random.choice(letters)
        sizes[letter] = (sizes[letter] + 1) // 2
    return sizes


def _laid_out(random, array):
    """The same shape and kind of values, perhaps permuted, spaced, reversed, repeated or misaligned."""
    if random.random() < 0.55 or not array.ndim:
        return placed(array, random.choice([0, 0, 0, 1, 2]))
    order = random.sample(range(array.ndim), array.ndim)
    steps = [random.choice([1, 1, 1, 1, 1, 2, -1]) for _ in order]
    room = [
        array.shape[k] * abs(step) + random.choice([0, 0, 0, 1, 3])
        for k, step in zip(order, steps, strict=True)
    ]
    memory = placed(np.zeros(room, array.dtype), random.choice([0, 0, 1]))
    view = memory[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))
    view = view[tuple(map(slice, array.shape))]
    view[...] = array
    return np.broadcast_to(
        view[tuple(slice(1 if random.random() < 0.1 else None) for _ in order)], array.shape
    )


def _next_value(write, random, values):
    try:
        line = write(Chooser(random, values))
        operands = [value for value in values if value.name in _names_in(line)]
        arrays = [_run(line, {v.name: v.arrays[k] for v in operands}) for k in range(len(values[0].arrays))]
    except (ValueError, IndexError, TypeError, OverflowError, ZeroDivisionError, MemoryError):
        return None
    if any(x.size > _MOST_ELEMENTS or x.ndim > 6 for x in arrays):
        return None
    if arrays[0].dtype not in FLOATS:
        return Value(f"v{len(values)}", line, arrays, 0, exact=True)
    if any((np.abs(x) > 1e4).any() for x in arrays):
        return None
    named = [dtype for name, dtype in _FLOAT_NAMES.items() if re.search(rf"\b{name}\b", line)]
    epsilon = max(*(value.epsilon for value in operands), *map(_epsilon, [np.float64, *named]))
    coarsest = BFLOAT16 if epsilon > _epsilon(np.float32) else np.float32
    exact = (
        write.keeps_exact
        and all(value.exact for value in operands)
        and all(np.array_equal(x, np.round(x * 64).astype(coarsest).astype(float) / 64) for x in arrays)
    )
    return Value(f"v{len(values)}", line, arrays, epsilon, exact)


def _run(line, operands):
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        namespace = {"np": np, "ops": ops, **dict.fromkeys(_FLOAT_NAMES, np.float64), **operands}
        return np.asarray(eval(line, namespace))


def _names_in(line):
    return sorted(set(re.findall(r"\bv\d+\b", line)))


def _epsilon(dtype):
    """Long sums lose a few bits more than one rounding does."""
    if np.dtype(dtype) not in FLOATS:
        return 0
    return float(ml_dtypes.finfo(dtype).eps) * (1 if np.dtype(dtype).itemsize == 2 else 16)
