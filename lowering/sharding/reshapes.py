"""The shards of a reshape. An axis stays sharded if it is the outermost of those that are merged or split."""

import math

from ...shapes import dims
from ...shapes.dims import Facts
from ...shapes.graph import Node
from ...shapes.placements import REPLICATE, Shard
from .spreads import Sizes, Spread, quotient


def through_reshape(node: Node, spread: Spread, sizes: Sizes, facts: Facts) -> tuple[Spread, Spread]:
    """The spread that the operand must have, and that of the result."""
    (x,), y = node.inputs, node.output
    before, after = sizes.shape(x), sizes.shape(y)
    if before == after:
        return spread, spread
    wanted, result = spread, Spread(spread.mesh, spread.placements, (dims.ONE,) * y.rank)
    free = list(range(y.rank)) if math.prod(before) else []
    for axis in sorted(filter(spread.splitters, range(x.rank)), key=lambda axis: before[axis] == 1):
        rest, grain = dims.mul(*x.shape[axis + 1 :]), spread.grains[axis]
        # Of the axes that start at the same element, all but the last have size 1.
        matches = [k for k in free if math.prod(after[:k]) == math.prod(before[:axis])]
        alike = [k for k in matches if after[k] == 1 and y.shape[k] == x.shape[axis]]
        new = None
        for k in (alike or matches)[:1] if before[axis] == 1 else [k for k in matches if after[k] > 1]:
            inner, run = dims.mul(*y.shape[k + 1 :]), dims.mul(grain, rest)
            if sizes[run] % sizes[inner] == 0:
                new = k
                result = result.with_grain(
                    k, dims.ONE if sizes[run] == sizes[inner] else quotient(run, inner, facts)
                )
            elif sizes[inner] % sizes[rest] == 0:  # As in splitting off heads: each must lie on one rank.
                new, wanted = k, wanted.with_grain(axis, quotient(inner, rest, facts))
        placements = list(result.placements)
        for mesh_dim in spread.splitters(axis):
            placements[mesh_dim] = REPLICATE if new is None else Shard(new)
            wanted = wanted.placing(mesh_dim, REPLICATE) if new is None else wanted
        result, free = result._replace(placements=tuple(placements)), [k for k in free if k != new]
    return wanted, result
