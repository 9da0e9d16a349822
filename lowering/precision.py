"""Use cheaper float32 functions where the rounding of the result to half precision hides the difference.

A half-precision kernel moves so few bytes for each element that exact division and `exp` would limit it.
"""

from collections.abc import Iterable

from ..shapes.dtypes import FLOAT32, FLOATS, HALVES, widened
from ..shapes.graph import Node
from .ir import Apply, Branch, Constant, Reduction, Result, Store, Term, walk
from .kernel import Nest
from .online import bare
from .scalar_rules import STEPWISE

_CHEAPER = {"exp": "fast_exp", "div": "fast_divide", "tanh": "quick_tanh"}


def with_cheaper_functions(nest: Nest, nodes: Iterable[Node]) -> Nest:
    """`nodes` are the ops that it computes. One with ``fast_math=False`` keeps all its functions exact."""
    terms = list(walk(nest.stores))
    exact = set(terms if any(node.source.options.fast_math is False for node in nodes) else ())
    for term in reversed(terms):  # Users come before what they use.
        exact.update(_exact_operands(term, term in exact))
    inner = nest.axes[min(1, len(nest.axes) - 1)]
    done: dict[Term, Term] = {}
    for term in terms:
        new = term.with_children(tuple(done[child] for child in term.children))
        # What is computed once for a row costs nothing, and its error would reach the whole row.
        is_hot = inner in term.axes or not term.level
        if isinstance(new, Apply) and widened(new.dtype) == FLOAT32 and is_hot and term not in exact:
            new = _cheaper(new)
        done[term] = new
    return Nest(
        nest.axes, tuple(_rounded_once(store.with_children(done[store].children)) for store in nest.stores)
    )


def _rounded_once(store: Store) -> Store:
    """A store rounds to half precision by itself."""
    match store.value:
        case Apply(op="cast", operands=(wide,)) if (
            store.value.dtype in HALVES and widened(wide.dtype) == FLOAT32
        ):
            return Store(store.buffer, store.offset, Apply(store.value.dtype, "narrow", (wide,)))
    return store


def _cheaper(term: Apply) -> Apply:
    match term:
        case Apply(op="add", operands=addends):
            for one, other in map(bare, addends), map(bare, addends[::-1]):
                if (
                    isinstance(one, Constant)
                    and one.value == 1
                    and isinstance(other, Apply)
                    and other.op in ("erf", "fast_erf")
                ):
                    return Apply(term.dtype, "one_plus_erf", other.operands)
        case Apply(op="div", operands=(numerator, Apply(op="add", operands=addends) as divisor)):
            has_one = any(isinstance(x, Constant) and x.value == 1 for x in map(bare, addends))
            if has_one and any(isinstance(x, Apply) and x.op == "fast_exp" for x in map(bare, addends)):
                # A sigmoid's divisor is at least 1, so its reciprocal cannot overflow.
                return Apply(term.dtype, "mul", (numerator, Apply(term.dtype, "fast_reciprocal", (divisor,))))
    return Apply(term.dtype, _CHEAPER.get(term.op, term.op), term.operands)


def _exact_operands(term: Term, is_exact: bool) -> tuple[Term, ...]:
    match term:
        case Store():
            return (term.offset,) if term.buffer.dtype in HALVES else term.children
        case Apply() if term.op in STEPWISE or term.dtype not in FLOATS:
            return term.children
        case Reduction(kind="sum", operands=(summand,)) if is_exact and _is_shifted_exp(summand):
            return summand.children
        case Reduction(kind="argmax" | "argmin"):
            return term.children
        case Apply() | Branch() | Reduction() | Result() if not is_exact:
            return ()
    return term.children


def _is_shifted_exp(term: Term) -> bool:
    """The error of a fast `exp` grows with its argument, but such terms vanish from a shifted sum."""
    if not (isinstance(term, Apply) and term.op == "exp"):
        return False
    argument = bare(term.operands[0])
    if not (isinstance(argument, Apply) and argument.op == "sub"):
        return False
    x, peak = map(bare, argument.operands)
    return isinstance(peak, Result) and peak.reduction.kind == "max" and bare(peak.reduction.operands[0]) is x
