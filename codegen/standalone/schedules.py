"""The decision trees of a step, as a C++ function that launches its kernels."""

from collections.abc import Iterator, Sequence

from ..plan import KernelSource
from ..ranges.choices import Choice, Start
from ..ranges.exploration import Fork, Tree, leaves
from ..ranges.expressions import Number
from .spelling import Function

Kernels = dict[KernelSource, tuple[int, bool]]
"""The number of each, and whether it can fault."""


def schedule_function(name: str, trees: Sequence[Tree[Choice]], buffers: int, kernels: Kernels) -> str:
    """A side of a tree that has no answer falls through to the next tree, and at last to `return false`."""
    out = Function(number for tree in trees for number in _numbers(tree))
    out.line("call.begin_step();")
    for position, tree in enumerate(trees):
        if position:
            out.line("// Rarely, a schedule that is valid at all sizes.")
        _print_tree(out, tree, buffers, kernels)
    if None in leaves(trees[-1]):
        out.line("return false;")
    return out.text(f"static bool {name}(Call& call, const Sizes& s, Addresses b)")


def _print_tree(out: Function, tree: Tree[Choice], buffers: int, kernels: Kernels) -> None:
    while isinstance(tree, Fork):
        if isinstance(tree.yes, Choice) or (tree.yes and tree.no and None not in leaves(tree.yes)):
            with out.block(f"if ({out.value(tree.condition)})"):  # It returns, so the rest needs no `else`.
                _print_tree(out, tree.yes, buffers, kernels)
            tree = tree.no
            continue
        condition = out.value(tree.condition)
        sides = [(f"if ({condition})", tree.yes), ("else" if tree.yes else f"if (!({condition}))", tree.no)]
        for heading, side in sides:
            if side:
                with out.block(heading):
                    _print_tree(out, side, buffers, kernels)
        return
    if tree:
        _print_choice(out, tree, buffers, kernels)


def _print_choice(out: Function, choice: Choice, buffers: int, kernels: Kernels) -> None:
    for nbytes in choice.stacked:
        out.line(f"b.push_back(call.stack({out.value(nbytes)}));")
    for call in choice.calls:
        is_all = call.buffers == tuple(range(buffers + len(choice.stacked)))
        given = "b" if is_all else f"{{{', '.join(f'b[{k}]' for k in call.buffers)}}}"
        numbers = (kernels.setdefault(x.source, (len(kernels), call.can_fault))[0] for x in call.starts)
        launches = [_launch(out, number, start) for number, start in zip(numbers, call.starts, strict=True)]
        out.line(f"call.launch({given}, {out.value(call.scratch_bytes)}, {{")
        for launch in launches:
            out.line(f"    {launch}")
        out.line("});")
    out.line("return true;")


def _launch(out: Function, number: int, start: Start) -> str:
    parts = (*start.grid, 1)[:3], (*start.block, 1)[:3], start.scalars
    grid, block, scalars = (f"{{{out.values(part)}}}" for part in parts)
    resources = out.values((start.cluster, start.shared_bytes))
    times = "" if start.times is None else f", Int({out.value(start.times)})"
    return f"{{{number}, {grid}, {block}, {resources}, {scalars}{times}}},  // {start.source.name}"


def _numbers(tree: Tree[Choice]) -> Iterator[Number]:
    if isinstance(tree, Fork):
        yield from (tree.condition, *_numbers(tree.yes), *_numbers(tree.no))
    elif tree:
        yield from tree.stacked
        for call in tree.calls:
            yield call.scratch_bytes
            for start in call.starts:
                yield from (*start.grid, *start.block, start.cluster, start.shared_bytes, *start.scalars)
                yield start.times or 0
