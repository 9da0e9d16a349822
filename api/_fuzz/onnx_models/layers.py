"""Random ONNX models in which products, attention, images, ordered ops and flow meet.

Every tensor has rank 4, and every size from 1 is valid.
"""

from random import Random
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto, helper

from .writer import OPEN_END, Shape, Tensor, Writer, declared

_INPUTS: dict[str, Shape] = {"x": ("b", 8, "h", "w"), "y": ("b", 2, "h", 8), "z": (1, 2, "w", 8)}


class _Layers(Writer):
    def __init__(self, chance: Random) -> None:
        super().__init__(chance, _INPUTS)
        self.rng = np.random.default_rng(chance.getrandbits(32))

    def weight(self, *shape: int, scale: float = 0.4) -> Any:
        array = self.rng.normal(0, scale, shape).astype(np.float32)
        form = self.chance.randrange(5)
        if form == 0:
            return self.op("Transpose", array.T.copy())
        return self.op("Mul", array, 0.75) if form == 1 else array

    def like(self, x: Tensor) -> Tensor:
        """A tensor that broadcasts to `x`, which may be `x`."""
        return self.chance.choice([y for y in self.known if _broadcasts(y.shape, x.shape)] or [x])

    def positions(self, x: Tensor, axis: int) -> str:
        return self.op("Range", 0, self.size(x, axis), 1)

    def unary(self, x: Tensor) -> Tensor:
        return Tensor(self.op(self.chance.choice(["Relu", "Tanh", "Neg", "Sigmoid", "Identity"]), x), x.shape)

    def binary(self, x: Tensor) -> Tensor:
        kind = self.chance.choice(["Add", "Add", "Sub", "Mul", "Max"])
        return Tensor(self.op(kind, *self.chance.sample([x, self.like(x)], 2)), x.shape)

    def other_type(self, x: Tensor) -> Tensor:
        wide = self.op("Cast", x, to=TensorProto.DOUBLE)
        return Tensor(self.op("Cast", self.op("Add", wide, wide), to=TensorProto.FLOAT), x.shape)

    def transpose(self, x: Tensor) -> Tensor:
        order = self.chance.choice([(0, 1, 3, 2), (0, 2, 1, 3), (0, 2, 3, 1), (0, 3, 1, 2), (1, 0, 2, 3)])
        return Tensor(self.op("Transpose", x, perm=order), tuple(x.shape[k] for k in order))

    def reverse(self, x: Tensor) -> Tensor:
        return Tensor(self.op("Slice", x, [-1], [-OPEN_END], [self.chance.randrange(4)], [-1]), x.shape)

    def roll(self, x: Tensor) -> Tensor:
        axis = self.chance.randrange(4)
        parts = self.op("Slice", x, [1], [OPEN_END], [axis]), self.op("Slice", x, [0], [1], [axis])
        return Tensor(self.op("Concat", *parts, axis=axis), x.shape)

    def join(self, x: Tensor) -> Tensor:
        axis = self.chance.randrange(4)
        y = self.chance.choice([y for y in self.known if _with(y.shape, axis, 0) == _with(x.shape, axis, 0)])
        size = _sum(x.shape[axis], y.shape[axis])
        return Tensor(self.op("Concat", x, y, axis=axis), _with(x.shape, axis, size))

    def reduce(self, x: Tensor) -> Tensor:
        axis = self.chance.randrange(4)
        total = self.op("Tanh", self.op("Mul", self.op("ReduceSum", x, [axis]), 0.125))
        return Tensor(total, _with(x.shape, axis, 1))

    def softmax(self, x: Tensor) -> Tensor:
        return Tensor(self.op("Softmax", x, axis=self.chance.randrange(4)), x.shape)

    def first(self, x: Tensor) -> Tensor:
        axis = self.chance.randrange(4)
        return Tensor(self.op("Gather", x, [self.chance.choice([0, -1])], axis=axis), _with(x.shape, axis, 1))

    def reshape(self, x: Tensor) -> Tensor:
        """The same elements, with two axes' sizes swapped."""
        order = self.chance.choice([[0, 1, 3, 2], [0, 2, 1, 3], [1, 0, 2, 3]])
        y = self.op("Reshape", x, self.size(x, order), allowzero=1)
        return Tensor(y, tuple(x.shape[k] for k in order))

    def shift(self, x: Tensor) -> Tensor:
        axis = self.chance.randrange(4)
        padded = self.op("Pad", x, [1, 0], 0.5, [axis], mode=self.chance.choice(["constant", "edge"]))
        return Tensor(self.op("Slice", padded, [0], [-1], [axis]), x.shape)

    def norm(self, x: Tensor) -> Tensor | None:
        if _fixed(channels := x.shape[1]) and channels % 2 == 0:
            groups = self.op("Reshape", x, [0, 2, -1])
            y = self.op("InstanceNormalization", groups, self.weight(2), self.weight(2), epsilon=0.1)
            return Tensor(self.op("Reshape", y, self.op("Shape", x)), x.shape)
        if not _fixed(width := x.shape[3]):
            return None
        return Tensor(self.op("LayerNormalization", x, self.weight(width), epsilon=0.1), x.shape)

    def linear(self, x: Tensor) -> Tensor | None:
        if not _fixed(depth := x.shape[3]):
            return None
        width = self.chance.choice([depth, depth, 8, 5, 1])
        y = Tensor(self.op("MatMul", x, self.weight(depth, width)), _with(x.shape, 3, width))
        return self._epilogue(y, self.weight(width))

    def _epilogue(self, y: Tensor, bias: Any) -> Tensor:
        for operand in bias, self.like(y):
            y = Tensor(self.op("Add", y, operand), y.shape) if self.flip() else y
        return Tensor(self.op("Relu", y), y.shape) if self.flip() else y

    def attention(self, q: Tensor) -> Tensor:
        def fits(y: Tensor, axis: int, size: Any) -> bool:
            return y.shape[axis] == size and _broadcasts(y.shape[:2], q.shape[:2])

        k = self.chance.choice([y for y in self.known if fits(y, 3, q.shape[3])])
        v = self.chance.choice([y for y in self.known if fits(y, 2, k.shape[2])])
        product = self.op("MatMul", q, self.op("Transpose", k, perm=(0, 1, 3, 2)))
        scores = Tensor(self.op("Mul", product, 0.125), (*q.shape[:3], k.shape[2]))
        shown = [scores]
        if self.flip():
            scores = Tensor(self.op("Add", scores, self.like(shown[0]) if self.flip() else 1.0), scores.shape)
        mask = self.chance.choice([None, "LessOrEqual", "Less"])  # The last hides all of the first row.
        if mask:
            rows = self.op("Unsqueeze", self.positions(q, 2), [1])
            visible = self.op(mask, self.positions(k, 2), rows)
            scores = Tensor(self.op("Where", visible, scores, -np.inf), scores.shape)
        axis = 3 if mask or self.chance.random() < 0.8 else 2
        weights = self.op("Softmax", scores, axis=axis)
        if mask == "Less":
            weights = self.op("Where", self.op("IsNaN", weights), 0.0, weights)
        if self.chance.random() < 0.15:
            self.known.append(self.chance.choice([*shown, Tensor(weights, shown[0].shape)]))
        return Tensor(self.op("MatMul", weights, v), _with(q.shape, 3, v.shape[3]))

    def convolution(self, x: Tensor) -> Tensor | None:
        if not _fixed(channels := x.shape[1]):
            return None
        groups, side = self.chance.choice([1, 1, channels]), self.chance.choice([1, 3])
        filters = channels if groups > 1 else self.chance.choice([channels, 8, 3])
        stride = self.chance.choice([1, 1, 2])
        weight = self.weight(filters, channels // groups, side, side, scale=0.4 / side)
        y = self.op("Conv", x, weight, group=groups, pads=[side // 2] * 4, strides=[stride] * 2)
        shape = (x.shape[0], filters, *(_strided(dim, stride) for dim in x.shape[2:]))
        return self._epilogue(Tensor(y, shape), self.weight(filters, 1, 1))

    def deconvolution(self, x: Tensor) -> Tensor | None:
        if not _fixed(channels := x.shape[1]):
            return None
        side = self.chance.choice([2, 4])
        options = {"strides": [2, 1], "pads": [side // 4, 1] * 2}
        y = self.op("ConvTranspose", x, self.weight(channels, 8, side, 3, scale=0.1), **options)
        return Tensor(y, (x.shape[0], 8, _sum(x.shape[2], x.shape[2]), x.shape[3]))

    def pool(self, x: Tensor) -> Tensor:
        kind, stride = self.chance.choice(["MaxPool", "AveragePool"]), self.chance.choice([1, 2])
        y = self.op(kind, x, kernel_shape=[3, 3], pads=[1] * 4, strides=[stride] * 2)
        return Tensor(y, (*x.shape[:2], *(_strided(dim, stride) for dim in x.shape[2:])))

    def resize(self, x: Tensor) -> Tensor:
        y = self.op(
            "Resize",
            x,
            "",
            np.array([1, 1, 2, 1], np.float32),
            mode=self.chance.choice(["nearest", "linear"]),
        )
        return Tensor(y, _with(x.shape, 2, _sum(x.shape[2], x.shape[2])))

    def scan(self, x: Tensor) -> Tensor:
        options = {"exclusive": self.flip(), "reverse": self.flip()}
        y = self.op("CumSum", x, self.chance.randrange(4), **options)
        return Tensor(self.op("Mul", y, 0.25) if self.flip() else y, x.shape)

    def top_k(self, x: Tensor) -> Tensor:
        axis = self.chance.randrange(4)
        size = self.chance.choice([1, x.shape[axis]])
        k = [1] if size == 1 else self.op("Shape", x, start=axis, end=axis + 1)
        values, places = self.op_with(2, "TopK", x, k, axis=axis, largest=self.flip())
        y = values if self.flip() else self.op("GatherElements", x, places, axis=axis)
        return Tensor(y, _with(x.shape, axis, size))

    def scatter(self, x: Tensor) -> Tensor:
        axis, reduction = self.chance.randrange(4), self.chance.choice(["none", "add", "max"])
        places = self.positions(x, axis)
        places = self.op("Sub", -1, places) if reduction == "none" else self.op("Div", places, 2)
        if axis == 0 and self.flip():
            updates = self.op("Slice", self.op("Expand", self.like(x), self.op("Shape", x)), [0], [2])
            rows = self.op("Unsqueeze", self.op("Slice", places, [0], [2]), [1])
            return Tensor(self.op("ScatterND", x, rows, updates, reduction=reduction), x.shape)
        places = self.op("Unsqueeze", places, [k for k in range(4) if k != axis])
        spread = (self.op("Expand", y, self.op("Shape", x)) for y in (places, self.like(x)))
        operands = [self.op("Slice", y, [0], [3], [axis]) for y in spread]
        return Tensor(self.op("ScatterElements", x, *operands, axis=axis, reduction=reduction), x.shape)

    def recurrence(self, x: Tensor) -> Tensor | None:
        if not _fixed(depth := x.shape[3]):
            return None
        kind, gates = self.chance.choice([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
        weights = self.weight(2, gates * 8, depth), self.weight(2, gates * 8, 8, scale=0.2)
        steps = self.op("ReduceMean", x, [1], keepdims=0)
        y = self.op(kind, steps, *weights, hidden_size=8, direction="bidirectional")
        return Tensor(y, (x.shape[0], 2, x.shape[2], 8))

    def branch(self, x: Tensor) -> Tensor:
        total = self.op("ReduceSum", "z", keepdims=0)
        test = self.op("Greater", *((total, 0.0) if self.flip() else (self.size(x, 2), 3)))
        sides = {side: self._body(x, [], []) for side in ("then_branch", "else_branch")}
        return Tensor(self.op("If", test, **sides), x.shape)

    def loop(self, x: Tensor) -> Tensor:
        turn, goes_on, state = (self.fresh("state") for _ in range(3))
        inputs = [declared(turn, (), TensorProto.INT64), declared(goes_on, (), TensorProto.BOOL)]
        body = self._body(Tensor(state, x.shape), [*inputs, declared(state, [None] * 4)], inputs[1:])
        return Tensor(self.op("Loop", self.op("Mod", self.size("x", 3), 3), "", x, body=body), x.shape)

    def _body(self, x: Tensor, inputs: list[ValueInfoProto], outputs: list[ValueInfoProto]) -> GraphProto:
        """A subgraph whose last result has the shape of `x`."""
        outer, known = self.nodes, self.known
        self.nodes, self.known = [], [*known, x]
        self.grow(2, _STRAIGHT)
        last = next(y for y in reversed(self.known) if y.shape == x.shape)
        outputs = [*outputs, declared(self.op("Tanh", last), [None] * 4)]
        nodes, self.nodes, self.known = self.nodes, outer, known
        return helper.make_graph(nodes, "body", inputs, outputs)


_STRAIGHT = (
    "unary", "binary", "binary", "other_type", "transpose", "reverse", "roll", "join", "reduce", "softmax",
    "linear", "linear", "attention", "attention", "convolution", "convolution", "pool", "resize", "scan",
    "top_k", "scatter", "scatter", "recurrence", "first", "reshape", "shift", "norm", "deconvolution",
)  # fmt: skip


def random_layers(chance: Random, steps: int = 5) -> ModelProto:
    """Its outputs are its last tensor and up to two others, which may be inputs."""
    writer = _Layers(chance)
    last = writer.grow(steps, (*_STRAIGHT, "branch", "loop"))[-1]
    return writer.model(list(dict.fromkeys([last, *chance.sample(writer.known, chance.randrange(3))])))


def _fixed(*dims: Any) -> bool:
    return all(isinstance(dim, int) for dim in dims)


def _with(shape: Shape, axis: int, size: Any) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _broadcasts(shape: Shape, target: Shape) -> bool:
    return all(dim in (1, other) for dim, other in zip(shape, target, strict=True))


def _sum(first: Any, second: Any) -> Any:
    return first + second if _fixed(first, second) else f"({first}+{second})"


def _strided(dim: Any, stride: int) -> Any:
    return dim if stride == 1 else -(-dim // stride) if _fixed(dim) else f"ceil({dim}/{stride})"
