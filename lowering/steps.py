"""Turn groups of loops into the steps of the host program."""

from collections.abc import Sequence

from ..shapes import dims
from ..shapes.dims import Dim
from ..shapes.dtypes import widened
from ..shapes.graph import Graph, Node, Value
from .flatten import flatten, is_columnar, transposed_groups
from .formula import Workspace
from .grouping import Group
from .host import Multiply, Origin, Run, RunMixed, Step
from .indexing import extent, linearize
from .ir import Axis, Buffer, Load, Reduction, Store, Term, rewrite
from .kernel import Family, Kernel, Nest, abstract
from .loops import Loop, Matmul
from .online import with_fewer_passes
from .precision import with_cheaper_functions
from .routines import Routine


class StepMaker:
    def __init__(self, space: Workspace, graph: Graph) -> None:
        self._space = space
        self._order = {node: position for position, node in enumerate(graph.nodes)}
        self._constants: set[Value] = set()
        for node in graph.nodes:
            if node.op == "constant" or (node.inputs and self._constants.issuperset(node.inputs)):
                self._constants.add(node.output)
        self._kernels: dict[Kernel, Kernel] = {}
        self._latest_product: Buffer | None = None  # The result of the last step, if cuBLAS wrote it.

    def step(self, group: Group, not_fused: tuple[str, ...]) -> Step:
        first = group.members[0]
        follows_product = self._latest_product in group.reads
        self._latest_product = first.out if isinstance(first, Matmul) else None
        if isinstance(first, Matmul):
            return Multiply(product=first, origin=self._origin(first.nodes, not_fused))
        if isinstance(first, Routine):
            return self._routine(first, not_fused)
        loops = [member for member in group.members if isinstance(member, Loop)]
        if group.summands:
            return self._mixed(group, loops[0], loops[1], not_fused)
        if first.reduced:
            return self._reduction(first, not_fused)
        flat = [flatten(self._space, loop, [loop.axes]) for loop in loops]
        if groups := transposed_groups(first):
            return self._run(Family.TRANSPOSE, [flatten(self._space, first, groups), *flat], loops, not_fused)
        return self._run(Family.POINTWISE, flat, loops, not_fused, backwards=follows_product)

    def _reduction(self, loop: Loop, not_fused: tuple[str, ...]) -> Run:
        nest = flatten(self._space, loop, [loop.rows, loop.columns])
        family = Family.COLUMNS if is_columnar(loop) else Family.ROWS
        return self._run(family, [nest, with_fewer_passes(nest)], [loop], not_fused)

    def _mixed(self, group: Group, rows: Loop, columns: Loop, not_fused: tuple[str, ...]) -> RunMixed:
        """Each team adds up the columns of its own rows, and an ordinary column sum adds up the teams."""
        assert group.summands
        space, length = self._space, extent(rows.columns)
        teams = space.case.fresh("teams")
        space.case.declare(teams, example=1)
        number = 1 + max(axis.number for axis in (*rows.axes, *columns.axes))
        team = Axis(max(number, 2), teams)
        team_sums, finishing = [], {}
        for state, summand in group.summands.items():
            buffer = space.memory.allocate(widened(summand.dtype), dims.mul(teams, length))
            team_sums.append(Store(buffer, linearize([team, *rows.columns]), summand))
            partial = Load.of(buffer, linearize([team, *columns.rows]))
            finishing[state] = Reduction("sum", frozenset({team}), (partial,))

        def finished(term: Term) -> Term:
            return finishing.get(term, term) if isinstance(term, Reduction) else term

        together = Loop(
            (*rows.axes, team), rows.reduced, (*rows.stores, *team_sums), rows.nodes | columns.nodes
        )
        nest = flatten(space, together, [rows.rows, rows.columns, [team]])
        finish = Loop(
            (team, *columns.rows), frozenset({team}), tuple(rewrite(columns.stores, finished)), frozenset()
        )
        last = flatten(space, finish, [finish.rows, finish.columns])
        too_small = "at these sizes, one pass for the rows and the columns together does not pay"
        return RunMixed(
            teams=teams,
            together=self._run(Family.MIXED, [nest], [rows, columns], not_fused),
            finish=self._run(Family.COLUMNS, [last, last], [columns], ("it adds up the sums of all blocks",)),
            apart=(self._reduction(rows, not_fused), self._reduction(columns, (too_small,))),
        )

    def _run(
        self,
        family: Family,
        nests: list[Nest],
        loops: Sequence[Loop],
        not_fused: tuple[str, ...],
        backwards: bool = False,
    ) -> Run:
        nodes = frozenset().union(*(loop.nodes for loop in loops))
        origin = self._origin(nodes, not_fused)
        nests = [with_cheaper_functions(nest, nodes) for nest in nests]
        call = abstract(family, nests, _ops(origin), backwards=backwards)
        return self._call(*call, {extent(loop.axes) for loop in loops}, nodes, origin)

    def _routine(self, routine: Routine, not_fused: tuple[str, ...]) -> Run:
        origin = self._origin(routine.nodes, not_fused)
        nests = [*routine.nests]
        if routine.takes_readers:
            nests[-1] = with_cheaper_functions(nests[-1], routine.nodes)
        call = abstract(Family.ROUTINE, nests, _ops(origin), routine.method, routine.sizes)
        return self._call(*call, set(), routine.nodes, origin)

    def _call(
        self,
        kernel: Kernel,
        buffers: tuple[Buffer, ...],
        sizes: tuple[Dim, ...],
        extents: set[Dim],
        nodes: frozenset[Node],
        origin: Origin,
    ) -> Run:
        tensor_sizes = extents | {x.type.size for node in nodes for x in (*node.inputs, *node.outputs)}
        return Run(
            kernel=self._kernels.setdefault(kernel, kernel),
            buffers=buffers,
            sizes=sizes,
            tensor_sizes=tuple(sorted(tensor_sizes, key=dims.to_text)),
            origin=origin,
        )

    def _origin(self, nodes: frozenset[Node], not_fused: tuple[str, ...]) -> Origin:
        # A view of a constant may be shared by all layers, and would bring the name of the first to each.
        telling = [node for node in nodes if node.output not in self._constants] or nodes
        in_order = sorted(telling, key=self._order.__getitem__)
        sources = dict.fromkeys(source for node in in_order for source in (node.source, *node.replaced))
        return Origin(sources=tuple(sources), not_fused=not_fused)


def _ops(origin: Origin) -> tuple[str, ...]:
    return tuple(dict.fromkeys(source.op for source in origin.sources))
