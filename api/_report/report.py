"""`infer`: the shape of every tensor of a model, and the input sizes that the model accepts."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from onnx import ModelProto, TypeProto
from sympy import Symbol

from dimfuse._loading import ModelLike, load
from dimfuse._report.conditions import parse_condition
from dimfuse._report.lineage import Lineage
from dimfuse._report.tables import as_json, as_table, dtype_name
from dimfuse._sizes import as_size, named_sizes, require_dims
from dimfuse._text import columns, printable, section
from dimfuse.lowering.sharding.marks import has_placements
from dimfuse.shapes import dims
from dimfuse.shapes.dims import Condition, Dim, Facts
from dimfuse.shapes.dtypes import DType
from dimfuse.shapes.errors import InputError, UnsupportedError
from dimfuse.shapes.from_onnx import ModelFile, OnnxProgram, annotated
from dimfuse.shapes.from_onnx.inputs import is_nameless
from dimfuse.shapes.from_onnx.values import Container
from dimfuse.shapes.frontend import Composite, Equality, Program, Translation, Unknown
from dimfuse.shapes.graph import Constraint, DataSize, Value
from dimfuse.shapes.tensor import Shape, TensorType, shape_text

if TYPE_CHECKING:
    from dimfuse._mesh.inferring import Distribution


@dataclass(frozen=True, slots=True)
class TensorReport:
    """An exact type. Otherwise `dtype` and `shape` are None, and one of the other fields says why."""

    dtype: DType | None
    shape: Shape | None
    why_unknown: str | None = None
    container: str | None = None
    """For a sequence, an optional or a map, its type: ``sequence(n, float32[batch, ?])``."""

    def __str__(self) -> str:
        if self.shape is None:
            return self.container or "unknown"
        return f"{dtype_name(self.dtype)}{shape_text(self.shape)}"

    def __repr__(self) -> str:
        return f"<{self}: {self.why_unknown}>" if self.why_unknown else f"<{self}>"


class Report(Mapping[str, TensorReport]):
    """Every tensor of a model, by name. Shapes hold wherever the constraints and the assumptions do."""

    inputs: Mapping[str, TensorReport]
    outputs: Mapping[str, TensorReport]
    dims: Mapping[str, Symbol]
    """The symbol of each input dim."""
    constraints: tuple[Constraint, ...]
    """What the model needs of its input dims in order to run."""
    assumptions: tuple[Constraint, ...]
    """What the formulas take for granted, although the model might run without it."""
    data_sizes: Mapping[str, DataSize]
    """The other symbols in its formulas, which stand for numbers that only running the model tells."""
    data_constraints: tuple[Constraint, ...]
    data_assumptions: tuple[Constraint, ...]
    equalities: tuple[Equality, ...]
    """The axes of a Paddle program's inputs that were given one dim, since its ops need them to be equal."""

    def __init__(self, program: Program, assumptions: Mapping[str, Condition]) -> None:
        self._program, self._assumptions = program, assumptions
        self._translation = translation = program.translate(assumptions, shapes_only=True)
        graph = translation.graph
        # What later nodes demand shortens earlier shapes too. Inputs keep the names that they declare.
        distinct = {x: described(x, graph.facts) for x in dict.fromkeys(translation.tensors.values())}
        self._tensors = {name: distinct[x] for name, x in translation.tensors.items()}
        for name in translation.inputs:
            if isinstance(x := translation.tensors[name], Value):
                self._tensors[name] = TensorReport(x.dtype, x.shape)
        self.inputs = MappingProxyType({name: self[name] for name in translation.inputs})
        self.outputs = MappingProxyType({name: self[name] for name in translation.outputs})
        self.dims = MappingProxyType({d.name: d for x in graph.inputs for d in x.shape if d.is_Symbol})
        self.constraints, self.data_constraints = _parted(translation.constraints)
        self.assumptions, self.data_assumptions = _parted(translation.assumptions)
        self.equalities = translation.equalities
        self.data_sizes = MappingProxyType(self._mentioned(graph.data_sizes, distinct.values()))

    def __getitem__(self, name: str) -> TensorReport:
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    @property
    def unknown(self) -> dict[str, str]:
        """The tensors that have no shape, each with the first cause of that."""
        return {name: x.why_unknown for name, x in self._tensors.items() if x.why_unknown is not None}

    @cached_property
    def distributed(self) -> Mapping[str, "Distribution"]:
        """The tensors of a Paddle program that lie on a mesh, with their placements and local shapes."""
        if not has_placements(self._translation.graph):
            return MappingProxyType({})
        from dimfuse._mesh.inferring import distributions

        return MappingProxyType(dict(distributions(self._program.translate(self._assumptions))))

    def evaluate(self, /, **sizes: int) -> dict[str, tuple[int | None, ...] | None]:
        """Every shape, given a size for each input dim. A dim that depends on data is None, unless given too.

        Raises `InputError` if the sizes break a constraint or an assumption.
        """
        symbols = {**self.dims, **{name: size.symbol for name, size in self.data_sizes.items()}}
        known = named_sizes(symbols, sizes)
        if missing := [name for name in self.dims if name not in sizes]:
            raise InputError(f"give a size for each of {missing} too")
        bounds = [Constraint(bound, x.source) for x in self.data_sizes.values() for bound in x.bounds]
        for verb, conditions in (
            ("assumes", (*self.assumptions, *self.data_assumptions)),
            ("requires", (*self.constraints, *self.data_constraints, *bounds)),
        ):
            for x in conditions:
                if dims.symbols_of(x.condition) <= known.keys() and not dims.holds(x.condition, known):
                    raise InputError(x.explain_failure(known, verb))

        def size_of(dim: Dim) -> int | None:
            return dims.evaluate(dim, known) if dims.symbols_of(dim) <= known.keys() else None

        return {name: x.shape and tuple(map(size_of, x.shape)) for name, x in self.items()}

    def why(self, tensor: str) -> str:
        """Where each dynamic dim of a tensor comes from, node by node back to the inputs."""
        if tensor not in self:
            close = get_close_matches(tensor, self, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"its outputs are {list(self.outputs)}"
            raise InputError(f"the model has no tensor {tensor!r}; {hint}")
        x, lineage = self[tensor], Lineage(self._program.block, self._translation)
        heading = printable(f"{tensor}  {x}" + (f", because of {x.why_unknown}" if x.why_unknown else ""))
        axes = [axis for axis, dim in enumerate(x.shape or ()) if not dim.is_Integer]
        return "\n\n".join([heading, *(section(f"Axis {k}", columns(lineage.of(tensor, k))) for k in axes)])

    def table(self, *, all: bool = False) -> str:
        """The inputs, outputs and conditions, and what is unknown; with `all`, every other tensor too."""
        return as_table(self, all)

    def to_json(self) -> dict[str, Any]:
        """What `dimfuse infer --json` prints, as plain Python data."""
        return as_json(self)

    def to_onnx(self) -> ModelProto:
        """A copy of the model with its `value_info` and outputs filled in."""
        types: dict[str, TensorType | TypeProto] = {}
        for name, item in self._translation.tensors.items():
            if (shape := self[name].shape) is not None and isinstance(item, Value):
                types[name] = TensorType(item.dtype, shape)
            elif isinstance(item, Container):
                types[name] = item.described(self._translation.graph.facts.simplify).proto
        return annotated(model_of(self).proto, types)

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        from dimfuse._view.notebook import report_html

        return report_html(self)

    def _mentioned(self, sizes: Sequence[DataSize], tensors: Iterable[TensorReport]) -> dict[str, DataSize]:
        """Those that a reader of the report meets. Many others lived only inside a loop."""
        if not sizes:
            return {}
        formulas = {x.condition for x in (*self.data_constraints, *self.data_assumptions)}
        words = set()
        for x in tensors:
            formulas.update(x.shape or ())
            words.update(re.findall(r"\w+", x.container or ""))
        symbols = set().union(*map(dims.symbols_of, formulas))
        kept = []
        for size in reversed(sizes):
            if size.symbol in symbols or size.symbol.name in words:
                kept.append(size)
                symbols.update(*map(dims.symbols_of, size.bounds))
        return {size.symbol.name: size for size in reversed(kept)}


def infer(
    model: ModelLike, *, dims: Mapping[str, int | str] | None = None, assume: str | Iterable[str] = ()
) -> Report:
    """The shapes of an ONNX model or a Paddle program: a path, or an `onnx.ModelProto`. It needs no weights.

    `dims` gives input dims a fixed size or another name. `assume` has conditions on the dims as they are
    then named, such as ``"h % 32 == 0"``. An op that dimfuse lacks costs only the tensors that depend on it.
    """
    program = load(model)
    if dims:
        require_dims(program.dims, dims)
        program = program.redeclared({name: _declared(name, new) for name, new in dims.items()})
    texts = [assume] if isinstance(assume, str) else assume
    return Report(program, {text: parse_condition(text, program.dims) for text in texts})


def described(x: Value | Composite | Unknown, facts: Facts) -> TensorReport:
    if isinstance(x, Value):
        return TensorReport(x.dtype, tuple(map(facts.simplify, x.shape)))
    if isinstance(x, Unknown):
        return TensorReport(None, None, x.reason)
    return TensorReport(None, None, container=x.text(facts.simplify))


def _declared(name: str, new: int | str) -> int | str:
    if not isinstance(new, str):
        return as_size(name, new)
    if is_nameless(new) or not new.isprintable():
        raise InputError(f"{new!r} cannot be the name of a dim")
    return new


def model_of(report: Report) -> ModelFile:
    """For dimfuse's own commands, as are the two below. None is part of the public interface."""
    if not isinstance(report._program, OnnxProgram):
        raise UnsupportedError(
            "only an ONNX model can be written with its shapes; "
            "for a Paddle program, use `dimfuse infer --json`"
        )
    return report._program.file


def program_of(report: Report) -> Program:
    return report._program


def translation_of(report: Report) -> Translation:
    return report._translation


def _parted(conditions: Sequence[Constraint]) -> tuple[tuple[Constraint, ...], tuple[Constraint, ...]]:
    """Those on the input dims alone, and those on sizes that depend on data."""
    return tuple(x for x in conditions if not x.on_data), tuple(x for x in conditions if x.on_data)
