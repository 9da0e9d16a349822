"""From a graph that Dynamo captured to ATen graphs, through AOTAutograd.

AOTAutograd removes mutation and aliasing, derives the backward graph, and wraps what we compile in code that
restores torch's behaviour. Where that code would have nothing to do, calls go around it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext

from .decompositions import decompositions
from .stitching import Stitched

_PLAIN_INPUTS = (torch.Tensor, torch.nn.Parameter, torch.SymInt, int)


def compile_aten(
    module: fx.GraphModule, example_inputs: Sequence[Any], compile_graph: Callable[[fx.GraphModule], Stitched]
) -> Callable[..., Any]:
    """A function that does what `module` does, by what `compile_graph` makes of its ATen graphs."""
    unwrapped: list[Callable[..., Any]] = []

    def for_training(aten: fx.GraphModule, _: Sequence[Any]) -> Callable[[list[Any]], Any]:
        return _boxed(compile_graph(aten).run)

    def for_inference(aten: fx.GraphModule, _: Sequence[Any]) -> Callable[[list[Any]], Any]:
        stitched = compile_graph(aten)
        # Ops left to torch rely on the wrapper to turn off autocast and autograd.
        if not stitched.left_to_torch and _same_inputs(module, example_inputs, aten) and _same_outputs():
            unwrapped.append(stitched.run)
        return _boxed(stitched.run)

    wrapped: Callable[..., Any] = aot_autograd(
        fw_compiler=for_training,
        inference_compiler=for_inference,
        decompositions=decompositions(),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=False,
    )(module, example_inputs)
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


def _same_outputs() -> bool:
    """Whether the results of the graph being compiled are the caller's as they are, and its only effect."""
    context = TracingContext.try_get()
    effects = None if context is None else context.fw_metadata
    return effects is not None and not (
        effects.num_mutated_inp_runtime_indices
        or effects.num_outputs_aliased
        or effects.num_intermediate_bases
        or effects.tokens
        or effects.grad_enabled_mutation is not None
    )
