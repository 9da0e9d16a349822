"""Dims: exact integer formulas over symbols, conditions on them, and a prover. See docs/dims.md."""

from .arithmetic import ONE, ZERO, add, as_dim, exact_quotient, mul, neg, signed_symbol, sub, symbol
from .choices import broadcast, select
from .conditions import all_of, any_of, eq, ge, gt, le, lt, ne, negate
from .division import ceildiv, floordiv, mod
from .evaluation import evaluate, holds, resolve, substitute
from .extrema import maximum, minimum
from .facts import Facts
from .learning import ContradictionError
from .nodes import (
    FALSE, TRUE, AllOf, AnyOf, Broadcast, Condition, Dim, DimLike, FloorDiv, IsZero, Max, Min, Mod, NonNegative,
    NonZero, Select, Symbol, is_condition, symbols_of,
)
from .printing import to_python, to_text

__all__ = [
"FALSE","ONE","TRUE","ZERO","AllOf","AnyOf","Broadcast","Condition","ContradictionError","Dim","DimLike","Facts","FloorDiv","IsZero","Max","Min","Mod","NonNegative","NonZero","Select","Symbol",
"add","all_of","any_of","as_dim","broadcast","ceildiv","eq","evaluate","exact_quotient","floordiv","ge","gt","holds","is_condition","le","lt","maximum","minimum","mod","mul","ne","neg","negate","resolve","select","signed_symbol","sub","substitute","symbol","symbols_of","to_python","to_text",
]
