"""Compares inferred types with the shapes and types of one real run."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from onnx import TensorProto, helper
from sympy import Symbol

from dimfuse._report.report import Report, translation_of
from dimfuse.shapes import dims
from dimfuse.shapes.dims import Condition, Dim
from dimfuse.shapes.from_onnx.values import Absent, CommonShape, MapValue, OptionalValue, SequenceValue
from dimfuse.shapes.graph import Value


class _Claim(NamedTuple):
    """That a formula has the value that the run showed."""

    formula: Dim
    size: int
    tensor: str


class Comparison:
    """`shapes` and `types` are those that a `Runner` gives."""

    def __init__(
        self, report: Report, sizes: Mapping[Symbol, int], shapes: Mapping[str, Any], types: Mapping[str, str]
    ) -> None:
        self._report, self._translation, self._sizes = report, translation_of(report), sizes
        self._learnt: dict[Dim, int] = {}  # What the run tells of the sizes that depend on data.
        self._claims: list[_Claim] = []
        self._faults: dict[str, str] = {}
        for name, real in shapes.items():
            self._compare(name, real, types[name])
        values = {x: dims.substitute(x, sizes) for x in {claim.formula for claim in self._claims}}
        # A symbol takes its value where it stands alone, and the longer formulas are then held to that.
        for formula, size, name in sorted(self._claims, key=lambda x: not values[x.formula].is_Symbol):
            if not self._can_be(values[formula], size):
                got = dims.substitute(values[formula], self._learnt)
                value = "" if formula.is_Integer else f" = {dims.to_text(got)}"
                fault = f"{_text(shapes[name])}: {size} in the place of {dims.to_text(formula)}{value}"
                self._faults.setdefault(name, fault)
        self._order = list(shapes)

    def differences(self, oracle: str) -> Iterator[str]:
        """In execution order, so that the first one is the likely cause of the others."""
        report = self._report
        for name in filter(self._faults.__contains__, self._order):
            yield f"{name!r} is inferred as {report[name]}, but {oracle} has {self._faults[name]}"
        for size in report.data_sizes.values():
            if any(map(self.refutes, size.bounds)):
                yield f"the run breaks {size}, from {size.source}"
        for constraint in report.data_constraints:
            if self.refutes(constraint.condition):
                yield f"the run breaks {constraint}"

    def refutes(self, condition: Condition) -> bool:
        return self._in_this_run(condition) is dims.FALSE

    def leaves_open(self, condition: Condition) -> bool:
        """Whether it is about a number that no shape shows."""
        return bool(dims.symbols_of(self._in_this_run(condition)))

    def _in_this_run(self, condition: Condition) -> Condition:
        return dims.substitute(dims.substitute(condition, self._sizes), self._learnt)

    def _compare(self, name: str, real: Any, real_type: str) -> None:
        x = self._report[name]
        item: object = self._translation.tensors[name]
        if isinstance(item, OptionalValue):
            self._claim(name, dims.select(item.present, 1, 0), real is not None)
            item = item.content
            if real is None:
                return
        if isinstance(item, Value | SequenceValue | Absent):
            element = TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(item.dtype)).lower()
            if f"tensor({element})" not in real_type or isinstance(real, list) != isinstance(
                item, SequenceValue
            ):
                self._faults[name] = real_type
                return
        if isinstance(item, Value):
            self._claim_shape(name, x.shape or item.shape, real)
        elif isinstance(item, MapValue) and item.count is not None:
            self._claim(name, item.count, len(real))
        elif isinstance(item, SequenceValue):
            self._claim(name, item.length, len(real))
            shapes = [item.shape] * len(real) if item.items is None else [part.shape for part in item.items]
            for shape, part in zip(shapes, real, strict=False):
                self._claim_shape(name, shape, part)

    def _claim_shape(self, name: str, shape: CommonShape, real: tuple[int, ...]) -> None:
        if shape is not None and len(shape) != len(real):
            self._faults[name] = _text(real)
        elif shape is not None:
            for dim, size in zip(shape, real, strict=True):
                if dim is not None:
                    self._claim(name, dim, size)

    def _claim(self, name: str, formula: Dim, size: int) -> None:
        self._claims.append(_Claim(self._translation.graph.facts.simplify(formula), int(size), name))

    def _can_be(self, formula: Dim, size: int) -> bool:
        """Whatever is unknown in `formula` gets the value that gives `size`, and keeps it from then on."""
        if not formula.is_Integer:
            formula = dims.substitute(formula, self._learnt)
        if formula.is_Integer:
            return int(formula) == size
        offset, rest = formula.as_coeff_Add()
        factor, unknown = rest.as_coeff_Mul()
        value, remainder = divmod(size - int(offset), int(factor))
        return not remainder and self._learnt.setdefault(unknown, value) == value


def _text(real: Any) -> str:
    if isinstance(real, list):
        return f"a sequence of {len(real)}"
    return "no value" if real is None else str(list(real))
