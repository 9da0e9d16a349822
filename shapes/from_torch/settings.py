"""Makes constants of the floats that are attributes of modules, such as a norm's epsilon.

With ``dynamic=True`` Dynamo passes every float in a fresh tensor, in every call. For each that an op needs as
a constant it also starts again, which it finds out only after AOTAutograd has traced the whole graph. We take
Dynamo's own last step of that second attempt at once, so a model is traced once.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import fx
from torch._dynamo import pgo, symbolic_convert
from torch._dynamo.source import CallMethodItemSource, ChainedSource, FloatTensorSource, NNModuleSource


@contextmanager
def fixed_settings(module: fx.GraphModule, example_inputs: Sequence[Any]) -> Iterator[Sequence[Any]]:
    """Guard on the settings' values, take them out of `module`'s inputs, and give the examples of the rest.

    A setting that was seen with another value stays an input, so one that varies costs one more compilation.
    """
    translator = getattr(symbolic_convert.tls, "current_tx", None)
    if translator is None or translator.output.graph is not module.graph:
        yield example_inputs  # Dynamo would go on passing the inputs of its own graph.
        return
    inputs = module.graph.find_nodes(op="placeholder")
    constants = symbolic_convert.TensorifyState.force_specializations
    settings = set(_steady_settings(translator)) - constants
    constants |= settings
    try:
        translator.output.remove_tensorify_specialized_graphargs()
        module.recompile()
        remaining = set(module.graph.find_nodes(op="placeholder"))
        yield [example for node, example in zip(inputs, example_inputs, strict=True) if node in remaining]
    finally:
        constants -= settings  # The names outlast this graph, and the next has the same.


def _steady_settings(translator: Any) -> Iterator[str]:
    """The names of their symbols."""
    for tracked in translator.output.tracked_fakes:
        if isinstance(tracked.fake, torch.SymFloat) and _is_of_module(tracked.source):
            value = pgo.FrameStateSizeEntry.make_scalar(tracked.fake.node.hint)
            seen = pgo.process_automatic_dynamic(translator, repr(tracked.source), value)
            if seen.scalar is not pgo.auto_dynamic:
                tracked.source = _without_tensor(tracked.source)
                yield str(tracked.fake.node._expr)


def _without_tensor(source: Any) -> Any:
    """The float itself. In every call, torch 2.11's guard would wrap it in a tensor and unwrap it."""
    is_wrapped = isinstance(source, CallMethodItemSource) and isinstance(source.base, FloatTensorSource)
    return source.base.base if is_wrapped else source


def _is_of_module(source: Any) -> bool:
    return isinstance(source, NNModuleSource) or (
        isinstance(source, ChainedSource) and _is_of_module(source.base)
    )
