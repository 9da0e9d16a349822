"""The kinds of line. Each function writes one expression, which NumPy may yet refuse."""

from collections.abc import Callable
from typing import NamedTuple

from .._choices import NoChoiceError
from .chooser import Chooser, Operand

Writer = Callable[[Chooser], str]
_PRODUCT_PAIRS = 500  # A product's operands may have this many pairs of elements, for each one of the budget.


class Kind(NamedTuple):
    write: Writer
    rounds: bool
    ends: bool  # Whether no line may follow it.


class Kinds(list[Kind]):
    """Each as often as its weight. Programs shrink towards the first."""

    def line(
        self, weight: int = 1, *, rounds: bool = False, ends: bool = False
    ) -> Callable[[Writer], Writer]:
        def register(write: Writer) -> Writer:
            self.extend([Kind(write, rounds, ends)] * weight)
            return write

        return register


KINDS = Kinds()


# Elementwise ops


@KINDS.line(6)
def _arithmetic(c: Chooser) -> str:
    x = c.operand()
    y = c.beside(x)
    return c.among(f"{x} + {y}", f"{x} - {y}", f"{x} * {y}", f"np.maximum({x}, {y})")


@KINDS.line(2)
def _unary(c: Chooser) -> str:
    x = c.operand(lambda x: x.kind != "b")
    return c.among(f"-{x}", f"abs({x})", f"{x} * 2", f"{x} + 1", f"{x} ** 2", f"np.maximum({x}, 0)")


@KINDS.line(3, rounds=True)
def _smooth(c: Chooser) -> str:
    x = c.floats()
    y = c.beside(x, lambda y: y.is_float)
    return c.among(
        f"np.tanh({x})",
        f"np.exp(-abs({x}))",
        f"ops.sigmoid({x})",
        f"ops.gelu({x}, approximate={c.among(True, False)})",
        f"{x} / (abs({y}) + 1)",
        f"{x} * 0.3 + {y}",
    )


@KINDS.line(2)
def _where(c: Chooser) -> str:
    x = c.exact()
    y = c.beside(x)
    return f"np.where({x} > {c.beside(x, lambda z: z.exact) if c.among(0, 1) else 0}, {y}, {c.among(x, 2)})"


@KINDS.line()
def _compare(c: Chooser) -> str:
    x = c.exact()
    return f"{x} {c.among('<', '==', '>=')} {c.beside(x, lambda y: y.exact)}"


@KINDS.line(2)
def _cast(c: Chooser) -> str:
    x = c.operand()
    targets = ["f32", "f32", "f16", "bf16", "f64"] + ["np.int32", "np.int64", "bool"] * x.exact
    return f"{x}.astype({c.among(*targets)})"


@KINDS.line()
def _positions(c: Chooser) -> str:
    x = c.operand()
    axis = c.axis(x)
    counted = c.among("ops.arange({})", "np.arange(int({}))").format(f"{x}.shape[{axis}]")
    return f"{x} + ({counted} % 7).astype({x}.dtype)[:, {'None, ' * (x.rank - axis - 1)}]"


# Views


@KINDS.line(3)
def _transpose(c: Chooser) -> str:
    x = c.operand()
    return f"{x}.transpose({c.shuffled(range(x.rank))})"


@KINDS.line(4)
def _subscript(c: Chooser) -> str:
    x = c.operand()
    options = "1:", ":-1", "::2", "::-1", "1::3", "-2::-2", ":4", "-3:", "2:7", "0", "-1", "None, :", ":1"
    return f"{x}[{''.join(c.among(':', c.among(*options)) + ', ' for _ in range(x.rank))}...]"


@KINDS.line()
def _half_of_an_axis(c: Chooser) -> str:
    x = c.operand()
    axis = c.axis(x)
    middle = f"{x}.shape[{axis}] // 2"
    return f"{x}[{':, ' * axis}{c.among(f':{middle}', f'{middle}:', f'{middle}:2 * ({middle})')}]"


@KINDS.line(2)
def _merge_axes(c: Chooser) -> str:
    x = c.operand()
    k = c.below(x.rank - 1)
    merged = f"{x}.shape[{k}] * {x}.shape[{k + 1}], "
    return f"{x}.reshape({x.sizes(range(k))}{merged}{x.sizes(range(k + 2, x.rank))})"


@KINDS.line(2)
def _split_axis(c: Chooser) -> str:
    x, factor = c.operand(), c.among(2, 3, 4)
    k = c.axis(x)
    count = f"{x}.shape[{k}] // {factor}"
    whole = x if all(s[k] % factor == 0 for s in x.shapes) else f"{x}[{':, ' * k}:{count} * {factor}]"
    parts = c.among(f"{count}, {factor}, ", f"{factor}, {count}, ")
    return f"{whole}.reshape({x.sizes(range(k))}{parts}{x.sizes(range(k + 1, x.rank))})"


@KINDS.line(2)
def _reshape(c: Chooser) -> str:
    x = c.operand()
    y = c.operand(lambda y: y.counts == x.counts)
    return f"{x}.reshape(({y.sizes(c.shuffled(range(y.rank)))}))"


@KINDS.line(2)
def _fix_sizes(c: Chooser) -> str:
    """A size that is read becomes a literal, as most are in an exported model."""
    x = c.operand()
    sizes = (c.among("int({})", "int({})", "{}").format(f"{x}.shape[{k}]") for k in range(x.rank))
    return f"{x}.reshape([{', '.join(sizes)}])"


@KINDS.line()
def _broadcast(c: Chooser) -> str:
    x = c.operand()
    return c.among(f"np.broadcast_to({x}, {c.beside(x)}.shape)", f"np.broadcast_to({x}, (3, *{x}.shape))")


@KINDS.line(2)
def _rearrange(c: Chooser) -> str:
    x = c.operand()
    axis = c.axis(x)
    return c.among(
        f"np.roll({x}, {c.among(1, -2, 5)}, {axis})",
        f"np.repeat({x}, {c.among(2, 3)}, {axis})",
        f"np.tile({x}, 2)",
        f"np.tril({x})",
        f"np.diagonal({x}, {c.among(0, 1)}, -2, -1)",
    )


@KINDS.line(3)
def _concatenate(c: Chooser) -> str:
    x = c.operand()
    axis = c.axis(x)

    def others(y: Operand) -> object:
        return y.rank, y.kind, [shape[:axis] + shape[axis + 1 :] for shape in y.shapes]

    parts = [x, *(c.operand(lambda y: others(y) == others(x)) for _ in range(c.among(1, 1, 2, 4)))]
    join = c.among("concatenate", "concatenate", "stack")
    return f"np.{join}([{', '.join(map(str, c.shuffled(parts)))}], {axis})"


@KINDS.line(2)
def _pad(c: Chooser) -> str:
    x = c.operand()
    widths = [(c.among(0, 0, 1, 4), c.among(0, 0, 1, 3)) for _ in range(x.rank)]
    return f"np.pad({x}, {widths}, {c.among('constant_values=1', 'mode=' + repr('edge'))})"


@KINDS.line(3)
def _gather(c: Chooser) -> str:
    x, ids = c.operand(), c.operand(lambda y: y.exact and y.rank <= 3)
    axis = c.axis(x)
    size = f"{x}.shape[{axis}]"
    if not all(shape[axis] for shape in x.shapes):
        raise NoChoiceError
    count = max(a // shape[axis] * b for a, shape, b in zip(x.extents, x.shapes, ids.extents, strict=True))
    numbers = ids if count <= c.most_elements else "ops.arange(5)"
    index = c.among(
        f"({numbers} * 3).astype(np.int64) % {size}", f"ops.arange({size}) // 2", f"-1 - ops.arange({size})"
    )
    return f"np.take({x}, {index}, {axis})"


@KINDS.line()
def _gather_extremes(c: Chooser) -> str:
    x = c.exact()
    y, axis = c.operand(lambda y: y.shapes == x.shapes), c.axis(x)
    return f"np.take_along_axis({y}, {x}.argmax({axis}, keepdims=True), {axis})"


# Reductions, scans, sorts and products


@KINDS.line(5)
def _reduce(c: Chooser) -> str:
    x = c.operand()
    return f"{x}.{c.among('sum', 'sum', 'max', 'min')}({c.axes(x)}, {c.keepdims()})"


@KINDS.line()
def _rank(c: Chooser) -> str:
    x = c.exact()
    return f"{x}.{c.among('argmax', 'argmin', 'any', 'all')}({c.axis(x)}, {c.keepdims()})"


@KINDS.line(2, rounds=True)
def _moments(c: Chooser) -> str:
    x = c.floats()
    return f"{c.among('np.mean', 'np.var', 'ops.logsumexp')}({x}, {c.axes(x)}, {c.keepdims()})"


@KINDS.line(4, rounds=True)
def _normalize(c: Chooser) -> str:
    x = c.floats()
    axes = c.axes(x)
    return c.among(
        f"ops.softmax({x}, {axes})",
        f"ops.log_softmax({x}, {axes})",
        f"ops.layer_norm({x}, {axes}, epsilon=0.5)",
        f"ops.rms_norm({x}, {axes}, epsilon=0.5)",
        f"{x} - {x}.mean({axes}, keepdims=True)",
    )


@KINDS.line()
def _ordered(c: Chooser) -> str:
    x = c.operand()
    return f"np.{c.among('cumsum', 'cumsum', 'sort')}({x}, {c.axis(x)})"


@KINDS.line(2)
def _matmul(c: Chooser) -> str:
    x = c.operand(lambda x: x.kind != "b")
    y = c.operand(lambda y: y.kind == x.kind and y.rank > 0)
    if max(a * b for a, b in zip(x.extents, y.extents, strict=True)) > _PRODUCT_PAIRS * c.most_elements:
        raise NoChoiceError
    return c.among(f"{x} @ {y}", f"{x} @ {y}.mT", f"{x}.mT @ {y}")
