"""The kernels of attention: formulas for its operands, and a call of a template."""

import math

from ....lowering.attention.schedule import AttentionSchedule, Stage, access_of
from ....lowering.attention.tiles import Tiles
from ....lowering.ir import Constant, Given, Term, walk
from ....lowering.kernel import Nest
from ....shapes.dtypes import widened
from ..bodies import Body, define_function, emit_body
from ..scope import Scope
from ..spelling import buffer_name, computed_type, literal, stored_type

_HEADERS = ("attention.cuh", "attention_products.cuh")


@emit_body.register
def _attention(schedule: AttentionSchedule, scope: Scope) -> Body:
    nests, stage, tiles, line = schedule.nests, schedule.stage, schedule.tiles, scope.out.line
    dtype = access_of(nests.result).buffer.dtype
    element, zeros = stored_type(dtype), f"Zeros::{schedule.method.zeros.name}"
    slope = literal(Constant.of(schedule.method.factor * math.log2(math.e), widened(dtype)))
    sizes = (scope.size(axis.size) for axis in (*nests.score.axes, nests.query.axes[2], nests.value.axes[2]))
    line("using namespace attention;")
    line(f"const Sizes<Index> sizes{{{', '.join(sizes)}, splits}};")
    if stage is Stage.MERGE:
        _define_address(scope, "result", nests.result)
        line(f"merge<{element}, {zeros}>(sizes, {slope}, scratch, result);")
    elif stage is Stage.BOUND:
        _define_operands(scope, schedule)
        line(f"bound_products<{element}>(sizes, scratch, query, key, value);")
    elif stage is Stage.SURVEY:
        assert nests.mask
        define_function(scope, "score", nests.mask, given=1)
        masks, positions, _ = (scope.size(axis.size) for axis in nests.mask.axes)
        line(f"survey_lines<Index>(sizes, {masks}, {positions}, {slope}, scratch, score);")
    else:
        together = "together" if schedule.method.has_latest or stage is Stage.SURVEYED else "Index(1)"
        line(f"const Portion<Index> at = portion<{tiles.rows}, {tiles.width}>(sizes, {together});")
        _define_operands(scope, schedule)
        _define_address(scope, "result", nests.result)
        define_function(scope, "score", nests.score, given=1)
        _define_score_pair(scope, schedule, computed_type(dtype))
        _define_ranges(scope, schedule)
        split, scratch = ("true", "scratch") if stage is Stage.PART else ("false", "nullptr")
        line(f"attend<{_products(element, tiles)}, {zeros}, {split}>(")
        line(f"    sizes, at, needed, {slope}, {scratch},")
        line("    query, key, value, visible, score, score_pair, result);")
    has_survey = stage in (Stage.BOUND, Stage.SURVEY, Stage.SURVEYED)
    return Body(
        "attention",
        f"{schedule.threads}, {tiles.resident}",
        ("splits", "span", "together"),
        has_scratch=stage is not Stage.WHOLE,
        headers=_HEADERS + ("attention_survey.cuh",) * has_survey,
    )


def _define_operands(scope: Scope, schedule: AttentionSchedule) -> None:
    for name in ("query", "key", "value"):
        _define_address(scope, name, getattr(schedule.nests, name))


def _define_address(scope: Scope, name: str, nest: Nest) -> None:
    access = access_of(nest)
    names: dict[Term, str] = dict(zip(nest.axes, ("problem", "row", "column"), strict=True))
    with scope.out.block(f"const auto {name} = [&](Index problem, Index row, Index column)", ";"):
        offset = Scope(scope.out, names).index(access.offset)
        scope.out.line(f"return {buffer_name(access.buffer)} + offset(Index({offset}));")


def _define_score_pair(scope: Scope, schedule: AttentionSchedule, real: str) -> None:
    nest, out = schedule.nests.score, scope.out
    with out.block(
        f"const auto score_pair = [&](Index problem, Index row, Index even, {real}* products)", ";"
    ):
        if not schedule.pairs:
            out.line("EACH(e, 2) products[e] = score(problem, row, even + e, products[e]);")
            return
        outer = Scope(out, dict(zip(nest.axes, ("problem", "row", "even"), strict=True)))
        names: dict[Term, str] = {term: "products[e]" for term in walk(nest.terms) if isinstance(term, Given)}
        for k, load in enumerate(schedule.pairs):
            address = f"{buffer_name(load.buffer)} + offset({outer.index(load.offset)})"
            chunk = f"load_chunk<{2 * load.dtype.itemsize}>({address})"
            out.line(f"{computed_type(load.dtype)} pair{k}[2];")
            out.line(f"unpack<{stored_type(load.dtype)}>(pair{k}, {chunk});")
            names[load] = f"pair{k}[e]"
        with out.block("EACH(e, 2)"):
            inner = outer.inner({nest.axes[2]: "(even + e)", **names})
            out.line(f"products[e] = {inner.value(*nest.terms)};")


def _define_ranges(scope: Scope, schedule: AttentionSchedule) -> None:
    method, everything = schedule.method, "Range<Index>{0, sizes.keys}"
    visible = needed = everything
    if method.has_earliest or method.has_latest:
        group, earliest, latest = map(scope.size, schedule.kernel.sizes)
        first = f"int64(row / {group}) + offset(Index({earliest}))" if method.has_earliest else "0"
        end = f"int64(row / {group}) + offset(Index({latest})) + 1" if method.has_latest else "sizes.keys"
        visible = f"clamped({first}, {end}, sizes.keys)"
    if schedule.stage is Stage.SURVEYED:
        assert schedule.nests.line
        define_function(scope, "line", schedule.nests.line)
        needed = f"surveyed<{schedule.tiles.rows}>(sizes, at, scratch, line)"
    elif schedule.stage is Stage.PART:
        needed = "Range<Index>{at.split * span, (at.split + 1) * span}"
    scope.out.line(f"const auto visible = [&](Index row) {{ return {visible}; }};")
    scope.out.line(f"const auto needed = {needed};")


def _products(element: str, tiles: Tiles) -> str:
    if not tiles.depth:
        return f"Unstaged<{element}, {tiles.rows}, {tiles.keys}, {tiles.width}>"
    numbers = tiles.rows, tiles.keys, tiles.depth, tiles.width, tiles.aligned, tiles.grouped
    return f"TensorCores<{element}, {', '.join(str(number).lower() for number in numbers)}>"
