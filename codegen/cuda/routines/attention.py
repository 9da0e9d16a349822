"""The kernels of attention: formulas for its operands, and a call of the template."""

import math

from ....lowering.attention.schedule import AttentionSchedule, Stage, Tiles, access_of
from ....lowering.ir import Constant, Term
from ....lowering.kernel import Nest
from ....shapes.dtypes import widened
from ..bodies import Body, define_function, emit_body
from ..scope import Scope
from ..spelling import buffer_name, literal, stored_type


@emit_body.register
def _attention(schedule: AttentionSchedule, scope: Scope) -> Body:
    query, key, value, score, result = schedule.kernel.nests
    tiles, line = schedule.tiles, scope.out.line
    dtype = access_of(result).buffer.dtype
    element, zeros = stored_type(dtype), f"Zeros::{schedule.method.zeros.name}"
    slope = literal(Constant.of(schedule.method.factor * math.log2(math.e), widened(dtype)))
    sizes = (scope.size(axis.size) for axis in (*score.axes, query.axes[2], value.axes[2]))
    line("using namespace attention;")
    line(f"const Sizes<Index> sizes{{{', '.join(sizes)}, splits, span}};")
    line(f"const Place<Index> at = place<{tiles.rows}, {tiles.width}>(sizes);")
    _define_rows(scope, "result", result)
    if schedule.stage is Stage.MERGE:
        line(f"merge<{element}, {zeros}>(sizes, at, {slope}, scratch, result);")
    else:
        for name, nest in (("query", query), ("key", key), ("value", value)):
            _define_rows(scope, name, nest)
        define_function(scope, "score", score, given=1)
        line(f"const auto visible = [&](Index row) {{ return {_visible(scope, schedule)}; }};")
        split, scratch = ("true", "scratch") if schedule.stage is Stage.PART else ("false", "nullptr")
        line(f"attend<{_products(element, tiles)}, {zeros}, {split}>(")
        line(f"    sizes, at, {slope}, {scratch}, query, key, value, visible, score, result);")
    return Body(
        "attention",
        f"{schedule.threads}, {tiles.resident}",
        ("splits", "span"),
        has_scratch=schedule.stage is not Stage.WHOLE,
        headers=("attention.cuh", "attention_products.cuh"),
    )


def _define_rows(scope: Scope, name: str, nest: Nest) -> None:
    """A lambda that gives the address of an element of this block's problem."""
    access = access_of(nest)
    names: dict[Term, str] = dict(zip(nest.axes, ("at.problem", "row", "column"), strict=True))
    with scope.out.block(f"const auto {name} = [&](Index row, Index column)", ";"):
        offset = Scope(scope.out, names).index(access.offset)
        scope.out.line(f"return {buffer_name(access.buffer)} + offset(Index({offset}));")


def _visible(scope: Scope, schedule: AttentionSchedule) -> str:
    method = schedule.method
    if not (method.has_earliest or method.has_latest):
        return "Range<Index>{0, sizes.keys}"
    group, earliest, latest = map(scope.size, schedule.kernel.sizes)
    first = f"int64(row / {group}) + offset(Index({earliest}))" if method.has_earliest else "0"
    end = f"int64(row / {group}) + offset(Index({latest})) + 1" if method.has_latest else "sizes.keys"
    return f"clamped({first}, {end}, sizes.keys)"


def _products(element: str, tiles: Tiles) -> str:
    if not tiles.depth:
        return f"Arithmetic<{element}, {tiles.rows}, {tiles.keys}, {tiles.width}>"
    numbers = tiles.rows, tiles.keys, tiles.depth, tiles.width, tiles.aligned, tiles.grouped
    return f"TensorCores<{element}, {', '.join(str(number).lower() for number in numbers)}>"
