"""A program with flow, as data. Its steps read and write tensors by `Value`, and sizes by symbol."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from sympy import Symbol

from ...shapes.graph import Constraint, Graph, Node, Value


@dataclass(frozen=True, slots=True, eq=False)
class Segment:
    """A plain graph for the device. Its inputs are `reads`, and then an integer for each of `sizes`."""

    graph: Graph
    reads: tuple[Value, ...]
    sizes: tuple[Symbol, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Compute:
    """Nodes that the host evaluates in NumPy. Only the last one's result is kept."""

    nodes: tuple[Node, ...]
    reads: tuple[Value, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Hold:
    """An op that the host does without looking at any tensor: one on a list, or the drawing of a key."""

    node: Node


@dataclass(frozen=True, slots=True, eq=False)
class Exchange:
    """A collective of the ranks of a mesh."""

    node: Node
    copy: Segment  # For an operand that is not dense.


@dataclass(frozen=True, slots=True, eq=False)
class ReadBack:
    """One transfer for several read-backs: `packed` holds the elements of all their operands, in order."""

    packed: Value
    nodes: tuple[Node, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Join:
    """Concatenates a list of any length, in passes over a few parts at a time.

    The segments are listed by how many parts they take, the most first. A list that is to be stacked goes
    through `stacking` once.
    """

    node: Node
    stacking: Mapping[int, Segment]
    joining: Mapping[int, Segment]


@dataclass(frozen=True, slots=True, eq=False)
class Check:
    constraint: Constraint
    verb: str  # "requires" or "assumes".


@dataclass(frozen=True, slots=True, eq=False)
class Release:
    values: tuple[Value, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Branch:
    node: Node
    then: "Block"
    otherwise: "Block"


@dataclass(frozen=True, slots=True, eq=False)
class Loop:
    node: Node  # Its inputs are the initial states.
    body: "Block"


Step: TypeAlias = Segment | Compute | Hold | Exchange | ReadBack | Join | Check | Release | Branch | Loop


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    """A whole program, a side of a branch, or the body of a loop."""

    graph: Graph  # What it was cut from.
    inputs: tuple[Value, ...]
    captured: tuple[Value, ...]  # What it reads from the block around it.
    steps: tuple[Step, ...]
    outputs: tuple[Value, ...]


def every_step(block: Block) -> Iterator[Step]:
    """Those of its branches and loops too."""
    for step in block.steps:
        yield step
        if isinstance(step, Branch):
            yield from (*every_step(step.then), *every_step(step.otherwise))
        elif isinstance(step, Loop):
            yield from every_step(step.body)


def reads_of(step: Step) -> tuple[Value, ...]:
    match step:
        case Segment() | Compute():
            return step.reads
        case Hold() | Exchange() | Join():
            return step.node.inputs
        case ReadBack():
            return (step.packed,)
        case Branch():
            return *step.then.captured, *step.otherwise.captured
        case Loop():
            return *step.node.inputs, *step.body.captured
    return ()


def writes_of(step: Step) -> tuple[Value, ...]:
    match step:
        case Segment():
            return step.graph.outputs
        case Compute():
            return step.nodes[-1].outputs
        case Hold() | Exchange() | Join() | Branch() | Loop():
            return step.node.outputs
    return ()
