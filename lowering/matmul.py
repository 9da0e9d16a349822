"""Matrix products: cuBLAS reads operands in place where strides allow it, and from a copy where not."""

from ..shapes import dims
from ..shapes.dims import Dim
from ..shapes.dtypes import FLOATS
from ..shapes.graph import Node
from .formula import Formula, Workspace
from .indexing import axes_of, coordinates, dense_strides
from .ir import ORIGIN, Apply, Constant, Load, loads_in
from .loops import Matmul, Matrices


def lower_matmul(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    left, right = operands
    shape, dtype = node.output.shape, node.output.dtype
    (m, k), n = left.shape[-2:], shape[-1]
    if k == dims.ZERO:
        return Formula.of_node(node, Constant.of(0, dtype))
    if dtype not in FLOATS or k == dims.ONE:
        return _as_reduction(space, node, left, right)
    batch = dims.mul(*shape[:-2])
    one_tall_matrix = (dims.ONE, dims.mul(batch, m), k)
    # One tall product is faster than a batch of them, but not by the cost of a copy.
    if _is_shared(right) and (_view(space, left, one_tall_matrix) or not _view(space, left, (batch, m, k))):
        batch, m = one_tall_matrix[:2]
        first = _view(space, left, one_tall_matrix) or _view(space, space.store(left), one_tall_matrix)
    else:
        first = _matrices(space, left, batch)
    second = _matrices(space, right, batch)
    assert first is not None
    out = space.memory.allocate(dtype, dims.mul(*shape))
    nodes = frozenset({node})
    space.work.append(Matmul(batch=batch, m=m, n=n, k=k, left=first, right=second, out=out, nodes=nodes))
    return Formula.of_buffer(out, shape, dense_strides(shape))


def _is_shared(formula: Formula) -> bool:
    """Whether every matrix of the batch is the same."""
    return formula.body.axes <= set(formula.axes[-2:])


def _matrices(space: Workspace, formula: Formula, batch: Dim) -> Matrices:
    rank = len(formula.shape)
    if _is_shared(formula):
        matrix = formula.shape[-2:]
        body = space.read(formula, [ORIGIN] * (rank - 2) + coordinates(axes_of(matrix)))
        formula, rank, batch = Formula(matrix, body, formula.nodes), 2, dims.ONE
    shape = (batch, *formula.shape[-2:])
    if found := _view(space, formula, shape):
        return found
    # cuBLAS transposes for free, so the copy keeps the contiguous axis of its source.
    order = list(range(rank))
    if any(load.offset.coefficient(formula.axes[-2]) == dims.ONE for load in _full_loads(formula)):
        order[-2:] = rank - 1, rank - 2
    found = _view(space, space.store(formula, order), shape)
    assert found is not None
    return found


def _full_loads(formula: Formula) -> list[Load]:
    return [load for load in loads_in([formula.body]) if load.axes == formula.body.axes]


def _view(space: Workspace, formula: Formula, shape: tuple[Dim, Dim, Dim]) -> Matrices | None:
    """`formula`, reshaped to ``[batch, rows, columns]``, if it is already in memory as cuBLAS needs it."""
    if not isinstance(formula.body, Load) or formula.body.buffer.by_value:
        return None
    load = space.reshape(formula, shape).body
    if not isinstance(load, Load) or not load.offset.is_affine:
        return None
    batch, rows, columns = axes_of(shape)
    batch_stride = load.offset.coefficient(batch)
    for outer, inner in ((rows, columns), (columns, rows)):
        leading = inner.size if outer.size == dims.ONE else load.offset.coefficient(outer)
        if (
            (inner.size == dims.ONE or load.offset.coefficient(inner) == dims.ONE)
            and space.case.decide(dims.ge(leading, inner.size))
            and space.case.decide(dims.ge(batch_stride, 0))
        ):
            return Matrices(load.buffer, load.offset.constant, batch_stride, leading, inner is rows)
    return None


def _as_reduction(space: Workspace, node: Node, left: Formula, right: Formula) -> Formula:
    """cuBLAS has no integer product that wraps around as NumPy's does, and an outer product can fuse."""
    shape = (*node.output.shape, left.shape[-1])
    *batch, i, j, k = coordinates(axes_of(shape))
    factors = space.read(left, [*batch, i, k]), space.read(right, [*batch, k, j])
    terms = Formula(shape, Apply(node.output.dtype, "mul", factors), left.nodes | right.nodes | {node})
    return space.reshape(space.reduce("sum", terms, [len(shape) - 1]), node.output.shape)
