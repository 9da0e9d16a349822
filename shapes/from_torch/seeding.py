"""Makes the random ops of a graph pure functions of one seed, which torch draws at the start of each call.

Since torch's own kernel draws it, `manual_seed`, saved generator states and CUDA graphs work as they do for
any random op. A backward pass needs only the seed to have the same numbers again.
"""

from typing import Any

import torch
from torch import fx
from torch._inductor import config as inductor_config
from torch.utils.checkpoint import CheckpointPolicy

from .. import dims, randoms
from ..dtypes import INT64
from ..errors import UnsupportedError
from ..from_numpy import Tensor
from ..from_numpy.scalars import plain_dims
from .call import Call, translates
from .metadata import check_ordinary, dtype_from_torch, example_of, hint

aten = torch.ops.aten

# These ops exist only in graphs, where they are always translated.
_LIBRARY = torch.library.Library("dimfuse", "FRAGMENT")


def _define(name: str, bounds: str = "") -> Any:
    schema = f"{name}(Tensor seed, int offset, {bounds}SymInt[] size, *, ScalarType dtype) -> Tensor"
    _LIBRARY.define(schema)
    torch.library.register_fake(
        f"dimfuse::{name}", lambda seed, *rest, dtype: seed.new_empty(rest[-1], dtype=dtype), lib=_LIBRARY
    )
    return getattr(torch.ops.dimfuse, name).default


_RANDINT = _define("randint", "SymInt low, SymInt high, ")
_SEEDED: dict[Any, tuple[Any, tuple[int, ...]]] = {
    aten.rand.default: (_define("rand"), ()),
    aten.randn.default: (_define("randn"), ()),
    aten.randint.default: (_RANDINT, (0,)),
    aten.randint.low: (_RANDINT, ()),
}
"""Our op, and the arguments that torch's leaves out."""


def fuses_random_ops() -> bool:
    """Inductor's switch for eager torch's very numbers serves for us too."""
    return not inductor_config.fallback_random


def seed_random_ops(module: fx.GraphModule) -> None:
    """Edit an inference graph, or a joint one. Each op's offset is its number."""
    graph, seeds = module.graph, dict[torch.device, fx.Node]()
    for offset, node in enumerate([node for node in graph.nodes if _can_seed(node)]):
        example = example_of(node)
        if example.device not in seeds:
            seeds[example.device] = _draw_seed(graph, example)
        node.target, defaults = _SEEDED[node.target]
        node.args = (seeds[example.device], offset, *defaults, *node.args)
        node.kwargs = {"dtype": example.dtype}
        node.meta["recompute"] = CheckpointPolicy.MUST_RECOMPUTE
    if seeds:
        module.recompile()


def _can_seed(node: fx.Node) -> bool:
    """An op of the backward pass is left, since each run of that must draw anew."""
    if node.op != "call_function" or node.target not in _SEEDED or not fuses_random_ops():
        return False
    example = example_of(node)
    try:
        check_ordinary(example)
        dtype_from_torch(example.dtype)
        for size in node.all_input_nodes:
            hint(example_of(size))
    except UnsupportedError:
        return False
    in_backward = "backward" in node.meta.get("partitioner_tag", "")
    return _is_plain(node) and not (in_backward or node.kwargs.get("pin_memory"))


def _is_plain(node: fx.Node) -> bool:
    """Other types and bounds are rare, and many are errors that torch should report."""
    op, defaults = _SEEDED[node.target]
    if op is not _RANDINT:
        return bool(example_of(node).is_floating_point())
    low, high = (hint(x) for x in fx.node.map_arg((*defaults, *node.args[:-1]), example_of))
    return example_of(node).dtype == torch.int64 and low < high


def _draw_seed(graph: fx.Graph, example: Any) -> fx.Node:
    """Before all other ops, where it divides no segment."""
    with graph.inserting_before(next(node for node in graph.nodes if node.op != "placeholder")):
        seed = graph.call_function(aten.randint.low, (-(2**63), 2**63 - 1, []), {"device": example.device})
    with example.fake_mode:
        seed.meta["val"] = torch.empty((), dtype=torch.int64, device=example.device)
    seed.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return seed


def _key(call: Call, seed: Tensor, offset: int) -> randoms.Key:
    return randoms.Key(seed.value, call.builder.constant(offset, INT64))


@translates("dimfuse::rand")
def rand(call: Call, seed: Tensor, offset: int, size: Any) -> Tensor:
    return Tensor(
        call.builder, randoms.uniform(call.builder, call.shape, call.dtype, _key(call, seed, offset))
    )


@translates("dimfuse::randn")
def randn(call: Call, seed: Tensor, offset: int, size: Any) -> Tensor:
    return Tensor(
        call.builder, randoms.normal(call.builder, call.shape, call.dtype, _key(call, seed, offset))
    )


@translates("dimfuse::randint")
def randint(call: Call, seed: Tensor, offset: int, low: Any, high: Any, size: Any) -> Tensor:
    call.builder.context.require(dims.lt(*plain_dims((low, high))), "randint needs low < high")
    low, high = (call.cast(bound, INT64).value for bound in (low, high))
    return Tensor(
        call.builder, randoms.integers(call.builder, call.shape, low, high, _key(call, seed, offset))
    )
