"""Which formulas are stored, and in what order.

Storing a value costs nothing if fusion then keeps all its readers in the same kernel, so the choice matters
only where fusion fails.
"""

from collections import Counter

from ..shapes import dims
from ..shapes.graph import Graph, Node, Value
from ..shapes.signature import ALIGNMENT
from .flatten import split_axes
from .formula import Formula, Workspace
from .ir import Apply, Constant, Load, Lookup, walk
from .loops import Loop
from .measured import measured_values
from .routines import Routine
from .taps import is_windows

_DEEPEST_FORMULA = 48
_MOST_FORKS = 64
_MOST_TERMS_REPEATED = 1000
_OPS_WORTH_STORING = 24
_LOADS_WORTH_STORING = 3
_WIDEST_TABLE = 4

_SLOW = frozenset({"sin", "cos", "tan", "pow", "erf", "tanh", "exp", "log"})
_PRODUCTS = ("matmul", "byte_matmul")
_VIEWS = ("reshape", "transpose", "slice", "concat", "broadcast_to")


class Storing:
    def __init__(self, graph: Graph, space: Workspace) -> None:
        self._space = space
        self.users = Counter(value for node in graph.nodes for value in node.inputs) + Counter(graph.outputs)
        self._outputs = dict(zip(graph.outputs, graph.output_orders, strict=True))
        self._row_major = _read_by(graph, _PRODUCTS, through=("reshape",), also=graph.outputs)
        self._images = _read_by(graph, ("packed_conv", "depthwise_conv", "unfold"), through=_VIEWS)
        self._measured = measured_values(graph)
        self._stretched = _read_by(graph, ("broadcast_to",), through=_VIEWS)
        self._parts = {
            part
            for node in graph.nodes
            if _joins_channels(node) and node.output in self._images
            for part in node.inputs
        }
        """Of images that a convolution reads in place, if each part lies in memory."""

    def result(self, value: Value, formula: Formula) -> Formula:
        """What the readers of `value` get: its formula, or a load."""
        is_computed = not isinstance(formula.body, Load | Constant)
        if is_computed and value in self._outputs:
            return self._space.store(formula, self._outputs[value])
        if not (_is_unwieldy(formula) or (is_computed and self._pays(value, formula))):
            return formula
        if value in self._row_major:
            return self._space.store(formula)
        stored = self._space.keep(formula)
        if self._follows_routine(formula):  # Split, a loop that interleaves phases lines up with their maker.
            loop = self._space.work.pop()
            assert isinstance(loop, Loop)
            self._space.work.append(split_axes(self._space, loop))
        return stored

    def operands(self, node: Node, formulas: list[Formula]) -> list[Formula]:
        """What resampling reads many times is stored first: its tables of positions, and its image."""
        if node.op == "broadcast_to" and _is_table(formulas[0]) and not _is_table_shaped(node.output.shape):
            return [self._store_table(formulas[0])]
        if node.op != "gather" or len(formulas) != 2 or not _is_table(formulas[1]):
            return formulas
        image, positions = formulas
        if image.has_arithmetic and not any(isinstance(term, Lookup) for term in walk([image.body])):
            image = self._space.keep(image)
        return [image, self._store_table(positions)]

    def _store_table(self, table: Formula) -> Formula:
        """With its long axis innermost."""
        return self._space.store(
            table, sorted(range(len(table.shape)), key=lambda k: _is_long(table.shape[k]))
        )

    def _pays(self, value: Value, formula: Formula) -> bool:
        is_reused = self.users[value] > 1
        if value in self._measured and formula.has_arithmetic and self._follows_routine(formula):
            return True
        if value in self._images and formula.has_arithmetic:
            return is_reused or value in self._parts or self._follows_routine(formula)
        if is_reused and value in self._stretched and _is_dear(formula):
            return True
        return is_reused and (value in self._row_major or _is_costly(formula))

    def _follows_routine(self, formula: Formula) -> bool:
        """Whether a hand-written kernel could store it along with its own result."""
        buffers = formula.buffers
        return any(
            isinstance(task, Routine) and task.takes_readers and not buffers.isdisjoint(task.writes)
            for task in self._space.work
        )


def _read_by(
    graph: Graph, readers: tuple[str, ...], through: tuple[str, ...], also: tuple[Value, ...] = ()
) -> set[Value]:
    """The values that `readers` will need in memory, perhaps `through` some views."""
    found = set(also)
    for node in reversed(graph.nodes):
        if node.op in readers or (node.op in through and node.output in found):
            found.update(node.inputs)
    return found


def _joins_channels(node: Node) -> bool:
    """Whether it is a concat of whole vectors of channels."""
    if node.op != "concat" or node.attributes["axis"] != 1:
        return False
    return all(
        part.shape[1].is_Integer and part.shape[1] * part.dtype.itemsize % ALIGNMENT == 0
        for part in node.inputs
    )


def _is_unwieldy(formula: Formula) -> bool:
    is_large = formula.body.depth > _DEEPEST_FORMULA or formula.body.forks > _MOST_FORKS
    return is_large and not is_windows(formula)  # Those are many times the size of their image.


def _is_costly(formula: Formula) -> bool:
    """Whether computing it again for each reader is worse than writing it and reading it back."""
    terms = list(walk([formula.body]))
    full_loads = sum(isinstance(term, Load) and term.axes == formula.body.axes for term in terms)
    ops = sum(isinstance(term, Apply) for term in terms)
    is_stretched = len(formula.body.axes) < sum(size != dims.ONE for size in formula.shape)
    is_heavy = full_loads >= _LOADS_WORTH_STORING or ops >= _OPS_WORTH_STORING
    return (is_heavy and not is_stretched) or len(terms) > _MOST_TERMS_REPEATED


def _is_dear(formula: Formula) -> bool:
    """Whether it has a slow function that differs from lane to lane, as the sines of rotary angles do."""
    slow = (term for term in walk([formula.body]) if isinstance(term, Apply) and term.op in _SLOW)
    return any(not term.axes.isdisjoint(formula.axes[-1:]) for term in slow)


def _is_table(formula: Formula) -> bool:
    """Whether it rounds positions along one axis: the neighbours of an interpolation, or their weights."""
    return _is_table_shaped(formula.shape) and any(
        isinstance(term, Apply) and term.op in ("floor", "ceil") and term.axes
        for term in walk([formula.body])
    )


def _is_table_shaped(shape: tuple[dims.Dim, ...]) -> bool:
    return sum(map(_is_long, shape)) <= 1


def _is_long(size: dims.Dim) -> bool:
    return not size.is_Integer or int(size) > _WIDEST_TABLE
