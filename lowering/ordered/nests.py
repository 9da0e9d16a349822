"""What these routines share in making and reading their nests."""

from collections.abc import Sequence

from ...shapes import dims
from ...shapes.dtypes import DType
from ...shapes.tensor import Shape
from ..formula import Formula, Workspace
from ..indexing import axes_of, coordinates, dense_strides
from ..ir import Expr, Given, Load, Store
from ..kernel import Nest
from ..schedules.launch import Occasion
from ..schedules.vectors import Vectorization, Vectorizer


def new_result(space: Workspace, dtype: DType, shape: Shape) -> Formula:
    """What reads a new row-major buffer."""
    return Formula.of_buffer(space.memory.allocate(dtype, dims.mul(*shape)), shape, dense_strides(shape))


def storing(place: Formula) -> Nest:
    """The nest that stores a given value where `place` loads."""
    load = place.body
    assert isinstance(load, Load)
    return Nest(place.axes, (Store(load.buffer, load.offset, Given(load.dtype, 0, load.axes)),))


def value_of(nest: Nest) -> Expr:
    (value,) = nest.terms
    assert isinstance(value, Expr)
    return value


def transposed(space: Workspace, x: Formula, order: Sequence[int]) -> Formula:
    """Axis `k` of the result is axis ``order[k]`` of `x`."""
    shape = tuple(x.shape[axis] for axis in order)
    here = dict(zip(order, coordinates(axes_of(shape)), strict=True))
    return Formula(shape, space.read(x, (here[axis] for axis in range(len(order)))), x.nodes)


def widest_regular(vectorizer: Vectorizer, occasion: Occasion) -> Vectorization:
    """The widest vectors that are all whole and aligned."""
    return next(narrow for narrow in vectorizer.narrowings() if narrow.is_regular(occasion)).choose(occasion)
