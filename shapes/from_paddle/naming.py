"""Names for the dynamic dims of the inputs. The file has only -1 for each, and omits which are equal."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from .. import dims
from ..dims import Dim
from ..dtypes import INTEGERS
from ..frontend import Equality
from ..graph import Constraint
from ..tensor import TensorType
from .blocks import Block, Step
from .decoding import Declared

_LETTERS = {"N": "batch", "C": "channels", "D": "depth", "H": "height", "W": "width", "L": "length"}
_MAX_COLOURS = 4


def input_types(main: Block) -> dict[str, TensorType | None]:
    """Each dynamic dim has a symbol of its own. The first in a role is named for that role alone."""
    types: dict[str, TensorType | None] = {}
    taken: set[str] = set()

    def symbol(input_name: str, role: str) -> Dim:
        name = (
            role if role not in taken else re.sub(r"\W|^(?=\d)", "_", f"{input_name}_{role}", flags=re.ASCII)
        )
        while name in taken:
            name += "_"
        taken.add(name)
        return dims.symbol(name)

    for step in (step for step in main.steps if step.op == "data"):
        (name,), (declared,) = step.inputs, step.types
        if declared is None or declared.is_array:
            types[name] = None
            continue
        roles = zip(declared.shape, _roles(declared, _image_layout(main, step)), strict=True)
        shape = (dims.as_dim(size) if size >= 0 else symbol(name, role) for size, role in roles)
        types[name] = TensorType(declared.dtype, tuple(shape))
    return types


def _image_layout(main: Block, input_step: Step) -> str | None:
    """The layout, as "NCHW", of the first op on images that the input reaches with its axes in place."""
    reached, rank = set(input_step.outputs), input_step.rank
    for step in main.steps if rank in (4, 5) else ():
        if step.inputs and step.inputs[0] in reached and step.rank in (rank, None) and step.op != "transpose":
            layout = step.attributes.get("data_format")
            if isinstance(layout, str) and len(layout) == rank and set(layout) <= _LETTERS.keys():
                return layout
            reached.update(step.outputs)
    return None


def _roles(x: Declared, layout: str | None) -> Sequence[str]:
    if layout is not None:
        return [_LETTERS[letter] for letter in layout]
    match x.shape:
        case [_]:
            return ["size"]
        case [_, _]:
            return ["batch", "seq" if x.dtype in INTEGERS else "features"]
        case [_, channels, -1] if channels > 0:
            return ["batch", "channels", "length"]
        case [_, _, _]:
            return ["batch", "seq", "features"]
        case [_, -1, -1, colours] if 0 < colours <= _MAX_COLOURS:
            return ["batch", "height", "width", "channels"]
        case [_, _, _, -1]:
            return ["batch", "channels", "height", "width"]
        case [_, -1, heads, _] if heads > 0:
            return ["batch", "seq", "heads", "features"]
        case [_, _, _, _]:
            return ["batch", "heads", "seq", "features"]
    return [f"dim{axis}" if axis else "batch" for axis in range(len(x.shape))]


def equal_dims(
    inputs: Mapping[str, TensorType | None], constraints: Sequence[Constraint]
) -> Iterator[Equality]:
    """Each dim that the constraints make equal to an earlier one, with the first such dim."""
    places = {
        dim: (name, axis)
        for name, x in inputs.items()
        if x
        for axis, dim in enumerate(x.shape)
        if dim.is_Symbol
    }
    order = {dim: position for position, dim in enumerate(places)}
    facts, earlier = dims.Facts(), dict[Dim, tuple[Dim, Constraint]]()
    for constraint in (x for x in constraints if not x.on_data):
        facts.assume(constraint.condition)
        for first, second in combinations(
            sorted(dims.symbols_of(constraint.condition), key=order.__getitem__), 2
        ):
            if second not in earlier and facts.proves(dims.eq(first, second)):
                earlier[second] = first, constraint
    for dim in filter(earlier.__contains__, places):
        first, constraint = earlier[dim]
        while first in earlier:
            first = earlier[first][0]
        yield Equality(*places[dim], *places[first], constraint.source)
