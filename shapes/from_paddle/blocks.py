"""The regions of a program, read once. A value goes by its id, and an input or an output by its name too."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

from ..from_onnx.blocks import MAX_NESTING
from ..graph import Source
from .decoding import Declared, attribute, declared, field

PARAMETER = "parameter"

_DIALECTS = {"0": "builtin.", "1": "", "2": "cf.", "3": "custom_op."}
_INPUTS = ("1.data", "1.feed")
_NAMED = (*_INPUTS, "1.fetch")
_OVERWRITTEN = {"assign_out_": 1, "batch_norm_": None, "sync_batch_norm_": None, "array_pop": 0}
"""The operand that an op writes its first result to. For other ops that end in `_`, it is the first."""


class Step(NamedTuple):
    """One op."""

    op: str
    inputs: tuple[str, ...]  # "" is an optional one that is left out.
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]
    types: tuple[Declared | None, ...]  # Of the outputs.
    bodies: tuple["Block", ...] = ()
    overwrites: tuple[str, ...] = ()  # The earlier values that it, or an op in its bodies, changes in place.

    @property
    def reads(self) -> tuple[str, ...]:
        """Its inputs, and what its bodies take from around them."""
        return (*self.inputs, *(name for body in self.bodies for name in body.captured))

    @property
    def rank(self) -> int | None:
        """That of its first result, as it is saved."""
        return len(self.types[0].shape) if self.types and self.types[0] else None

    def source(self) -> Source:
        """An op goes by its first result, and by the layer that made it."""
        layer = self.attributes.get("struct_name")
        location = layer.strip("/") if isinstance(layer, str) else ""
        return Source(self.op, next(iter(self.outputs), ""), location)


@dataclass(frozen=True, slots=True, eq=False)
class Block:
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    steps: tuple[Step, ...]
    captured: tuple[str, ...]  # The values that it reads from the regions around it.


def read_program(program: Any) -> Block:
    """The main region. What is malformed raises `ValueError`."""
    regions = field(program, "regions", list)
    if not regions:
        raise ValueError("the program has no region")
    main = _Reader(_only_block(regions[0])).block(regions[0], {}, 0)
    inputs = [step.inputs[0] for step in main.steps if step.op == "data"]
    fetches = sorted((step for step in main.steps if step.op == "fetch"), key=lambda x: x.attributes["col"])
    outputs = [step.outputs[-1] for step in fetches]
    for kind, names in ("inputs", inputs), ("outputs", outputs):
        if len(set(names)) < len(names):
            raise ValueError(f"two {kind} have the name {max(names, key=names.count)!r}")
    return Block(tuple(inputs), tuple(outputs), main.steps, ())


def _only_block(region: Any) -> Any:
    blocks = field(region, "blocks", list)
    if len(blocks) > 1:
        raise ValueError(f"a region must have one block, got {len(blocks)}")
    return blocks[0] if blocks else {"args": [], "ops": []}


class _Reader:
    def __init__(self, main: Any) -> None:
        self._input_names = {
            _name_of(op) for op in field(main, "ops", list) if field(op, "#", str) in _INPUTS
        }
        self._names = {_name_of(op) for op in main["ops"] if op["#"] in _NAMED}
        self._ids: set[int] = set()
        self._arguments = count(1)

    def block(self, region: Any, outer: Mapping[int, str], depth: int) -> Block:
        """`outer` has the name under which each visible id is read."""
        if depth > MAX_NESTING:
            raise ValueError(f"its regions are nested more than {MAX_NESTING} deep")
        block, visible = _only_block(region), dict(outer)
        # Ids of arguments are unique only among the regions around them.
        arguments = {
            field(x, "#", int): f"argument {next(self._arguments)}" for x in field(block, "args", list)
        }
        visible.update(arguments)
        steps = []
        for position, op in enumerate(field(block, "ops", list)):
            try:
                steps.append(self._step(op, visible, depth))
            except ValueError as error:
                name = f" ({op['#']!r:.40})" if isinstance(op, dict) and "#" in op else ""
                raise ValueError(f"op {position}{name}: {error}") from None
        outputs = steps.pop().inputs if steps and steps[-1].op == "cf.yield" else ()
        if "" in outputs:
            raise ValueError("a region yields a value that is left out")
        own = {"", *arguments.values(), *(name for step in steps for name in step.outputs)}
        read = (*(name for step in steps for name in step.reads), *outputs)
        captured = dict.fromkeys(name for name in read if name not in own)
        return Block(tuple(arguments.values()), outputs, tuple(steps), tuple(captured))

    def _step(self, op: Any, visible: dict[int, str], depth: int) -> Step:
        tag = field(op, "#", str)
        results = [field(op, "O", dict)] if tag == "p" else field(op, "O", list)
        attributes = _parameter_attributes(op) if tag == "p" else _attributes(op)
        inputs = () if tag == "p" else tuple(_operand(x, visible) for x in field(op, "I", list))
        regions = field(op, "regions", list) if "regions" in op else []
        bodies = tuple(self.block(region, visible, depth + 1) for region in regions)
        ids = [field(result, "%", int) for result in results]
        outputs = tuple(map(self._defined, ids))
        visible.update(zip(ids, outputs, strict=True))
        types = tuple(declared(result.get("TT")) for result in results)
        name = _op_name(tag)
        if name == PARAMETER and tag != "p":
            raise ValueError("a parameter must be written as the op 'p'")
        step = Step(name, inputs, outputs, attributes, types, bodies)
        if name in ("data", "feed", "fetch"):
            return self._boundary(step, depth)
        if bodies:
            changed = (
                x for body in bodies for inner in body.steps for x in inner.overwrites if x in body.captured
            )
            return step._replace(overwrites=tuple(dict.fromkeys(changed)))
        place = _OVERWRITTEN.get(name, 0 if name.endswith("_") else None)
        if place is None or not ids or place >= len(inputs) or not inputs[place]:
            return step
        visible[ids[0]] = inputs[place]  # They are one tensor from here on.
        return step._replace(overwrites=(inputs[place],))

    def _boundary(self, step: Step, depth: int) -> Step:
        """An input is handed from its name to its id, and an output the other way."""
        if len(step.outputs) != 1 or len(list(filter(None, step.inputs))) != (step.op == "fetch"):
            raise ValueError("it has a wrong number of operands or results")
        name = field(step.attributes, "name", str)
        if depth or not name:
            raise ValueError("an input or an output must have a name, and lie in the main region")
        if step.op != "fetch":
            return step._replace(op="data", inputs=(name,))
        field(step.attributes, "col", int)
        return step if name in self._input_names else step._replace(outputs=(*step.outputs, name))

    def _defined(self, number: int) -> str:
        if number < 1 or number in self._ids:
            raise ValueError(f"the value {number} cannot be defined here: ids are positive, and differ")
        self._ids.add(number)
        name = str(number)
        while name in self._names:
            name = f"%{name}"
        return name


def _op_name(tag: str) -> str:
    """The ops of the main dialect go without a prefix, and all others with one."""
    number, dot, name = tag.partition(".")
    if not dot:
        return PARAMETER if tag == "p" else f"unknown.{tag}"
    return _DIALECTS.get(number, f"{number}.") + name


def _operand(entry: Any, visible: Mapping[int, str]) -> str:
    number = field(entry, "%", int)
    if number and number not in visible:
        raise ValueError(f"it reads the value {number}, which nothing before it defines")
    return visible[number] if number else ""


def _attributes(op: Any) -> dict[str, Any]:
    return {field(x, "N", str): attribute(field(x, "AT", dict)) for x in field(op, "A", list)}


def _name_of(op: Any) -> str:
    return str(_attributes(op).get("name"))


def _parameter_attributes(op: Any) -> dict[str, Any]:
    match field(op, "A", list), op.get("OA", [1]):
        case [_, _, _, str(name)], [persistable, *_]:
            return {"name": name, "persistable": bool(persistable)}
    raise ValueError("a parameter must have three flags and a name")
