"""Proofs that a polynomial is non-negative, given others that are.

The search works backwards. It subtracts from the goal a multiple of a fact, chosen to cancel a term, until
intervals show that what remains is non-negative. With numbers as multipliers this is Fourier-Motzkin
elimination, led by the goal; with monomials it also proves ``i*w + j < h*w`` from ``i < h`` and ``j < w``.
"""

import heapq
import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice, repeat
from math import inf
from typing import NamedTuple, TypeAlias, TypeGuard

from .intervals import Bounds, Corner, Interval, floor_ratio
from .limits import TooLargeError
from .nodes import Choice, Dim, Extremum, FloorDiv, Mod, depends_on_data, functions_in, order, symbols_of
from .polynomials import Monomial, Polynomial, monomial_quotient, polynomial

MAX_GOALS = 48
"""How many goals one proof may expand. Running out costs an answer, never its truth."""
QUICK_GOALS = 4
MAX_CORNERS = 6
MAX_OPTIONS = 4
"""Choices with more options than this are not taken apart."""
MAX_CHOICES = 5
"""A goal with more choices than this has too many cases for a long search to finish."""
MAX_FACTS = 32
"""About one atom. Older ones are forgotten, so that a proof costs the same however much is known."""
MAX_PROPAGATIONS = 64
"""Contradictory facts could raise each other's bounds for ever."""


def tightened(p: Polynomial) -> Polynomial:
    """``g*y + c >= 0`` is ``y + c//g >= 0``, for integers and ``g >= 1``."""
    return p // (p.stride or 1)


def is_small_choice(atom: Dim) -> TypeGuard[Choice]:
    return isinstance(atom, Choice) and len(atom.options) <= MAX_OPTIONS


class Limits(NamedTuple):
    """What is known of a symbol from its birth."""

    interval: Interval
    low: Dim | None
    high: Dim | None


Definitions: TypeAlias = dict[Dim, Limits]
"""These are looked at only in proofs about their symbols, so any number of them slows no other proof."""


class Inequalities(Bounds):
    """Polynomials that are known to be non-negative, and the ranges that they give their atoms."""

    def __init__(self, definitions: Definitions | None = None, effort: Iterator[int] | None = None) -> None:
        # These two are shared by all copies.
        self.definitions = {} if definitions is None else definitions
        self.effort = effort or repeat(0)  # An item for each step that is left: a goal, a case or a revisit.
        self._facts: dict[Dim, tuple[Polynomial, ...]] = {}  # Each is listed under all of its atoms.
        self._ranges: dict[Dim, Interval] = {}
        self._forget()

    def _forget(self) -> None:
        self._intervals: dict[Monomial, Interval] = {}
        self._lemmas: dict[Dim, list[Polynomial]] = {}
        self._proved: dict[Polynomial, bool] = {}

    def blank(self) -> "Inequalities":
        """A copy without the facts."""
        return Inequalities(self.definitions, self.effort)

    def copy(self) -> "Inequalities":
        other = self.blank()
        other._facts, other._ranges = self._facts.copy(), self._ranges.copy()
        return other

    def steps(self, most: int) -> Iterator[int]:
        """A budget for a part of the work. What it spends, the whole spends too."""
        return islice(self.effort, most)

    @property
    def narrowed(self) -> dict[Dim, Interval]:
        """The atoms whose ranges the facts have changed. An empty range shows a contradiction."""
        return self._ranges

    def add(self, fact: Polynomial) -> None:
        """Learn that ``fact >= 0``."""
        lemmas = [lemma for atom in functions_in(fact.dim) for lemma in self._lemmas_of(atom)]
        pending = [fact, *lemmas]
        for p in pending:
            if p.lone_atom is None:
                for atom in p.atoms:
                    if p not in (listed := self._facts.get(atom, ())):
                        self._facts[atom] = (*listed, p)[-MAX_FACTS:]
        for _ in range(MAX_PROPAGATIONS + len(pending)):
            if not pending:
                break
            for atom, implied in list(self._implied_ranges(pending.pop(0))):
                if (new := self.of_atom(atom).meet(implied)) != self.of_atom(atom):
                    self._ranges[atom] = new
                    self._forget()
                    if new.low > new.high:
                        return
                    pending += [p for p in self._facts.get(atom, ()) if p not in pending]
        self._forget()

    def _implied_ranges(self, fact: Polynomial) -> Iterator[tuple[Dim, Interval]]:
        """What each term must be at least, when all others are as large as they can be."""
        highs = {m: c * self.of_monomial(m)[c > 0] for m, c in fact.terms.items()}
        unbounded = [monomial for monomial, high in highs.items() if high == inf]
        bounded_total = sum(high for high in highs.values() if high != inf)
        for monomial, coefficient in fact.variable_part.terms.items():
            if unbounded not in ([], [monomial]):
                continue
            slack = bounded_total if unbounded else bounded_total - highs[monomial]
            limit = floor_ratio(slack, abs(coefficient))
            term = Interval(-limit, inf) if coefficient > 0 else Interval(-inf, limit)
            if len(monomial) == 1:
                yield monomial[0], term
            elif all(self.of_atom(atom).low >= 0 for atom in monomial):
                for k, atom in enumerate(monomial):
                    others = self.of_monomial(monomial[:k] + monomial[k + 1 :])
                    if term.low >= 1:
                        yield atom, Interval(-floor_ratio(-term.low, max(others.high, 1)), inf)
                    if others.low >= 1:
                        yield atom, Interval(-inf, floor_ratio(term.high, others.low))

    def of_atom(self, atom: Dim) -> Interval:
        if (known := self._intervals.get((atom,))) is None:
            known = self.from_definition(atom).meet(self._ranges.get(atom, Interval()))
            if atom in self.definitions:
                known = known.meet(self.definitions[atom].interval)
            self._intervals[atom,] = known
        return known

    def of_monomial(self, monomial: Monomial) -> Interval:
        if (known := self._intervals.get(monomial)) is None:
            known = self._intervals[monomial] = super().of_monomial(monomial)
        return known

    def least(self, p: Polynomial) -> int | None:
        """A lower bound that may be better than the interval's."""
        low = self.interval(p).low
        guesses = {0, 1, p.constant}
        for fact in self._facts.get(p.atoms[0], ()) if p.atoms else ():
            if (difference := p - fact * p.stride).is_constant:
                guesses.add(difference.constant)
        proved = (
            guess for guess in sorted(guesses, reverse=True) if guess > low and self.nonnegative(p - guess)
        )
        return next(proved, None if low == -inf else int(low))

    def nonnegative(self, p: Polynomial) -> bool:
        low, high = self.interval(p)
        if low >= 0 or high < 0:
            return low >= 0
        if (proved := self._proved.get(p)) is None:
            self._proved[p] = False  # A lemma's side condition may ask the same question again.
            with suppress(TooLargeError):  # Products of facts can outgrow the limits, which ends the search.
                proved = self._proved[p] = self._search(p, self._fuel(p))
        return bool(proved)

    def _fuel(self, goal: Polynomial) -> Iterator[int]:
        """Steps for a search. Most proofs are short, so before a long one, look for a counterexample."""
        yield from range(QUICK_GOALS)
        if sum(map(is_small_choice, functions_in(goal.dim))) > MAX_CHOICES:
            return
        symbols = sorted(symbols_of(goal.dim), key=order)[:MAX_CORNERS]
        choices = [(), *([symbol] for symbol in symbols), *([symbols] if len(symbols) > 1 else [])]
        corners = (Corner(self, far) for far in choices)
        if not any(corner.interval(goal).high < 0 and self._admits(corner, symbols) for corner in corners):
            yield from range(MAX_GOALS)

    def _admits(self, corner: Corner, symbols: list[Dim]) -> bool:
        facts = {fact for listed in self._facts.values() for fact in listed}
        facts.update(lemma for symbol in symbols for lemma in self._lemmas_of(symbol))
        return all(map(corner.nonnegative, facts)) and all(
            known.meet(value := corner.of_atom(atom)) == value for atom, known in self._ranges.items()
        )

    def _search(self, start: Polynomial, fuel: Iterator[int]) -> bool:
        """Look for a goal that implies ``start >= 0`` and that intervals prove. Short goals go first."""
        queue: list[tuple[int, int, Polynomial]] = []
        easiest: dict[Polynomial, int] = {}  # The greatest constant tried with each variable part.
        arrival = count()
        goals: Iterator[Polynomial] = iter([start])
        while True:
            for goal in map(tightened, goals):
                low, high = self.interval(goal)
                if low >= 0:
                    return True
                if high >= 0 and goal.constant > easiest.get(variable := goal.variable_part, -inf):
                    easiest[variable] = goal.constant
                    heapq.heappush(queue, (sum(map(len, goal.terms)), next(arrival), goal))
            if not queue or next(self.effort, None) is None or next(fuel, None) is None:
                return False
            goal = heapq.heappop(queue)[2]
            if (choice := self._deciding_choice(goal)) is not None and all(
                self._search(goal.replace(choice, option), fuel) for option in choice.options
            ):
                return True
            goals = self._stronger_goals(goal)

    def _deciding_choice(self, goal: Polynomial) -> Choice | None:
        """A choice that is worth replacing by each of its options, since no lemma bounds it on that side."""
        for monomial, coefficient in goal.terms.items():
            for atom in monomial:
                bounded = isinstance(atom, Extremum) and atom.sign * coefficient > 0
                if is_small_choice(atom) and not bounded:
                    return atom
        return None

    def _stronger_goals(self, goal: Polynomial) -> Iterator[Polynomial]:
        """Polynomials of which any one, if non-negative, shows that `goal` is."""
        functions = dict.fromkeys(function for atom in goal.atoms for function in functions_in(atom))
        lemmas = [lemma for function in functions for lemma in self._lemmas_of(function)]
        for atom in filter(depends_on_data, goal.atoms if self.definitions else ()):
            lemmas += [
                lemma for symbol in sorted(symbols_of(atom), key=order) for lemma in self._lemmas_of(symbol)
            ]
        for atom in functions:
            if (
                isinstance(atom, FloorDiv)
                and not atom.args[1].is_Integer
                and (linear := goal.linear_in(atom))
            ):
                x, d = map(polynomial, atom.args)
                sign, rest = linear
                if abs(sign) == 1 and self.positive(d):
                    # r + x//d >= 0 is r*d + x >= 0, and r - x//d >= 0 is (r + 1)*d > x, if d >= 1.
                    yield rest * d + x if sign > 0 else (rest + 1) * d - x - 1

        for monomial in self._terms_to_cancel(goal):
            for fact in self._facts_sharing(goal, monomial, lemmas):
                # A fact may cancel another term before it cancels this one: try each amount.
                amounts: dict[tuple[int, int], None] = {}
                for shared, have in fact.terms.items():
                    if shared and (want := goal.terms.get(shared, 0)) * have > 0:
                        common = math.gcd(want, have)
                        amounts[abs(have) // common, abs(want) // common] = None
                for scale, times in amounts:  # In integers, goal >= 0 is scale*(goal + 1) >= 1.
                    yield goal * scale + fact * -times + (scale - 1)

    def _terms_to_cancel(self, goal: Polynomial) -> list[Monomial]:
        """A term with no lower bound has to go, so start with one of those, or with what could absorb it."""
        monomials = [monomial for monomial in goal.terms if monomial]
        unbounded = [m for m in monomials if abs(self.of_monomial(m)[goal.terms[m] < 0]) == inf]
        if not unbounded:
            return monomials
        worst = max(unbounded, key=len)
        return [worst, *(m for m in monomials if monomial_quotient(m, worst))]

    def _facts_sharing(
        self, goal: Polynomial, monomial: Monomial, lemmas: list[Polynomial]
    ) -> Iterator[Polynomial]:
        """Non-negative polynomials that have `monomial` as a term, with the sign that it has in `goal`."""
        sign = goal.terms[monomial]
        facts = dict.fromkeys(fact for atom in monomial for fact in self._facts.get(atom, ()))
        for fact in facts | dict.fromkeys(lemmas):
            for term, coefficient in fact.terms.items():
                if term and coefficient * sign > 0:
                    cofactor = monomial_quotient(monomial, term)
                    if cofactor == ():
                        yield fact
                    elif cofactor and self.of_monomial(cofactor).low >= 0:
                        yield fact * Polynomial.term(1, cofactor)
                        whole = goal.split(term)[0] * (1 if sign > 0 else -1)  # As w - 2, in i*(w - 2).
                        if len(whole.terms) > 1 and self.interval(whole).low >= 0:
                            yield fact * whole
        if len(monomial) > 1:
            yield from self._range_products(monomial, sign)

    def _range_products(self, monomial: Monomial, sign: int) -> Iterator[Polynomial]:
        """One atom's distance from an end of its range, times the other atoms' distances from their least."""
        for k, atom in enumerate(monomial):
            end = self.of_atom(atom)[sign < 0]
            others = monomial[:k] + monomial[k + 1 :]
            if abs(end) == inf or any(self.of_atom(other).low < 0 for other in others):
                continue
            distance = (polynomial(atom) - int(end)) * (1 if sign > 0 else -1)
            if end:
                yield distance * Polynomial.term(1, others)
                for other in others:
                    distance *= polynomial(other) - int(self.of_atom(other).low)
                yield distance
            elif others == (atom,):  # No integer lies between 0 and 1.
                yield distance * (polynomial(atom) - 1)

    def _lemmas_of(self, atom: Dim) -> list[Polynomial]:
        if (lemmas := self._lemmas.get(atom)) is None:
            lemmas = self._lemmas[atom] = list(self._definition(atom))
        return lemmas

    def _definition(self, atom: Dim) -> Iterator[Polynomial]:
        """Polynomials that are non-negative because of what `atom` means."""
        value = polynomial(atom)
        if (limits := self.definitions.get(atom)) is not None:
            ends = (limits.low, 1), (limits.high, -1)
            yield from ((value - polynomial(end)) * sign for end, sign in ends if end is not None)
        elif isinstance(atom, Extremum):
            yield from ((value - polynomial(option)) * atom.sign for option in atom.options)
        elif isinstance(atom, FloorDiv | Mod):
            x, d = map(polynomial, atom.args)
            if (isinstance(atom, Mod) or not d.is_constant) and self.nonnegative(x) and self.nonnegative(d):
                yield x - value
            if self.positive(d):
                left_over = x - d * polynomial(FloorDiv(*atom.args))
                if isinstance(atom, Mod):
                    yield from (d - 1 - value, value - left_over, left_over - value)
                else:
                    yield from (left_over, d - 1 - left_over)
