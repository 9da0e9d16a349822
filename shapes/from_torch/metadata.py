"""What torch has recorded about each node of a graph: its type, layout and place in the user's code."""

import operator
import re
from typing import Any

import torch
from torch import fx

from ..dtypes import COMPUTABLE, DType
from ..errors import UnsupportedError
from ..graph import Source

_DTYPES = {getattr(torch, dtype.name): dtype for dtype in COMPUTABLE}
TORCH_DTYPES = {ours: theirs for theirs, ours in _DTYPES.items()}


def example_of(node: fx.Node) -> Any:
    """A stand-in for the node's result: a tensor without data, a symbolic number, or a list of those."""
    if node.op == "get_attr" and "val" not in node.meta:
        return operator.attrgetter(node.target)(node.graph.owning_module)
    return node.meta.get("val")


def tensors_of(node: fx.Node) -> list[Any]:
    example = example_of(node)
    parts = example if isinstance(example, tuple | list) else [example]
    return [part for part in parts if isinstance(part, torch.Tensor)]


def dtype_from_torch(dtype: Any) -> DType:
    if dtype not in _DTYPES:
        raise UnsupportedError(f"dimfuse cannot compute in {dtype}")
    return _DTYPES[dtype]


def check_ordinary(tensor: Any) -> None:
    """Refuse a tensor whose elements are not simply where its strides say."""
    is_lazy = tensor.is_neg() or tensor.is_conj()
    if tensor.layout != torch.strided or is_lazy or tensor.device.type not in ("cpu", "cuda"):
        raise UnsupportedError(
            f"a tensor has layout {tensor.layout} on {tensor.device}, or is negated or conjugated lazily"
        )


def is_cpu_scalar(example: Any) -> bool:
    """torch lets such a tensor meet those of any device."""
    return isinstance(example, torch.Tensor) and example.ndim == 0 and example.device.type == "cpu"


def is_view(node: fx.Node) -> bool:
    return bool(getattr(node.target, "is_view", False)) or node.target is torch.ops.aten._unsafe_view.default


def hint(size: Any) -> int:
    """The value of a size in the call being compiled. Unlike `int`, this adds no guard to torch's."""
    number = size.node.hint if isinstance(size, torch.SymInt) else size
    if number is None:
        raise UnsupportedError(f"the size {size} depends on the values of a tensor")
    return int(number)


def memory_order(tensor: Any) -> tuple[int, ...] | None:
    """The axes from outermost to innermost, or None if the elements overlap or have gaps between them."""
    sizes, strides = [hint(size) for size in tensor.shape], [hint(stride) for stride in tensor.stride()]
    # An axis of one ties with the next outer one, and lies inside it.
    order = sorted(range(tensor.ndim), key=lambda axis: (-strides[axis], sizes[axis] == 1))
    dense = 1
    for axis in reversed(order):
        if sizes[axis] != 1 and strides[axis] != dense and 0 not in sizes:
            return None
        dense *= sizes[axis]
    return tuple(order)


def source_of(node: fx.Node) -> Source:
    frames = re.findall(r'File "(.+)", line (\d+)', node.meta.get("stack_trace") or "")
    return Source(str(node.target).removesuffix(".default"), location=":".join(frames[-1]) if frames else "")
