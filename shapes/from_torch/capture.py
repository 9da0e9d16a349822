"""From a graph that Dynamo captured to ATen graphs, through AOTAutograd.

AOTAutograd removes mutation and aliasing, derives the backward graph, and wraps what we compile in code that
restores torch's behaviour. Where that code would have nothing to do, calls go around it.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext

from .decompositions import decompositions
from .saving import split_passes
from .seeding import seed_random_ops
from .settings import fixed_settings
from .stitching import Stitched

_TENSORS = (torch.Tensor, torch.nn.Parameter)
_PLAIN_INPUTS = (*_TENSORS, torch.SymInt, int)


def compile_aten(
    module: fx.GraphModule, example_inputs: Sequence[Any], compile_graph: Callable[[fx.GraphModule], Stitched]
) -> Callable[..., Any]:
    """A function that does what `module` does, by what `compile_graph` makes of its ATen graphs."""
    with fixed_settings(module, example_inputs) as examples:
        return _through_aot_autograd(module, examples, compile_graph)


def _through_aot_autograd(
    module: fx.GraphModule, example_inputs: Sequence[Any], compile_graph: Callable[[fx.GraphModule], Stitched]
) -> Callable[..., Any]:
    unwrapped: list[Callable[..., Any]] = []
    mutates = False

    def compile_any(aten: fx.GraphModule, _: Sequence[Any], *, inference: bool = False) -> Callable[..., Any]:
        nonlocal mutates
        if inference:
            seed_random_ops(aten)
        stitched, context = compile_graph(aten), TracingContext.try_get()
        if effects := context and context.fw_metadata:
            effects.bw_donated_idxs = []  # We never write over a saved tensor, so `retain_graph` may be used.
            mutates = mutates or effects.num_mutated_inp_runtime_indices > 0
            # Ops left to torch rely on the wrapper to turn off autocast and autograd.
            all_ours = inference and not stitched.left_to_torch
            if all_ours and _same_inputs(module, example_inputs, aten) and _only_returns(effects):
                unwrapped.append(stitched.run)
        return _boxed(stitched.run)

    training = torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in example_inputs)
    wrapped: Callable[..., Any] = aot_autograd(
        fw_compiler=compile_any,
        inference_compiler=partial(compile_any, inference=True),
        decompositions=decompositions(training),
        partition_fn=split_passes,
        keep_inference_input_mutations=False,
    )(module, example_inputs)
    if mutates:
        return _guard_aliasing(wrapped, module, example_inputs)
    return unwrapped[0] if unwrapped else wrapped


def _boxed(function: Callable[..., Any]) -> Callable[[list[Any]], Any]:
    """AOTAutograd's calling convention: the inputs come as one list."""

    def run(inputs: list[Any]) -> Any:
        return function(*inputs)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _same_inputs(module: fx.GraphModule, example_inputs: Sequence[Any], aten: fx.GraphModule) -> bool:
    """Whether no input was added (a parameter), merged with its alias, or taken apart (a subclass)."""
    return (
        not module.state_dict()
        and all(type(example) in _PLAIN_INPUTS for example in example_inputs)
        and len(aten.graph.find_nodes(op="placeholder")) == len(example_inputs)
    )


def _only_returns(effects: Any) -> bool:
    """Whether the graph's results are the caller's as they are, and its only effect."""
    return not (
        effects.num_mutated_inp_runtime_indices
        or effects.num_outputs_aliased
        or effects.num_intermediate_bases
        or effects.tokens
        or effects.grad_enabled_mutation is not None
    )


def _guard_aliasing(
    compiled: Callable[..., Any], module: fx.GraphModule, example_inputs: Sequence[Any]
) -> Callable[..., Any]:
    """Run `module` itself when other inputs share memory than did at first, which torch does not check.

    A write to one input must show in those that overlap it, and the graph was made for the first overlaps.
    """
    places = [k for k, x in enumerate(example_inputs) if type(x) in _TENSORS and x.layout == torch.strided]

    def sharing(inputs: Sequence[Any]) -> list[int]:
        first: dict[int, int] = {}
        return [first.setdefault(inputs[k].untyped_storage().data_ptr(), k) for k in places]

    expected = sharing(example_inputs)

    def run(*inputs: Any) -> Any:
        return compiled(*inputs) if sharing(inputs) == expected else module(*inputs)

    return run
