"""The work of a custom op that has a kernel. What feeds it is fused, and stored for it."""

from dataclasses import replace
from itertools import count

from ...shapes import dims
from ...shapes.custom import Use
from ...shapes.custom.use import family_of
from ...shapes.dims import Dim
from ...shapes.dtypes import DType
from ...shapes.graph import Node
from ...shapes.registry import map_dims
from ...shapes.tensor import Shape
from ..formula import Formula, Workspace
from ..indexing import dense_strides, strided
from ..ir import Buffer, Constant, Load
from ..op_formulas import formula_of
from ..ordered.nests import storing
from ..routines import Routine, computing
from .scheduler import Layout, UsersKernel
from .source import CudaKernel


@formula_of("custom", "custom_kernel")
def _custom(space: Workspace, node: Node, operands: list[Formula]) -> Formula:
    routine = _of_sibling(space, node) or _routine(space, node, operands)
    assert isinstance(routine.method, UsersKernel)
    nest = routine.method.results[node.attributes["result"]].nest
    assert nest is not None
    shape = node.output.shape
    return Formula.of_buffer(routine.nests[nest].stores[0].buffer, shape, dense_strides(shape))


def _of_sibling(space: Workspace, node: Node) -> Routine | None:
    """One launch makes all of an op's results."""
    routines = (x for x in space.work if isinstance(x, Routine) and isinstance(x.method, UsersKernel))
    return next((x for x in routines if family_of(*x.nodes) == family_of(node)), None)


def _routine(space: Workspace, node: Node, operands: list[Formula]) -> Routine:
    use = Use.of(node.attributes)
    kernel = use.definition.kernel
    assert isinstance(kernel, CudaKernel)
    inputs = [None if dims.ZERO in x.shape else _dense(space, x) for x in operands]
    results = [_result(space, node, dtype, shape, kernel.zeroed) for dtype, shape in use.types]
    read = [_flat(space, x) for x in inputs if x]
    nests = *(computing(x.axes, x.body) for x in read), *(storing(_flat(space, x)) for x in results if x)

    sizes: dict[Dim, int] = {}
    places = count()

    def numbered(dim: Dim) -> Dim:
        return dims.as_dim(sizes.setdefault(dim, len(sizes)))

    def layout(dtype: DType, shape: Shape, buffer: Buffer | None) -> Layout:
        return Layout(dtype, tuple(map(numbered, shape)), None if buffer is None else next(places))

    method = UsersKernel(
        kernel,
        use._replace(given=tuple(map_dims(dict(use.given), numbered).items()), types=()),
        tuple(layout(x.dtype, x.shape, buffer) for x, buffer in zip(node.inputs, inputs, strict=True)),
        tuple(layout(dtype, shape, x) for (dtype, shape), x in zip(use.types, results, strict=True)),
    )
    updates = frozenset(filter(None, results) if kernel.zeroed else ())
    routine = Routine(
        method=method, nests=nests, sizes=tuple(sizes), nodes=frozenset({node}), updates=updates
    )
    space.work.append(routine)
    return routine


def _dense(space: Workspace, x: Formula) -> Buffer:
    """A buffer that holds `x` in row-major order from its start."""
    body = x.body
    if (
        not (isinstance(body, Load) and body.offset is strided(x.axes, dense_strides(x.shape)))
        or body.buffer.by_value
    ):
        body = space.store(x).body
    assert isinstance(body, Load)
    return body.buffer


def _result(space: Workspace, node: Node, dtype: DType, shape: Shape, zeroed: bool) -> Buffer | None:
    """None if it is empty. Specialisation has not asked that of a result which nothing reads."""
    if not all(space.case.decide(dims.ge(dim, 1)) for dim in shape):
        return None
    if zeroed:
        return _dense(space, replace(Formula.of_node(node, Constant.of(0, dtype)), shape=shape))
    return space.memory.allocate(dtype, dims.mul(*shape))


def _flat(space: Workspace, buffer: Buffer) -> Formula:
    """The nests only tell the rest of lowering what is read and written: all of each buffer."""
    return Formula.of_buffer(buffer, (space.memory.sizes[buffer],), (dims.ONE,))
