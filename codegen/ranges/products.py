"""Matrix products of all scales, to be run for nothing: cuBLAS loads each kernel when it first picks it."""

from collections.abc import Iterable, Iterator

import numpy as np

from ...lowering.arena import GRANULE
from ...lowering.host import Multiply
from ...lowering.loops import Matmul
from ...lowering.schedules.launch import round_up
from ...shapes.dims import Dim
from ...shapes.signature import ALIGNMENT
from ..plan import WORKSPACE_BYTES, MatmulStep, Matrices, Plan, ScratchSlot
from .cases import Covered

_SIZES = 128
"""Of each product, spread by ratio. As many again are spread evenly."""
_MOST_WORK = 2**38
_MOST_ELEMENTS = 2**28
"""The kernels for larger products are those of the largest that remain."""
_OPERANDS, _OUT, _WORKSPACE = range(3)


def rehearsals(cases: Iterable[Covered]) -> list[Plan]:
    """Plans with no inputs and no outputs. Each has one product of the model, at many sizes."""
    series: dict[tuple[MatmulStep, ...], None] = {}
    for case in cases:
        products = (step.product for step in case.program.steps if isinstance(step, Multiply))
        for product in {_kind(product): product for product in products}.values():
            series[tuple(_steps(case, product))] = None
    return [_plan(steps) for steps in series if steps]


def sizes_of(product: Matmul) -> list[Dim]:
    """Its own four, and then the offset, the batch stride and the leading stride of each operand."""
    layouts = (
        x for side in (product.left, product.right) for x in (side.offset, side.batch_stride, side.leading)
    )
    return [product.batch, product.m, product.n, product.k, *layouts]


def _kind(product: Matmul) -> tuple[object, ...]:
    options = product.out.dtype, product.bias is None, product.addend is None, product.relu
    return *sizes_of(product), product.left.transposed, product.right.transposed, *options


def _steps(case: Covered, product: Matmul) -> Iterator[MatmulStep]:
    left, right = product.left, product.right
    calls = np.array([case.region.values(case.formulas(dim)) for dim in sizes_of(product)])
    work, first = np.unique(calls[:4].prod(axis=0, dtype=float), return_index=True)
    if not (count := (work <= _MOST_WORK).sum()):
        return
    ranks = np.union1d(np.geomspace(1, count, _SIZES).round(), np.linspace(1, count, _SIZES).round())
    for batch, m, n, k, *layouts in calls[:, first[ranks.astype(int) - 1]].T.tolist():
        step = MatmulStep(
            dtype=product.out.dtype,
            batch=batch,
            m=m,
            n=n,
            k=k,
            left=Matrices(_OPERANDS, layouts[0] % ALIGNMENT, layouts[1], layouts[2], left.transposed),
            right=Matrices(_OPERANDS, layouts[3] % ALIGNMENT, layouts[4], layouts[5], right.transposed),
            out=_OUT,
            bias=None if product.bias is None else _OPERANDS,
            addend=None if product.addend is None else _OUT,
            relu=product.relu,
        )
        if _elements(step) <= _MOST_ELEMENTS:
            yield step


def _elements(step: MatmulStep) -> int:
    """Enough for either operand, and for the result."""
    reaches = [
        side.offset + step.batch * side.batch_stride + (columns if side.transposed else rows) * side.leading
        for side, rows, columns in ((step.left, step.m, step.k), (step.right, step.k, step.n))
    ]
    return max(*reaches, step.batch * step.m * step.n)


def _plan(steps: tuple[MatmulStep, ...]) -> Plan:
    nbytes = round_up(max(map(_elements, steps)) * steps[0].dtype.itemsize, GRANULE)
    slots = ScratchSlot(nbytes, 0), ScratchSlot(nbytes, nbytes), ScratchSlot(WORKSPACE_BYTES, 2 * nbytes)
    return Plan(slots, steps, (), 2 * nbytes + WORKSPACE_BYTES, _WORKSPACE)
