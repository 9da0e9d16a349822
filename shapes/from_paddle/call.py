"""What a translation is given. It extends ONNX's, so that the rules of that front end can be called."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from .. import contents
from ..dims import Dim
from ..dtypes import FLOAT64, FLOATS, INT64, INTEGERS
from ..from_numpy import Tensor
from ..from_onnx import call
from ..from_onnx.registry import rule_for
from ..graph import Value
from .decoding import Declared


@dataclass(frozen=True, slots=True)
class Call(call.Call):
    saved: Sequence[Declared | None] = ()  # The types of the results in the file, which are only hints.

    def onnx(self, op: str, /, *operands: Any, outputs: int = 1, **attributes: Any) -> Sequence[Value]:
        """The results of the standard ONNX op. Attributes are in snake case."""
        rule = rule_for("", op, self.opset)
        assert rule is not None, op
        results = rule.translate(replace(self, op=op, output_count=outputs), *operands, **attributes)
        return [results] if isinstance(results, Value) else results

    def tensor(self, x: Value) -> Tensor:
        """`x` with NumPy's operators and functions."""
        return Tensor(self.builder, x)

    def vector(self, sizes: Sequence[Dim | int]) -> Value:
        return self.emit("from_dims", dims=sizes, shape=[len(sizes)], dtype=INT64)

    def whole(self, x: Value) -> Value:
        """Paddle takes a float where it wants an integer."""
        return self.cast(x, INT64) if x.dtype in FLOATS else x

    def integral(self, x: Value) -> Value:
        """`x` as int64 if it is a float that is known to hold whole numbers, so that sizes stay exact."""
        if x.dtype not in FLOATS:
            return x
        known, producer = contents.to_array(x.type), self.builder.producer(x)
        if known is not None and all(float(k).is_integer() and abs(float(k)) < 2**53 for k in known.flat):
            return self.cast(x, INT64)
        if producer is not None and producer.op == "cast" and producer.inputs[0].dtype in INTEGERS:
            return producer.inputs[0] if x.dtype == FLOAT64 else x
        return x
