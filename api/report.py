"""`infer`: the shape of every tensor of a model, and the input sizes that the model accepts."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

from onnx import ModelProto
from sympy import Symbol

from dimfuse._text import columns, counted, section
from dimfuse.shapes import dims
from dimfuse.shapes.dtypes import DType
from dimfuse.shapes.from_onnx import ModelFile, ModelLike, Unknown, annotated, load, translate
from dimfuse.shapes.graph import Constraint, Value
from dimfuse.shapes.tensor import Shape, TensorType, shape_text

_CAUSES_SHOWN = 5


@dataclass(frozen=True, slots=True)
class TensorReport:
    """An exact type, or else None for both fields and the reason in `why_unknown`."""

    dtype: DType | None
    shape: Shape | None
    why_unknown: str | None = None

    def __str__(self) -> str:
        return "unknown" if self.shape is None else f"{_dtype_name(self.dtype)}{shape_text(self.shape)}"


class Report(Mapping[str, TensorReport]):
    """Every tensor of a model, by name. Shapes hold wherever the constraints and the assumptions do."""

    inputs: Mapping[str, TensorReport]
    outputs: Mapping[str, TensorReport]
    dims: Mapping[str, Symbol]
    """The symbol of each input dim."""
    constraints: tuple[Constraint, ...]
    """What the model needs in order to run."""
    assumptions: tuple[Constraint, ...]
    """What the formulas take for granted, although the model might run without it."""

    def __init__(self, model: ModelFile) -> None:
        translation = translate(model)
        graph, declared = translation.graph, set(translation.graph.inputs)

        def described(x: Value | Unknown) -> TensorReport:
            if isinstance(x, Unknown):
                return TensorReport(None, None, x.reason)
            # What later nodes demand shortens earlier shapes too. Inputs keep the names that they declare.
            return TensorReport(
                x.dtype, x.shape if x in declared else tuple(map(graph.facts.simplify, x.shape))
            )

        self._model = model
        self._tensors = {name: described(x) for name, x in translation.tensors.items()}
        self.inputs = MappingProxyType({name: self[name] for name in translation.inputs})
        self.outputs = MappingProxyType({name: self[name] for name in translation.outputs})
        self.dims = MappingProxyType({d.name: d for x in graph.inputs for d in x.shape if d.is_Symbol})
        self.constraints = _shortened(graph.constraints)
        self.assumptions = _shortened(graph.assumptions)

    def __getitem__(self, name: str) -> TensorReport:
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    @property
    def unknown(self) -> dict[str, str]:
        """The tensors that have no shape, each with the first cause of that."""
        return {name: x.why_unknown for name, x in self.items() if x.why_unknown is not None}

    def to_json(self) -> dict[str, Any]:
        """What `dimfuse infer --json` prints, as plain Python data."""
        return {
            "inputs": {name: _tensor_json(x) for name, x in self.inputs.items()},
            "values": {name: _tensor_json(x) for name, x in self.items() if name not in self.inputs},
            "constraints": list(map(_condition_json, self.constraints)),
            "assumptions": list(map(_condition_json, self.assumptions)),
            "outputs": list(self.outputs),
            "unknown": self.unknown,
        }

    def to_onnx(self) -> ModelProto:
        """A copy of the model with its `value_info` and outputs filled in."""
        known = {
            name: TensorType(x.dtype, x.shape)
            for name, x in self.items()
            if x.dtype is not None and x.shape is not None
        }
        return annotated(self._model.proto, known)

    def table(self, *, all: bool = False) -> str:
        """The inputs, outputs and conditions, and what is unknown; with `all`, every other tensor too."""
        inner = {
            name: x
            for name, x in self.items()
            if all and name not in self.inputs and name not in self.outputs
        }
        causes = Counter(self.unknown.values())
        unknown = [(counted(count, "tensor"), cause) for cause, count in causes.items()]
        if not all and len(unknown) > _CAUSES_SHOWN:
            unknown[_CAUSES_SHOWN:] = [("...", counted(len(unknown) - _CAUSES_SHOWN, "more cause"))]
        sections = [
            section("Inputs", _tensor_lines(self.inputs)),
            section("Tensors", _tensor_lines(inner)),
            section("Outputs", _tensor_lines(self.outputs)),
            section(
                "Constraints of the known part" if causes else "Constraints",
                _condition_lines(self.constraints) or ["none"],
            ),
            section("Assumptions", _condition_lines(self.assumptions)),
            section("Unknown", columns(unknown)),
            f"{len(self) - causes.total()} of {counted(len(self), 'tensor')} exact",
        ]
        return "\n\n".join(filter(None, sections))

    def __repr__(self) -> str:
        return self.table()


def infer(model: ModelLike) -> Report:
    """The shapes of an ONNX model, given as a path or an `onnx.ModelProto`. It needs no weights.

    An op that dimfuse lacks is no error: what depends on it is reported as unknown.
    """
    return Report(load(model))


def _shortened(conditions: Sequence[Constraint]) -> tuple[Constraint, ...]:
    """Shorten each condition by the later ones, or drop it. The earlier ones were used as it was recorded."""
    later, kept = dims.Facts(), []
    for constraint in reversed(conditions):
        if not later.proves(constraint.condition):
            kept.append(replace(constraint, condition=later.simplify(constraint.condition)))
            later.assume(constraint.condition)
    return tuple(reversed(kept))


def _dtype_name(dtype: DType | None) -> str | None:
    return None if dtype is None else "string" if dtype.kind == "O" else dtype.name


def _tensor_json(x: TensorReport) -> dict[str, Any]:
    shape = (
        None if x.shape is None else [int(dim) if dim.is_Integer else dims.to_text(dim) for dim in x.shape]
    )
    return {"dtype": _dtype_name(x.dtype), "shape": shape}


def _condition_json(constraint: Constraint) -> dict[str, str]:
    return {
        "expr": dims.to_text(constraint.condition),
        "source": str(constraint.source),
        "reason": constraint.reason,
    }


def _tensor_lines(tensors: Mapping[str, TensorReport]) -> list[str]:
    return columns([(name, str(x)) for name, x in tensors.items()])


def _condition_lines(conditions: Sequence[Constraint]) -> list[str]:
    return columns([(dims.to_text(c.condition), f"{c.source}: {c.reason}") for c in conditions])
