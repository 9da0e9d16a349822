"""From a graph to the host program of one case."""

from collections.abc import Mapping, Sequence

from sympy import Symbol

from ..shapes.dtypes import FLOAT64, FLOATS
from ..shapes.graph import Graph
from ..shapes.signature import Argument
from . import attention, images, int4, integers, ordered  # noqa: F401  (int4 registers formulas.)
from .agenda import Agenda
from .arena import lay_out
from .case import Case
from .decompose import decompose
from .epilogues import with_epilogues
from .flatten import tidy
from .formula import Formula, Workspace
from .fusion import Fusion
from .grouping import Group, group
from .host import HostProgram
from .in_place import update_in_place
from .layout import input_strides, layout_of
from .loops import Loop, Work
from .options import may_fuse, with_options
from .reduce_as import with_plain_sums
from .scalar_rules import apply
from .simplify import simplify
from .specialize import specialize
from .steps import StepMaker
from .to_loops import to_loops
from .weights import fold_weights


def prepare(graph: Graph) -> Graph:
    """The part of lowering that is the same for every call."""
    graph = ordered.find_top_k(images.rewrite(attention.recover(simplify(integers.rewrite(graph)))))
    return fold_weights(simplify(decompose(graph)))


def lower(prepared: Graph, arguments: Sequence[Argument], sizes: Mapping[Symbol, int]) -> HostProgram:
    """The program for this call, and for all others with its layouts that pass the same guards."""
    case = Case(sizes)
    graph = with_options(with_plain_sums(specialize(prepared, case), case))
    strides, free_strides = input_strides([value.shape for value in graph.inputs], arguments, case)
    space, inputs = Workspace(case), []
    for value, argument, steps in zip(graph.inputs, arguments, strides, strict=True):
        buffer = space.memory.allocate(argument.passed_as, value.type.size, argument.by_value)
        space.memory.inputs.append(buffer)
        body = Formula.of_buffer(buffer, value.shape, steps).body
        inputs.append(
            Formula(value.shape, body if body.dtype == value.dtype else apply("cast", value.dtype, body))
        )
    to_loops(graph, inputs, space)
    fusion = Fusion(space)
    passed = zip(space.memory.inputs, map(layout_of, arguments), strict=True)
    work = with_epilogues(space, fusion.run(), {buffer for buffer, x in passed if x.is_aligned_vector})
    fused = {
        images.swept(space, tidy(space, task)) if isinstance(task, Loop) else task: task for task in work
    }
    agenda = group(space, list(fused))
    maker = StepMaker(space, graph)
    program = tuple(maker.step(task, _why_apart(fusion, fused, agenda, task)) for task in agenda.tasks)
    program = update_in_place(program, space.memory)
    return HostProgram(
        sizes=tuple(sizes),
        strides=free_strides,
        definitions=case.definitions,
        guards=tuple(case.guards),
        memory=space.memory,
        steps=program,
        arena=lay_out(program, space.memory, case),
        warnings=_promotions(graph),
    )


def _why_apart(
    fusion: Fusion, fused: Mapping[Work, Work], agenda: Agenda[Group], task: Group
) -> tuple[str, ...]:
    """Why `task` is not part of the latest one that it reads from, or else of the one before it.

    `fused` has each loop as `fusion` saw it, before it was tidied: its reasons hold for that form only.
    """
    earlier = agenda.tasks[: agenda.tasks.index(task)][::-1]
    if not earlier:
        return ()
    other = next((other for other in earlier if not task.reads.isdisjoint(other.writes)), earlier[0])
    first = next((m for m in other.members if not task.reads.isdisjoint(m.writes)), other.members[0])
    second = next((m for m in task.members if not m.reads.isdisjoint(first.writes)), task.members[0])
    first, second = fused[first], fused[second]
    are_loops = isinstance(first, Loop) and isinstance(second, Loop)
    if are_loops and may_fuse(first.nodes | second.nodes) and agenda.is_separated(other, task):
        return ("another kernel must run between them",)
    merged = fusion.join(first, second)
    return (merged if isinstance(merged, str) else "they are too far apart in the program",)


def _promotions(graph: Graph) -> tuple[str, ...]:
    """A float64 scalar silently doubles the bytes of all that follows, and makes its arithmetic slow."""
    sources = dict.fromkeys(
        node.source
        for node in graph.nodes
        if node.op == "cast"
        and node.output.dtype == FLOAT64
        and node.inputs[0].dtype in FLOATS
        and node.output.rank
    )
    return tuple(f"{source} promotes a tensor to float64" for source in sources)
