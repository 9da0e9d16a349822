"""A run of ATen nodes, translated into one graph of core ops."""

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import sympy
import torch
from torch import fx

from .. import contents, dims
from ..builder import GraphBuilder
from ..dtypes import BOOL, FLOAT64, FLOATS, INT64
from ..errors import UnsupportedError
from ..from_numpy import Tensor
from ..from_numpy.scalars import Scalar, size_of
from ..graph import Graph
from ..tensor import TensorType
from .call import TRANSLATIONS, Call
from .complex import ON_COMPLEX
from .custom import translation_of
from .metadata import (
    check_ordinary,
    dtype_from_torch,
    example_of,
    hint,
    is_cpu_scalar,
    memory_order,
    source_of,
    tensors_of,
)
from .sizes import Sizes

_SHOWN_BY_THE_RESULT = {"dtype", "layout", "device", "memory_format", "non_blocking", "pin_memory"}


class Input(NamedTuple):
    node: fx.Node
    unwrapped: bool = False  # A 0-d tensor on the CPU, to be passed as a Python number.


class Segment:
    """Nodes are added in order. An operand that `inlined` accepts is added too; any other is an input."""

    def __init__(
        self,
        device: torch.device,
        sources: Mapping[sympy.Expr, fx.Node],
        inlined: Callable[[fx.Node], bool],
    ) -> None:
        self.device = device
        self._inlined = inlined
        self._builder = GraphBuilder()
        self._sizes = Sizes(self._builder.context, sources)
        self._values: dict[fx.Node, Any] = {}
        self._inputs: list[Input] = []
        self._in_shapes: set[dims.Dim] = set()

    @property
    def inputs(self) -> list[Input]:
        """The tensors and floats that the segment reads, and then the sizes that their shapes do not give."""
        return self._inputs + [Input(self._sizes.used[symbol]) for symbol in self._loose_symbols()]

    @property
    def reads_tensors(self) -> bool:
        return any(tensors_of(node) and not unwrapped for node, unwrapped in self._inputs)

    def add(self, node: fx.Node) -> None:
        """Translate `node`, or raise a `DimfuseError`."""
        args, kwargs = fx.node.map_arg((node.args, node.kwargs), self._operand)
        if node.target is operator.getitem:
            self._values[node] = args[0][args[1]]
            return
        with self._builder.at(source_of(node)):
            several = isinstance(example_of(node), tuple | list)
            later_read = several and any(user.args[1:] != (0,) for user in node.users)
            call = Call(self._builder, tuple(map(self._type, tensors_of(node))), later_read)
            self._assume_no_broadcast(node)
            produced = _translate(node, call, args, kwargs)
            pairs = zip(produced if several else [produced], call.results, strict=True)
            results = [
                None if x is None else self._conformed(call.delivered(x, to.dtype), to) for x, to in pairs
            ]
        self._values[node] = results if several else results[0]

    def finish(self, outputs: Sequence[fx.Node]) -> Graph:
        """The graph. One that reads no tensor takes an empty one last, to say where its results belong."""
        for symbol in self._loose_symbols():
            self._builder.input(symbol.name, TensorType(INT64, (), contents.pack([symbol], ())))
        if not self.reads_tensors:
            self._builder.input("place", TensorType(BOOL, (dims.ZERO,)))
        orders = [memory_order(example_of(node)) for node in outputs]
        orders = [None if order == tuple(sorted(order or ())) else order for order in orders]
        return self._builder.finish([self._values[node].value for node in outputs], orders)

    def _loose_symbols(self) -> list[sympy.Symbol]:
        return [symbol for symbol in self._sizes.used if symbol not in self._in_shapes]

    def _operand(self, node: fx.Node) -> Any:
        example = example_of(node)
        if isinstance(example, torch.SymInt):
            return size_of(self._builder, self._sizes.dim(example))
        if isinstance(example, int | float):
            return example
        if node not in self._values:
            if self._inlined(node):
                self.add(node)
            else:
                self._values[node] = self._input(node, example)
        return self._values[node]

    def _input(self, node: fx.Node, example: Any) -> Tensor | Scalar:
        builder = self._builder
        if isinstance(example, torch.SymFloat):
            self._inputs.append(Input(node))
            value = builder.input(node.name, TensorType(FLOAT64, ()))
            return Scalar(builder, FLOAT64, record=lambda: value, compute=_refuse_float)
        if not isinstance(example, torch.Tensor):
            raise UnsupportedError(f"{node.name} is neither a tensor nor a number")
        tensor = self._type(example)
        # Dynamo wraps each Python float that varies in such a tensor.
        is_number = is_cpu_scalar(example) and not example.is_complex()
        unwrapped = is_number and (tensor.dtype == FLOAT64 or example.device != self.device)
        self._inputs.append(Input(node, unwrapped))
        if unwrapped:
            carrier = FLOAT64 if tensor.dtype in FLOATS else BOOL if tensor.dtype == BOOL else INT64
            return Tensor(builder, builder.input(node.name, TensorType(carrier, ()))).astype(tensor.dtype)
        if example.device != self.device:
            raise UnsupportedError(f"{node.name} is on {example.device}, not on {self.device}")
        self._in_shapes.update(tensor.shape)
        return Tensor(builder, builder.input(node.name, tensor))

    def _type(self, example: Any) -> TensorType:
        check_ordinary(example)
        return TensorType(dtype_from_torch(example.dtype), self._sizes.shape(example))

    def _assume_no_broadcast(self, node: fx.Node) -> None:
        """Formulas that meet in a pointwise op are equal, unless one is 1 now: torch guards on that."""
        if torch.Tag.pointwise in node.target.tags:
            result = tensors_of(node)[0]
            for operand in (tensor for source in node.all_input_nodes for tensor in tensors_of(source)):
                for size, full in zip(operand.shape[::-1], result.shape[::-1], strict=False):
                    if hint(size) != 1:
                        self._assume_equal(self._sizes.dim(size), self._sizes.dim(full))

    def _conformed(self, result: Tensor, wanted: TensorType) -> Tensor:
        """Hold our shape to torch's, which both checks the translation and teaches us torch's guards."""
        if result.ndim != wanted.rank:
            raise self._builder.context.unsupported(f"torch gives {wanted}, but we have {result.value.type}")
        for ours, theirs in zip(result.value.shape, wanted.shape, strict=True):
            self._assume_equal(ours, theirs)
        return result

    def _assume_equal(self, a: dims.Dim, b: dims.Dim) -> None:
        if a != b:
            self._builder.context.assume(dims.eq(a, b), "torch found these sizes equal")


def _translate(node: fx.Node, call: Call, args: Any, kwargs: Any) -> Any:
    function = _translation(node)
    assert function
    shown = _SHOWN_BY_THE_RESULT if function is TRANSLATIONS.get(node.target.name()) else ()
    options = {name: value for name, value in kwargs.items() if name not in shown}
    try:
        inspect.signature(function).bind(call, *args, **options)
    except TypeError as error:
        raise UnsupportedError(f"{node.target}: {error}") from None
    return function(call, *args, **options)


def _translation(node: fx.Node) -> Callable[..., Any] | None:
    return translation_of(node.target, tensors_of(node)[0].device) or TRANSLATIONS.get(node.target.name())


def has_translation(node: fx.Node) -> bool:
    is_aten = isinstance(node.target, torch._ops.OpOverload) and bool(tensors_of(node))
    if not is_aten or not _translation(node) or node.kwargs.get("pin_memory"):
        return False
    has_complex = any(x.is_complex() for source in (node, *node.all_input_nodes) for x in tensors_of(source))
    return not has_complex or node.target.name().partition(".")[0] in ON_COMPLEX


def _refuse_float() -> float:
    raise UnsupportedError("an option of the op changes from call to call")
