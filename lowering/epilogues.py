"""Let cuBLAS add a bias and a residual, and apply a ReLU, where a kernel would be launched only for that."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from ..shapes import dims
from ..shapes.dtypes import HALVES, DType, widened
from ..shapes.signature import ALIGNMENT
from .case import Case
from .formula import Workspace
from .half import fits
from .indexing import extent
from .ir import Apply, Buffer, Constant, Expr, Index, Load
from .loops import Loop, Matmul, Memory, Work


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
                if both and both.bias not in unfit and _is_fused_by_cublas(space.case, both):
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
    parts: dict[str, Buffer] = {}
    for term in _summands(total, dtype):
        if not isinstance(term, Load) or term.buffer.by_value:
            return None
        if term.buffer is not product.out and term.offset is column and "bias" not in parts:
            parts["bias"] = term.buffer
            continue
        role = "product" if term.buffer is product.out else "addend"
        if role in parts or term.offset is not store.offset or term.dtype != dtype:
            return None
        parts[role] = term.buffer
    bias, addend, nodes = parts.get("bias"), parts.get("addend"), product.nodes | loop.nodes
    if "product" not in parts or (bias and not (bias := _in_type(space.memory, bias, dtype))):
        return None
    return replace(product, out=store.buffer, bias=bias, addend=addend, relu=relu, nodes=nodes)


def _in_type(memory: Memory, bias: Buffer, dtype: DType) -> Buffer | None:
    """cuBLAS wants a bias of the result's type. Rounding it loses no more than rounding the product would."""
    if bias.dtype == dtype:
        return bias
    array = memory.constants.get(bias)
    if array is None or bias.dtype != widened(dtype) or not fits(array, dtype):
        return None
    rounded = memory.allocate(dtype, memory.sizes[bias])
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
