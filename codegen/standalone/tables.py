"""What a library knows about its model beside the steps: the header's constants, and `program()`."""

from collections.abc import Iterable, Sequence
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
    symbols, inputs = input_dims(signature.graph), signature.graph.inputs
    formulas = Formulas({symbol: size(k, range(LARGEST_SIZE + 1)) for k, symbol in enumerate(symbols)})

    def function(parts: Iterable[Dim | Condition], result: str) -> str:
        out = Function(numbers := list(map(formulas, parts)))
        out.line(
            f"return {result}{{{out.values(numbers)}}};" if result else f"return bool({out.values(numbers)});"
        )
        return f"[](const Sizes& s) {{ {' '.join(map(str.strip, out.lines))} }}"

    def tensor(name: str, x: Value) -> str:
        facts = f"{string(name)}, {string(x.dtype.name)}, {x.dtype.itemsize}, {x.rank}"
        return f"{{{facts}}}, {function(x.shape, 'std::vector<Int>')}"

    def place(symbol: Dim) -> str:
        return next(f"{k}, {x.shape.index(symbol)}" for k, x in enumerate(inputs) if symbol in x.shape)

    in_range = "[](const Sizes& s) {{ return s[{0}] >= 0 && s[{0}] < {1}; }}"
    tables = {
        "dims": [f"{string(symbol.name)}, {place(symbol)}" for symbol in symbols],
        **{
            f"{kind.lower()}s": [tensor(*x) for x in members] for kind, members in signature.tensors().items()
        },
        "constraints": [
            *(
                f'{in_range.format(k, LARGEST_SIZE + 1)}, "sizes must be from 0 to 2^40"'
                for k in range(len(symbols))
            ),
            *(f"{function([condition], '')}, {string(text)}" for condition, text in signature.constraints()),
        ],
        "cases": [
            f"{function([dims.all_of(*case.guards)], '')}, case_{k}, "
            f"{{{', '.join(map(string, case.program.memory.checks))}}}"
            for k, case in enumerate(cases)
        ],
        "kernels": [f'{x.name}, "{x.name}", {str(faults).lower()}' for x, (_, faults) in kernels.items()],
    }
    target = (*limits.capability, limits.shared_bytes_per_block)
    lines = [
        *(f'extern "C" void {source.name}();' for source in kernels),
        *(f"void case_{k}(Call&, const Sizes&);" for k in range(len(cases))),
        "",
        "const Program& program() {",
        "  static const Program it = {",
        f"    {{{', '.join(map(str, target))}, {{{limits.grid[0]}, {limits.grid[1]}}}}},",
    ]
    for title, rows in tables.items():
        lines += [f"    {{  // The {title}.", *(f"      {{{row}}}," for row in rows), "    },"]
    sizes = f"{WORKSPACE_BYTES}, {weights.nbytes}, {string(weights.heading)}, {weights.crc32}u"
    return "\n".join([*lines, f"    {sizes}}};", "  return it;", "}\n"])
