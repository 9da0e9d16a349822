"""The prover and the simplifier, against Python's integers at every point of a grid."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from dimfuse.shapes import dims

from .case import MismatchError, Setting, descend
from .formulas import (
    COMPARISONS,
    CONNECTIVES,
    GRID,
    NAMES,
    Grower,
    Point,
    Tree,
    build,
    computed,
    symbol,
    text_of,
    values,
)

_MOST_POINTS = 60  # At which dims are evaluated, which is slow. Bounds and verdicts are held to all.


@dataclass(frozen=True)
class ProverCase:
    """What the prover says of each of `claims`, given `premises`, must hold wherever those do."""

    premises: tuple[Tree, ...]
    claims: tuple[Tree, ...]  # Dims and conditions.
    witness: Point  # One more point, which may lie far out.

    def check(self) -> list[str]:
        allowed: list[Point] = [self.witness, *GRID]
        facts = dims.Facts()
        for premise in self.premises:
            allowed = [point for point, true in values(premise, allowed) if true]
            try:
                facts.assume(build(premise))
            except dims.ContradictionError:
                if allowed:
                    raise MismatchError(f"the premises are refused, but hold at {allowed[0]}") from None
                return []
        for claim in self.claims:
            expected = list(values(claim, allowed))
            if fault := next(_faults(facts, build(claim), expected), None):
                raise MismatchError(f"{text_of(claim)} {fault}", replace(self, claims=(claim,)))
        return [claim[0] for claim in self.claims if isinstance(claim, tuple)]

    def shrunk(self, fails: Callable[["ProverCase"], bool]) -> "ProverCase":
        return descend(self, ProverCase._smaller, fails)

    def _smaller(self) -> Iterator["ProverCase"]:
        for premises in _with_one_smaller(self.premises):
            yield replace(self, premises=premises)
        for claims in _with_one_smaller(self.claims):
            yield replace(self, claims=claims)

    def script(self) -> str:
        premises, claims = (
            "".join(f"parse({text_of(tree)!r}), " for tree in trees).strip()
            for trees in (self.premises, self.claims)
        )
        return (
            "from dimfuse._fuzz.formulas import parse\nfrom dimfuse._fuzz.prover import ProverCase\n\n"
            f"premises = ({premises})\nclaims = ({claims})\n"
            f"ProverCase(premises, claims, {self.witness}).check()\n"
        )


def _faults(facts: dims.Facts, built: Any, expected: list[tuple[Point, int]]) -> Iterator[str]:
    if dims.is_condition(built):
        low = high = verdict = facts.proves(built)
        said = f"is proved {verdict}"
    else:
        low, high = facts.bounds(built)  # type: ignore[assignment]
        said = f"is bounded by {low} and {high}"
    for point, right in expected:
        if (low is not None and right < low) or (high is not None and right > high):
            yield f"{said}, but is {right} at {point}"
    simple = facts.simplify(built)
    for place, (point, right) in enumerate(expected[:: 1 + len(expected) // _MOST_POINTS]):
        forms = {built, simple}
        if place % 8 == 0:  # Substitution builds a formula anew, through other rewrites.
            name = NAMES[place % len(NAMES)]
            forms.add(dims.substitute(built, {symbol(name): point[name]}))
        for form in forms:
            if (got := computed(form, point)) != right:
                yield f"becomes {dims.to_text(form)}, which is {got} and not {right} at {point}"


def _with_one_smaller(trees: tuple[Tree, ...]) -> Iterator[tuple[Tree, ...]]:
    for place, tree in enumerate(trees):
        yield trees[:place] + trees[place + 1 :]
        for smaller in _smaller_trees(tree):
            yield *trees[:place], smaller, *trees[place + 1 :]


def _smaller_trees(tree: Tree) -> Iterator[Tree]:
    """A condition stays a condition, and a dim a dim."""
    if not isinstance(tree, tuple):
        return
    yield from (part for part in tree[1:] if _is_condition(part) == _is_condition(tree))
    yield from () if _is_condition(tree) else (*NAMES, 0, 1, 2)
    for place in range(1, len(tree)):
        for smaller in _smaller_trees(tree[place]):
            yield *tree[:place], smaller, *tree[place + 1 :]


def _is_condition(tree: Tree) -> bool:
    return isinstance(tree, tuple) and tree[0] in COMPARISONS + CONNECTIVES


def draw(chance: Random, setting: Setting) -> ProverCase:
    return random_questions(chance)


def random_questions(chance: Random) -> ProverCase:
    grower, reach = Grower(chance), chance.choice([3, 12, 99, 10**4])
    witness = {name: chance.randint(-reach * (name == "s"), reach) for name in NAMES}
    premises = []
    for _ in range(chance.randrange(4)):  # Each is turned so that the witness meets it.
        premise = grower.condition(chance.randint(2, 6))
        premises += [premise if true else ("negate", premise) for _, true in values(premise, [witness])]
    claims = [kind(chance.randint(2, 7)) for kind in (grower.dim, grower.dim, grower.condition) * 2]
    return ProverCase(tuple(premises), (*claims, grower.index(), grower.index()), witness)
