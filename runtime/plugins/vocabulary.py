"""The ops that a plug-in is asked about, and their attributes. This table may gain rows, but none changes.

A kernel cannot honour an attribute that it was written before. So core ops are free to grow, and a node that
uses more than its row has is never offered.
"""

from dataclasses import replace
from types import MappingProxyType

from ...shapes.registry import op_named
from ..operation import Operation

_WINDOWS = "shape strides dilations offsets"
_ROWS = (
    ("neg abs sign floor ceil trunc round isnan isinf not real imag angle conj", ""),
    ("exp expm1 log log1p log2 log10 sqrt rsqrt erf sigmoid", ""),
    ("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", ""),
    ("add sub mul div pow atan2 floordiv mod truncdiv fmod maximum minimum complex", ""),
    ("eq ne lt le gt ge and or xor shift_left shift_right where philox matmul", ""),
    ("gelu", "approximate"),
    ("cast", "dtype"),
    ("iota", "size dtype"),
    ("sum prod mean max min logsumexp", "axes keepdims"),
    ("variance", "axes keepdims correction"),
    ("argmax argmin", "axis keepdims"),
    ("softmax log_softmax", "axes"),
    ("layer_norm rms_norm", "axes epsilon"),
    ("concat cumsum cumprod logcumsumexp linear_scan", "axis"),
    ("argsort", "axis descending"),
    ("transpose", "permutation"),
    ("broadcast_to", "shape"),
    ("slice", "axis start step size"),
    ("gather", "wrap"),
    ("scatter", "combine wrap drop"),
    ("conv conv_transpose", f"{_WINDOWS} groups"),
    ("pool_max pool_sum", f"{_WINDOWS} kernel"),
    ("unfold", f"{_WINDOWS} kernel fill"),
)
ATTRIBUTES = MappingProxyType({op: tuple(names.split()) for ops, names in _ROWS for op in ops.split()})

_IDLE = {"allow_empty", "distinct"}
"""They do not change a result: no operand is empty, and `distinct` is only a promise."""


def offered(operation: Operation) -> Operation | None:
    """`operation` in these terms, if it can be put so."""
    if (known := ATTRIBUTES.get(operation.name)) is None:
        return None
    given, defaults = operation.attributes, op_named(operation.name).defaults
    if any(name not in defaults or given[name] != defaults[name] for name in given.keys() - {*known, *_IDLE}):
        return None
    return replace(operation, attributes=MappingProxyType({name: given[name] for name in known}))
