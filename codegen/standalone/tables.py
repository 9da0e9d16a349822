"""What a library knows about its model beside the steps: the header's constants, and `program()`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap
from typing import NamedTuple

from ...lowering.limits import DeviceLimits
from ...shapes import dims
from ...shapes.dims import Condition, Dim
from ...shapes.graph import Graph, Value
from ..plan import WORKSPACE_BYTES
from ..ranges.cases import Covered, Refused
from ..ranges.expressions import size
from ..ranges.formulas import Formulas
from ..ranges.space import LARGEST_SIZE, Ranges, input_dims, within
from .schedules import Kernels
from .spelling import Function, constants, string
from .weights import Weights


class Signature(NamedTuple):
    graph: Graph
    inputs: Sequence[str]
    outputs: Sequence[str]
    ranges: Ranges
    refused: Sequence[Refused] = ()

    def tensors(self) -> dict[str, list[tuple[str, Value]]]:
        return {
            "INPUT": list(zip(self.inputs, self.graph.inputs, strict=True)),
            "OUTPUT": list(zip(self.outputs, self.graph.outputs, strict=True)),
        }

    def constraints(self) -> list[tuple[Condition, str]]:
        """Constraints were derived under the assumptions, so those come first."""
        graph, found = self.graph, []
        for verb, stated in (("assumes", graph.assumptions), ("requires", graph.constraints)):
            found += [(x.condition, f"{x.source} {verb} {dims.to_text(x.condition)}") for x in stated]
        for symbol, sizes in self.ranges.items():
            text = f"the library was made for {dims.to_text(symbol)} from {sizes[0]} to {sizes[-1]}"
            found.append((within(symbol, sizes), text + f" in steps of {sizes.step}" * (sizes.step > 1)))
        return found + [(dims.negate(dims.all_of(*case.guards)), case.reason) for case in self.refused]


def declarations(signature: Signature, prefix: str) -> str:
    """An enumeration of the dims, of the inputs and of the outputs."""
    kinds = {"DIM": [(symbol.name, string(symbol.name)) for symbol in input_dims(signature.graph)]}
    for kind, tensors in signature.tensors().items():
        kinds[kind] = [(name, f"{string(name)}: {string(str(x.type))[1:-1]}") for name, x in tensors]
    lines = []
    for kind, members in kinds.items():
        words = zip(constants(name for name, _ in members), members, strict=True)
        listed = (f"  {prefix}_{kind}_{word}, /* {note} */" for word, (_, note) in words)
        lines += ["enum {", *listed, f"  {prefix}_{kind}S", "};", ""]
    lines += (f"/* {string(text)[1:-1]} */" for _, text in signature.constraints())
    return "\n".join(lines).rstrip()


def program_text(
    signature: Signature, cases: Sequence[Covered], kernels: Kernels, weights: Weights, limits: DeviceLimits
) -> str:
    """The members of `Program`, in its order."""
    rows, tensors = _Rows(signature.graph), signature.tensors()
    tables = {
        "dims": map(rows.dim, rows.symbols),
        "inputs": starmap(rows.tensor, tensors["INPUT"]),
        "outputs": starmap(rows.tensor, tensors["OUTPUT"]),
        "constraints": [*rows.bounds(), *starmap(rows.constraint, signature.constraints())],
        "cases": starmap(rows.case, enumerate(cases)),
        "kernels": (f'{x.name}, "{x.name}", {str(faults).lower()}' for x, (_, faults) in kernels.items()),
    }
    (major, minor), (columns, lines, _) = limits.capability, limits.grid
    text = [
        *(f'extern "C" void {source.name}();' for source in kernels),
        *(f"void case_{k}(Call&, const Sizes&);" for k in range(len(cases))),
        "",
        "const Program& program() {",
        "  static const Program it = {",
        f"    {{{major}, {minor}, {limits.shared_bytes_per_block}, {{{columns}, {lines}}}}},",
    ]
    for title, table in tables.items():
        text += [f"    {{  // The {title}.", *(f"      {{{row}}}," for row in table), "    },"]
    rest = f"{WORKSPACE_BYTES}, {weights.nbytes}, {string(weights.heading)}, {weights.crc32}u"
    return "\n".join([*text, f"    {rest}}};", "  return it;", "}\n"])


class _Rows:
    """The members of each kind of row. Their formulas hold at all sizes, and not only in one case."""

    def __init__(self, graph: Graph) -> None:
        self.symbols, self._inputs = input_dims(graph), graph.inputs
        self._formulas = Formulas({x: size(k, range(LARGEST_SIZE + 1)) for k, x in enumerate(self.symbols)})

    def dim(self, symbol: Dim) -> str:
        position, x = next((k, x) for k, x in enumerate(self._inputs) if symbol in x.shape)
        return f"{string(symbol.name)}, {position}, {x.shape.index(symbol)}"

    def tensor(self, name: str, x: Value) -> str:
        facts = f"{string(name)}, {string(x.dtype.name)}, {x.dtype.itemsize}, {x.rank}"
        return f"{{{facts}}}, {self._function('std::vector<Int>{{{}}}', x.shape)}"

    def bounds(self) -> Iterator[str]:
        """What all other formulas take for granted."""
        for k in range(len(self.symbols)):
            holds = f"[](const Sizes& s) {{ return s[{k}] >= 0 && s[{k}] < {LARGEST_SIZE + 1}; }}"
            yield f'{holds}, "sizes must be from 0 to 2^{LARGEST_SIZE.bit_length() - 1}"'

    def constraint(self, condition: Condition, text: str) -> str:
        return f"{self._function('bool({})', [condition])}, {string(text)}"

    def case(self, number: int, case: Covered) -> str:
        faults = ", ".join(map(string, case.program.memory.checks))
        return f"{self._function('bool({})', [dims.all_of(*case.guards)])}, case_{number}, {{{faults}}}"

    def _function(self, result: str, parts: Iterable[Dim | Condition]) -> str:
        out = Function(numbers := list(map(self._formulas, parts)))
        out.line(f"return {result.format(out.values(numbers))};")
        return f"[](const Sizes& s) {{ {' '.join(map(str.strip, out.lines))} }}"
