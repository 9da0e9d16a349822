"""Random tensors, and dropout. The numbers have Paddle's distributions, but not its bits."""

import numpy as np

from ... import dims, idioms, randoms
from ...dims import Dim
from ...dtypes import FLOAT32, INT64, DType, widened
from ...graph import Value
from ..call import Call
from ..registry import translates


@translates("uniform")
def uniform(node: Call, shape: list[Dim], low: float, high: float, *, dtype: DType, seed: int = 0) -> Value:
    unit = randoms.uniform(node.builder, shape, widened(dtype), seed or None)
    return node.narrow((node.tensor(unit) * (high - low) + low).value, dtype)


@translates("gaussian")
def gaussian(node: Call, shape: list[Dim], *, mean: float, std: float, dtype: DType, seed: int = 0) -> Value:
    unit = randoms.normal(node.builder, shape, widened(dtype), seed or None)
    return node.narrow((node.tensor(unit) * std + mean).value, dtype)


@translates("randint")
def randint(node: Call, shape: list[Dim], *, low: int, high: int, dtype: DType) -> Value:
    if low >= high:
        raise node.ctx.error(f"low must be less than high, got {low} and {high}")
    first, end = (node.builder.constant(bound, INT64) for bound in (low, high))
    return node.cast(randoms.integers(node.builder, shape, first, end, None), dtype)


@translates("dropout")
def dropout(
    node: Call,
    x: Value,
    seed_tensor: Value | None,
    p: float,
    *,
    is_test: bool,
    mode: str,
    seed: int = 0,
    fix_seed: bool = False,
) -> tuple[Value, ...]:
    if not 0 <= p <= 1:
        raise node.ctx.error(f"the probability must lie between 0 and 1, got {p}")
    upscales = node.choice(mode, "the mode", "upscale_in_train", "downgrade_in_infer") == "upscale_in_train"
    if is_test:
        return (x if upscales else node.emit("mul", x, 1 - p),)
    kept = node.emit("ge", randoms.uniform(node.builder, x.shape, FLOAT32, seed if fix_seed else None), p)
    scaled = node.emit("div", node.widen(x), 1 - p) if upscales and p < 1 else x
    return node.narrow(node.emit("where", kept, scaled, 0), x.dtype), node.cast(kept, np.dtype(np.uint8))


@translates("bernoulli")
def bernoulli(node: Call, chance: Value) -> Value:
    wide = node.widen(chance)
    return node.cast(
        node.emit("lt", randoms.uniform(node.builder, wide.shape, wide.dtype, None), wide), chance.dtype
    )


@translates("multinomial")
def multinomial(node: Call, weights: Value, count: Dim, *, replacement: bool = False) -> Value:
    """Each class waits for an exponential time at the rate of its weight. The first to arrive are drawn."""
    *batch, classes = node.require_rank(weights, "the weights", 1, 2)
    node.ctx.require(dims.ge(count, 1), "the number of samples must be positive")
    rates = node.widen(idioms.unsqueeze(node.builder, weights, [-2]) if replacement else weights)
    shape = [*batch, count, classes] if replacement else rates.shape
    waits = node.emit("div", randoms.exponential(node.builder, shape, rates.dtype, None), rates)
    if replacement:
        return node.emit("argmin", waits, axis=-1)
    return node.onnx("TopK", waits, node.vector([count]), largest=False)[1]
