"""A model's local functions. A call is translated as the function's body, with the call's attributes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from onnx import AttributeProto, FunctionProto, NodeProto, OperatorSetIdProto

from ..errors import ModelError
from .blocks import MAX_NESTING, MAX_NODES, Block, Step, read_function, require_text, require_within
from .loading import domain_of


@dataclass(frozen=True, slots=True, eq=False)
class Frame:
    """What the nodes of the main graph, or of one call of a function, have in common."""

    opsets: Mapping[str, int]
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    location: str = ""  # The call, for messages.

    def resolved(self, step: Step) -> Step:
        """The node with the call's attributes in place of references to them."""
        node = step.proto
        if not any(attribute.ref_attr_name for attribute in node.attribute):
            return step
        copy = NodeProto()
        copy.CopyFrom(node)
        del copy.attribute[:]
        for attribute in node.attribute:
            given = self.attributes.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
            if given is not None:
                require_text([attribute.name])
                copy.attribute.append(given)
                copy.attribute[-1].name = attribute.name
        return step._replace(proto=copy)


class Function(NamedTuple):
    proto: FunctionProto
    block: Block

    def frame(self, call: Step, caller: Frame) -> Frame:
        attributes = {x.name: x for x in (*self.proto.attribute_proto, *call.proto.attribute)}
        location = caller.location or f"in {call.source()}"
        return Frame({**caller.opsets, **_opsets(self.proto.opset_import)}, attributes, location)


class _Extent(NamedTuple):
    nodes: int
    depth: int


class Functions:
    def __init__(self, protos: Iterable[FunctionProto]) -> None:
        self._protos = {(domain_of(x.domain), x.name, x.overload): x for x in protos}
        self._read: dict[tuple[str, str, str], Function] = {}
        self._extents: dict[Block, _Extent | None] = {}  # None while it is being measured.

    def called_by(self, step: Step) -> Function | None:
        if not self._protos:
            return None
        key = step.domain, step.op, step.proto.overload
        if key in self._protos and key not in self._read:
            self._read[key] = Function(self._protos[key], read_function(self._protos[key]))
        return self._read.get(key)

    def expanded_size(self, block: Block) -> int:
        """The number of nodes, with every call expanded. A model past the limits is refused unexpanded."""
        return self._extent(block, 0).nodes

    def _extent(self, block: Block, level: int) -> _Extent:
        require_within(level, MAX_NESTING, "levels of subgraphs and functions")
        nodes, depth = len(block.steps), 0
        self._extents[block] = None
        for step in block.steps:
            if step.bodies or self._protos:
                function = self.called_by(step)
                for inner in (*step.bodies.values(), *([function.block] if function else [])):
                    extent = (
                        self._extents[inner] if inner in self._extents else self._extent(inner, level + 1)
                    )
                    if extent is None:
                        raise ModelError(f"{step.source()} calls a function that calls itself")
                    nodes, depth = nodes + extent.nodes, max(depth, extent.depth + 1)
        require_within(nodes, MAX_NODES, "nodes, with its functions expanded")
        require_within(level + depth, MAX_NESTING, "levels of subgraphs and functions")
        extent = self._extents[block] = _Extent(nodes, depth)
        return extent


def _opsets(entries: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(entry.domain): entry.version for entry in entries}
