"""The lines of random programs. Each function writes one expression, which NumPy may yet refuse."""

import math

import numpy as np

from dimfuse.shapes.dtypes import FLOATS

LINES = []
_MOST_BROADCAST = 100_000


def line(weight=1, keeps_exact=True):
    def register(write):
        write.keeps_exact = keeps_exact
        LINES.extend([write] * weight)
        return write

    return register


class Operand:
    def __init__(self, value):
        self.name, self.exact, self.shapes = value.name, value.exact, [x.shape for x in value.arrays]
        self.rank, self.is_float = value.arrays[0].ndim, value.arrays[0].dtype in FLOATS
        self.kind = value.arrays[0].dtype.kind

    def __str__(self):
        return self.name

    def sizes(self, axes):
        return "".join(f"{self}.shape[{axis}], " for axis in axes)


class Chooser:
    def __init__(self, random, values):
        self.random, self._operands = random, list(map(Operand, values))

    def among(self, *options):
        return self.random.choice(options)

    def operand(self, suits=lambda x: True):
        """Most often the latest, so that chains form."""
        found = list(filter(suits, self._operands))
        return found[-1] if self.random.random() < 0.55 else self.random.choice(found)

    def floats(self):
        return self.operand(lambda x: x.is_float)

    def exact(self):
        return self.operand(lambda x: x.exact)

    def beside(self, x, suits=lambda y: True):
        """One that broadcasts with `x`."""

        def fits(y):
            try:
                shapes = list(map(np.broadcast_shapes, x.shapes, y.shapes))
            except ValueError:
                return False
            return max(map(math.prod, shapes)) <= _MOST_BROADCAST and suits(y)

        found = list(filter(fits, self._operands))
        return self.random.choice([y for y in found if y is not x] or found)

    def axis(self, x):
        return self.random.randrange(x.rank)

    def axes(self, x):
        count = min(self.among(1, 1, 1, 2, 3), x.rank)
        return tuple(sorted(self.random.sample(range(x.rank), count)))

    def keepdims(self):
        return f"keepdims={self.random.random() < 0.6}"


# Views


@line(3)
def transpose(c):
    x = c.operand()
    return f"{x}.transpose({c.random.sample(range(x.rank), x.rank)})"


@line(4)
def subscript(c):
    x = c.operand()
    options = "1:", ":-1", "::2", "::-1", "1::3", "-2::-2", ":4", "-3:", "2:7", "0", "-1", "None, :", ":1"
    return f"{x}[{''.join(c.among(':', c.among(*options)) + ', ' for _ in range(x.rank))}...]"


@line()
def half_of_an_axis(c):
    x = c.operand()
    axis = c.axis(x)
    middle = f"{x}.shape[{axis}] // 2"
    return f"{x}[{':, ' * axis}{c.among(f':{middle}', f'{middle}:', f'{middle}:2 * ({middle})')}]"


@line(2)
def merge_axes(c):
    x = c.operand()
    k = c.random.randrange(x.rank - 1)
    merged = f"{x}.shape[{k}] * {x}.shape[{k + 1}], "
    return f"{x}.reshape({x.sizes(range(k))}{merged}{x.sizes(range(k + 2, x.rank))})"


@line(2)
def split_axis(c):
    x, factor = c.operand(), c.among(2, 3, 4)
    k = c.axis(x)
    count = f"{x}.shape[{k}] // {factor}"
    whole = x if all(s[k] % factor == 0 for s in x.shapes) else f"{x}[{':, ' * k}:{count} * {factor}]"
    parts = c.among(f"{count}, {factor}, ", f"{factor}, {count}, ")
    return f"{whole}.reshape({x.sizes(range(k))}{parts}{x.sizes(range(k + 1, x.rank))})"


@line(2)
def reshape(c):
    x = c.operand()
    y = c.operand(lambda y: list(map(math.prod, y.shapes)) == list(map(math.prod, x.shapes)))
    return f"{x}.reshape(({y.sizes(c.among(range(y.rank), c.random.sample(range(y.rank), y.rank)))}))"


@line(2)
def fix_sizes(c):
    """A size that is read becomes a literal, as most are in an exported model."""
    x = c.operand()
    sizes = (c.among("int({})", "int({})", "{}").format(f"{x}.shape[{k}]") for k in range(x.rank))
    return f"{x}.reshape([{', '.join(sizes)}])"


@line()
def broadcast(c):
    x = c.operand()
    return c.among(f"np.broadcast_to({x}, {c.beside(x)}.shape)", f"np.broadcast_to({x}, (3, *{x}.shape))")


@line(2)
def rearrange(c):
    x = c.operand()
    axis = c.axis(x)
    return c.among(
        f"np.roll({x}, {c.among(1, -2, 5)}, {axis})",
        f"np.repeat({x}, {c.among(2, 3)}, {axis})",
        f"np.tile({x}, 2)",
        f"np.tril({x})",
        f"np.diagonal({x}, {c.among(0, 1)}, -2, -1)",
    )


@line(3)
def concatenate(c):
    x = c.operand()
    axis = c.axis(x)

    def others(y):
        return y.rank, y.kind, [shape[:axis] + shape[axis + 1 :] for shape in y.shapes]

    parts = [x, *(c.operand(lambda y: others(y) == others(x)) for _ in range(c.among(1, 1, 2, 4)))]
    c.random.shuffle(parts)
    return f"np.{c.among('concatenate', 'concatenate', 'stack')}([{', '.join(map(str, parts))}], {axis})"


@line(2)
def pad(c):
    x = c.operand()
    widths = [(c.among(0, 0, 1, 4), c.among(0, 0, 1, 3)) for _ in range(x.rank)]
    return f"np.pad({x}, {widths}, {c.among('constant_values=1', 'mode=' + repr('edge'))})"


@line(3)
def gather(c):
    x, ids = c.operand(), c.operand(lambda y: y.exact and y.rank <= 3)
    axis = c.axis(x)
    size = f"{x}.shape[{axis}]"
    if not all(shape[axis] for shape in x.shapes):
        raise ValueError
    if max(math.prod(a) // a[axis] * math.prod(b) for a, b in zip(x.shapes, ids.shapes, strict=True)) > 1e5:
        ids = "ops.arange(5)"
    index = c.among(
        f"({ids} * 3).astype(np.int64) % {size}", f"ops.arange({size}) // 2", f"-1 - ops.arange({size})"
    )
    return f"np.take({x}, {index}, {axis})"


@line()
def gather_extremes(c):
    x = c.exact()
    y, axis = c.operand(lambda y: y.shapes == x.shapes), c.axis(x)
    return f"np.take_along_axis({y}, {x}.argmax({axis}, keepdims=True), {axis})"


# Elementwise ops


@line(6)
def arithmetic(c):
    x = c.operand()
    y = c.beside(x)
    return c.among(f"{x} + {y}", f"{x} - {y}", f"{x} * {y}", f"np.maximum({x}, {y})")


@line(2)
def unary(c):
    x = c.operand(lambda x: x.kind != "b")
    return c.among(f"-{x}", f"abs({x})", f"{x} * 2", f"{x} + 1", f"{x} ** 2", f"np.maximum({x}, 0)")


@line(3, keeps_exact=False)
def smooth(c):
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


@line(2)
def where(c):
    x = c.exact()
    y = c.beside(x)
    return f"np.where({x} > {c.beside(x, lambda z: z.exact) if c.among(0, 1) else 0}, {y}, {c.among(x, 2)})"


@line()
def compare(c):
    x = c.exact()
    return f"{x} {c.among('<', '==', '>=')} {c.beside(x, lambda y: y.exact)}"


@line(2)
def cast(c):
    x = c.operand()
    targets = ["f32", "f32", "f16", "bf16", "f64"] + ["np.int32", "np.int64", "bool"] * x.exact
    return f"{x}.astype({c.among(*targets)})"


@line()
def positions(c):
    x = c.operand()
    axis = c.axis(x)
    counted = c.among("ops.arange({})", "np.arange(int({}))").format(f"{x}.shape[{axis}]")
    return f"{x} + ({counted} % 7).astype({x}.dtype)[:, {'None, ' * (x.rank - axis - 1)}]"


# Reductions


@line(5)
def reduce(c):
    x = c.operand()
    return f"{x}.{c.among('sum', 'sum', 'max', 'min')}({c.axes(x)}, {c.keepdims()})"


@line()
def rank(c):
    x = c.exact()
    return f"{x}.{c.among('argmax', 'argmin', 'any', 'all')}({c.axis(x)}, {c.keepdims()})"


@line(2, keeps_exact=False)
def moments(c):
    x = c.floats()
    return f"{c.among('np.mean', 'np.var', 'ops.logsumexp')}({x}, {c.axes(x)}, {c.keepdims()})"


@line(4, keeps_exact=False)
def normalize(c):
    x = c.floats()
    axes = c.axes(x)
    return c.among(
        f"ops.softmax({x}, {axes})",
        f"ops.log_softmax({x}, {axes})",
        f"ops.layer_norm({x}, {axes}, epsilon=0.5)",
        f"ops.rms_norm({x}, {axes}, epsilon=0.5)",
        f"{x} - {x}.mean({axes}, keepdims=True)",
    )


@line(2)
def matmul(c):
    x = c.operand(lambda x: x.kind != "b")
    y = c.operand(lambda y: y.kind == x.kind and y.rank)
    if max(math.prod(a) * math.prod(b) for a, b in zip(x.shapes, y.shapes, strict=True)) > 2e7:
        raise ValueError
    return c.among(f"{x} @ {y}", f"{x} @ {y}.mT", f"{x}.mT @ {y}")
