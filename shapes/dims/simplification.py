"""Rewrites that hold only because of what is known. A condition that is proved becomes `TRUE`."""

from .choices import broadcast, select
from .conditions import any_of, as_condition, eq, ne, negate
from .division import mod, quotient, remainder
from .evaluation import map_arguments
from .extrema import extremum
from .inequalities import is_small_choice
from .knowledge import Knowledge
from .nodes import (
    FALSE,
    TRUE,
    AnyOf,
    Broadcast,
    Condition,
    Dim,
    Division,
    Extremum,
    FloorDiv,
    Formula,
    Function,
    IsZero,
    Junction,
    Max,
    Min,
    Mod,
    NonNegative,
    NonZero,
    Relation,
    Select,
    Truth,
    size,
    truth,
)
from .polynomials import Polynomial, polynomial


class Simplifier:
    """Simplifies under one state of knowledge, and remembers its results."""

    def __init__(self, known: Knowledge) -> None:
        self._known = known
        self._signs = known.inequalities
        self._results: dict[Dim | Condition, Dim | Condition] = {}

    def __call__(self, formula: Formula) -> Formula:
        if (result := self._results.get(formula)) is None:
            result = self._condition(formula) if isinstance(formula, Condition) else self._dim(formula)
            self._results[formula] = result
        return result

    def _dim(self, dim: Dim) -> Dim:
        if dim.is_Symbol:
            return self(self._known.solved[dim]) if dim in self._known.solved else dim
        if isinstance(dim, Function):
            if (value := self._known.values.get(dim)) is not None:
                return value
            result = self.function(dim)
            return self._known.values.get(result, result)
        return self._absorbed(self._recombined(polynomial(dim).map_atoms(self)))

    def function(self, atom: Function) -> Dim:
        """Simplify a function and its arguments, without looking up a known value of the function itself."""
        if isinstance(atom, Select):
            return select(*map(self, atom.args))
        args = [self(arg) for arg in atom.args]
        if isinstance(atom, Extremum):
            return extremum(type(atom), args, self._signs)
        if isinstance(atom, Division):
            return self._division(type(atom), polynomial(args[0]), polynomial(args[1])).dim
        return self._broadcast(broadcast(*args))

    def _division(self, kind: type[Division], x: Polynomial, d: Polynomial) -> Polynomial:
        if (left_over := self._known_remainder(x, d)) is not None:
            if kind is Mod:
                return Polynomial.term(left_over)
            if d.is_constant:  # (y + c)//d == y//d + (y%d + c)//d
                n, c = d.constant, x.constant
                return quotient(x.variable_part, d, self._signs) + ((left_over - c) % n + c) // n
        return (quotient if kind is FloorDiv else remainder)(x, d, self._signs)

    def _known_remainder(self, x: Polynomial, d: Polynomial) -> int | None:
        if d.is_constant:
            if d.constant > 1 and self._known.congruences.known:
                return self._known.congruences.remainder(x, d.constant)
        elif self._known.values.get(mod(x.dim, d.dim)) == 0:
            return 0
        return None

    def _exact_multiple(self, atom: Dim) -> Polynomial | None:
        """For ``x//d`` whose remainder is known: ``d*(x//d)``, written without the division."""
        if isinstance(atom, FloorDiv):
            x, d = map(polynomial, atom.args)
            if (left_over := self._known_remainder(x, d)) is not None and self._signs.nonzero(d):
                return x - left_over
        return None

    def _recombined(self, p: Polynomial) -> Polynomial:
        """Undo divisions: ``d*(x//d) + x%d == x``, if ``d != 0``."""
        for atom in p.atoms:
            if (multiple := self._exact_multiple(atom)) is not None:
                coefficient, rest = p.split((atom,))
                times, odd = coefficient.divide(polynomial(atom.args[1]))
                if times and not odd:
                    return self._recombined(times * multiple + rest)
            elif isinstance(atom, Mod) and len(p.terms) > 1:
                expanded = self._without_remainder(p, atom)
                if size(expanded.dim) < size(p.dim):
                    return self._recombined(expanded)
        return p

    def _absorbed(self, p: Polynomial) -> Dim:
        """``x - min(y, z) == max(x - y, x - z)`` and its kin, where that is shorter."""
        for atom in p.atoms:
            if isinstance(atom, Extremum) and is_small_choice(atom) and (linear := p.linear_in(atom)):
                factor, rest = linear
                values = [(polynomial(option) * factor + rest).dim for option in atom.options]
                inside = extremum(Max if atom.sign * factor > 0 else Min, values, self._signs)
                if size(inside) < size(p.dim):
                    return inside
        return p.dim

    def _without_remainder(self, p: Polynomial, atom: Mod) -> Polynomial:
        x, d = map(polynomial, atom.args)
        if not self._signs.nonzero(d):
            return p
        return p.replace(atom, (x - d * self._division(FloorDiv, x, d)).dim)

    def _broadcast(self, dim: Dim) -> Dim:
        if not isinstance(dim, Broadcast):
            return dim
        options = list(dim.options)
        for option in options:
            if not self._signs.interval(polynomial(option)).includes(1):
                return option
        if is_small_choice(dim):
            for option in options[::-1]:  # It adds nothing, if it is 1 whenever some other one is.
                if any(other is not option and self._is_one_with(option, other) for other in options):
                    options.remove(option)
        return broadcast(*options)

    def _is_one_with(self, a: Dim, b: Dim) -> bool:
        """Whether ``b == 1`` implies ``a == 1``."""
        return self(any_of(ne(b, 1), eq(a, 1))) is TRUE or self(any_of(eq(a, b), eq(a, 1))) is TRUE

    def _condition(self, condition: Condition) -> Condition:
        if isinstance(condition, Truth):
            return condition
        if condition in self._known.conditions:
            return TRUE
        rebuilt = self._with_simple_parts(condition)
        if isinstance(rebuilt, Relation):
            return self._relation(rebuilt)
        if isinstance(rebuilt, Junction) and isinstance(condition, Relation):
            rebuilt = map_arguments(rebuilt, self)
        if isinstance(rebuilt, Junction):
            if self._follows_from_a_disjunction(rebuilt):
                return TRUE
            if self._follows_from_a_disjunction(negate(rebuilt)):
                return FALSE
        return rebuilt

    def _with_simple_parts(self, condition: Condition) -> Condition:
        if isinstance(condition, Relation):
            p = self._recombined(polynomial(condition.args[0]).map_atoms(self))
            return as_condition(type(condition).build(p.dim))
        return map_arguments(condition, self)

    def _follows_from_a_disjunction(self, condition: Condition) -> bool:
        if not isinstance(condition, AnyOf):
            return False
        operands = set(condition.args)
        return any(isinstance(c, AnyOf) and operands.issuperset(c.args) for c in self._known.recent())

    def _relation(self, relation: Relation) -> Condition:
        p = polynomial(relation.args[0])
        verdict = self._sign_test(type(relation), p)
        if verdict is None and (cleared := self._without_divisions(p)) != p:
            verdict = self._sign_test(type(relation), cleared)
        return self._joined_congruence(relation, p) if verdict is None else truth(verdict)

    def _joined_congruence(self, relation: Relation, p: Polynomial) -> Condition:
        """``(x//d)%m == v`` is ``x%(d*m) == d*v + r``, if ``x%d == r`` for numbers ``d, m >= 1``."""
        atom = p.lone_atom
        if isinstance(relation, IsZero) and isinstance(atom, Mod) and isinstance(atom.args[0], FloorDiv):
            (x, d), m = atom.args[0].args, atom.args[1]
            if d.is_Integer and m.is_Integer:
                left_over = self._known_remainder(polynomial(x), polynomial(d))
                if left_over is not None:
                    return self(eq(mod(x, d.p * m.p), left_over - d.p * p.constant))
        return relation

    def _sign_test(self, kind: type[Relation], p: Polynomial) -> bool | None:
        signs = self._signs
        if kind is NonNegative:
            return True if signs.nonnegative(p) else False if signs.positive(-p) else None
        if self._differs_from_zero(p):
            return kind is NonZero
        if signs.nonnegative(p) and signs.nonnegative(-p):
            return kind is IsZero
        return None

    def _differs_from_zero(self, p: Polynomial) -> bool:
        if self._signs.nonzero(p) or ne(p.dim, 0) in self._known.conditions:
            return True
        moduli = {modulus for modulus, _ in self._known.congruences.known.values()}
        return any(self._known.congruences.remainder(p, modulus) for modulus in moduli)

    def _without_divisions(self, p: Polynomial) -> Polynomial:
        """A polynomial with the sign of `p`, less its remainders and its exact quotients."""
        for atom in p.atoms:
            if isinstance(atom, Mod) and len(p.variable_part.terms) > 1:
                p = self._without_remainder(p, atom)
        for atom in p.atoms:
            multiple = self._exact_multiple(atom)
            if multiple is not None and self._signs.positive(d := polynomial(atom.args[1])):
                coefficient, rest = p.split((atom,))
                p = coefficient * multiple + rest * d
        return p
