"""Let cuBLAS add a bias and a residual, and apply a ReLU, where a kernel would be launched only for that."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ..shapes import dims
from ..shapes.dtypes import HALVES, DType, widened
from ..shapes.signature import ALIGNMENT
from .case import Case
from .formula import Workspace
from .half import fits
from .indexing import extent
from .ir import Apply, Buffer, Constant, Expr, Index, Load
from .loops import Loop, Matmul, Memory, Work
from .options import may_fuse


def with_epilogues(space: Workspace, work: list[Work], aligned: Collection[Buffer]) -> list[Work]:
    """`aligned` has the inputs that may serve as a bias."""
    readers = Counter(buffer for task in work for buffer in task.reads)
    readers.update(output.buffer for output in space.memory.outputs)
    products = {task.out: task for task in work if isinstance(task, Matmul) and readers[task.out] == 1}
    unfit = set(space.memory.inputs).difference(aligned)
    replaced: dict[Work, Work | None] = {}
    for loop in work:
        if isinstance(loop, Loop) and not loop.reduced and len(loop.stores) == 1:
            for buffer in sorted(loop.reads & products.keys(), key=lambda buffer: -buffer.number):
                both = _absorbing(space, products[buffer], loop)
                if (
                    both
                    and may_fuse(both.nodes)
                    and both.bias not in unfit
                    and _is_fused_by_cublas(space.case, both)
                ):
                    replaced |= {products[buffer]: None, loop: both}
                    break
    return [new for task in work if (new := replaced.get(task, task))]


def _is_fused_by_cublas(case: Case, product: Matmul) -> bool:
    """For half-precision rows that are not whole vectors, it would launch a kernel of its own."""
    width = ALIGNMENT // product.out.dtype.itemsize
    whole = (dims.eq(dims.mod(size, width), 0) for size in (product.n, product.k))
    return product.out.dtype not in HALVES or all(map(case.decide, whole))


def _absorbing(space: Workspace, product: Matmul, loop: Loop) -> Matmul | None:
    """`product`, writing what `loop` would."""
    (store,) = loop.stores
    dtype, sizes, equal = product.out.dtype, space.memory.sizes, space.indexing.equal
    if product.batch != dims.ONE or store.buffer.dtype != dtype:
        return None
    if not (equal(extent(loop.axes), sizes[product.out]) and equal(sizes[store.buffer], sizes[product.out])):
        return None
    total, relu = _without_relu(store.value, dtype)
    row = space.indexing.divide(store.offset, product.n)
    column = Index.combination([(store.offset, dims.ONE), (row, dims.neg(product.n))])
    terms = _summands(total, dtype)
    own = Load.of(product.out, store.offset)
    if [term for term in terms if isinstance(term, Load) and term.buffer is product.out] != [own]:
        return None
    both = replace(product, out=store.buffer, relu=relu, nodes=product.nodes | loop.nodes)
    for term in terms:
        if term is own:
            continue
        if not both.bias and (bias := _as_bias(space.memory, product, term, column)):
            both = replace(both, bias=bias)
        elif not both.addend and (addend := _buffer_at(term, store.offset)) and addend.dtype == dtype:
            both = replace(both, addend=addend)
        else:
            return None
    return both


def _buffer_at(term: Expr, offset: Index) -> Buffer | None:
    return (
        term.buffer if isinstance(term, Load) and term.offset is offset and not term.buffer.by_value else None
    )


def _as_bias(memory: Memory, product: Matmul, term: Expr, column: Index) -> Buffer | None:
    """cuBLAS wants a vector of the result's type. To round it loses no more than to round the product."""
    dtype, array = product.out.dtype, None
    if buffer := _buffer_at(term, column):
        if buffer.dtype == dtype:
            return buffer
        array = memory.constants.get(buffer)
    elif isinstance(term, Constant) and product.n.is_Integer:
        array = np.full(int(product.n), term.value, term.dtype)
    if array is None or not fits(array, dtype):
        return None
    rounded = memory.allocate(dtype, dims.as_dim(array.size))
    memory.constants[rounded] = array.astype(dtype)
    return rounded


def _without_relu(value: Expr, dtype: DType) -> tuple[Expr, bool]:
    value = _unconverted(value, dtype)
    if isinstance(value, Apply) and value.op == "maximum":
        for x, floor in value.operands, value.operands[::-1]:
            if isinstance(floor := _unconverted(floor, dtype), Constant) and floor.value == 0:
                return x, True
    return value, False


def _summands(value: Expr, dtype: DType) -> list[Expr]:
    value = _unconverted(value, dtype)
    if isinstance(value, Apply) and value.op == "add":
        return [term for operand in value.operands for term in _summands(operand, dtype)]
    return [value]


def _unconverted(value: Expr, dtype: DType) -> Expr:
    """Without the steps between `dtype` and the type in which cuBLAS adds."""
    while isinstance(value, Apply) and value.op in ("cast", "narrow"):
        if not {value.dtype, value.operands[0].dtype} <= {dtype, widened(dtype)}:
            break
        value = value.operands[0]
    return value
