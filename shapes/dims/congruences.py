"""Known remainders, such as ``c % 32 == 0``, and the divisions that they make exact."""

import math
from dataclasses import dataclass, field

from sympy.ntheory.modular import solve_congruence

from .division import floordiv, mod
from .nodes import Dim
from .polynomials import Polynomial, polynomial


@dataclass(frozen=True, slots=True)
class Congruences:
    """For each of some polynomials, a number that it is divided by and what is left."""

    known: dict[Polynomial, tuple[int, int]] = field(default_factory=dict)

    def including(self, x: Polynomial, modulus: int, left_over: int) -> "Congruences | None":
        """These and ``x % modulus == left_over``, or None if they cannot all hold."""
        old_modulus, old_left_over = self.known.get(x, (1, 0))
        joint = solve_congruence((old_left_over, old_modulus), (left_over, modulus))
        if joint is None:
            return None
        return Congruences(self.known | {x: (math.lcm(old_modulus, modulus), int(joint[0]))})

    def remainder(self, x: Polynomial, modulus: int) -> int | None:
        """The value of ``x % modulus``, if the congruences fix it."""
        for base, (period, left_over) in self.known.items():
            times, rest = x.divide(base)
            if times:  # base == period*(base//period) + left_over
                x = times * (polynomial(floordiv(base.dim, period)) * period + left_over) + rest
        value: Dim = mod(x.dim, modulus)
        return int(value) if value.is_Integer else None
