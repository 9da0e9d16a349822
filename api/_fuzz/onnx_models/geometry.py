"""Random ONNX models of ops that compute shapes, and that accept only some sizes.

The writer follows ranks alone. Which sizes fit, if any, is for dimfuse and onnxruntime to agree on.
"""

from random import Random
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper

from .writer import OPEN_END, Tensor, Writer, declared

DIM_NAMES = "abcd"
_MOST_AXES = 5


class _Geometry(Writer):
    def among(self, *options: Any) -> Any:
        return self.chance.choice(options)

    def axis(self, x: Tensor) -> int:
        return self.chance.randrange(-len(x.shape), len(x.shape))

    def other(self, rank: int | None = None) -> Tensor:
        return self.chance.choice([y for y in self.known if rank in (None, len(y.shape))])

    def computed(self, depth: int = 2) -> Any:
        """One integer in a vector, which follows from sizes as it does in an exported model."""
        if not depth or self.flip():
            return self.size(y := self.other(), [self.axis(y)])
        kind, left = (
            self.among("Add", "Sub", "Sub", "Mul", "Div", "Mod", "Min", "Max"),
            self.computed(depth - 1),
        )
        is_number = kind in ("Mul", "Div", "Mod") or self.flip()
        return self.op(kind, left, [self.among(1, 2, 2, 3, 4)] if is_number else self.computed(0))

    def integer(self, *numbers: int) -> Any:
        return self.computed() if self.chance.random() < 0.3 else [self.among(*numbers)]

    def vector(self, parts: list[Any]) -> Any:
        if all(isinstance(part, list) for part in parts):
            return [number for part in parts for number in part]
        return self.op("Concat", *parts, axis=0)

    def one_among(self, x: Tensor, special: Any, usual: int) -> Any:
        place = self.chance.randrange(len(x.shape))
        return self.vector([special if k == place else [usual] for k in range(len(x.shape))])

    def broadcast(self, x: Tensor) -> Tensor:
        y = self.other()
        return _ranked(self.op(self.among("Add", "Max"), x, y), max(len(x.shape), len(y.shape)))

    def concat(self, x: Tensor) -> Tensor:
        return _like(x, self.op("Concat", x, self.other(len(x.shape)), axis=self.axis(x)))

    def split(self, x: Tensor) -> Tensor:
        count, axis = self.among(2, 2, 3), self.axis(x)
        if self.flip():
            return _like(x, self.among(*self.op_with(count, "Split", x, axis=axis, num_outputs=count)))
        first = self.integer(1, 2, 3)
        sizes = self.vector([first, self.op("Sub", self.size(x, [axis]), first) if self.flip() else [2]])
        return _like(x, self.among(*self.op_with(2, "Split", x, sizes, axis=axis)))

    def slice(self, x: Tensor) -> Tensor:
        step = self.among(1, 1, 1, 2, 3, -1, -1, -2)
        first, last = (0, OPEN_END) if step > 0 else (-1, -OPEN_END)
        start, stop = (self.integer(end, end, end, 0, 1, 2, 5, -1, -2, -4) for end in (first, last))
        return _like(x, self.op("Slice", x, start, stop, [self.axis(x)], [step]))

    def pad(self, x: Tensor) -> Tensor:
        # onnxruntime is no oracle for "wrap": it refuses empty tensors, and 1.30 is wrong past one lap.
        mode = self.among("constant", "constant", "edge", "reflect")
        widths = [self.integer(0, 1, 2, 3, -1) if mode == "constant" else [self.among(0, 1, 2)] for _ in "ab"]
        return _like(x, self.op("Pad", x, self.vector(widths), "", [self.axis(x)], mode=mode))

    def reshape(self, x: Tensor) -> Tensor:
        rank = self.chance.randint(1, 4)
        parts = [self.integer(1, 2, 2, 3, 4, *[0, 0] * (k < len(x.shape))) for k in range(rank)]
        if self.chance.random() < 0.85:
            parts[self.chance.randrange(rank)] = [-1]
        return _ranked(self.op("Reshape", x, self.vector(parts)), rank)

    def flatten(self, x: Tensor) -> Tensor:
        return _ranked(self.op("Flatten", x, axis=self.axis(x)), 2)

    def squeeze(self, x: Tensor) -> Tensor | None:
        return _ranked(self.op("Squeeze", x, [self.axis(x)]), len(x.shape) - 1) if x.shape[1:] else None

    def unsqueeze(self, x: Tensor) -> Tensor | None:
        rank = len(x.shape) + 1
        return _ranked(self.op("Unsqueeze", x, [self.axis(x)]), rank) if rank <= _MOST_AXES else None

    def transpose(self, x: Tensor) -> Tensor:
        return _like(x, self.op("Transpose", x, perm=self.chance.sample(range(len(x.shape)), len(x.shape))))

    def repeat(self, x: Tensor) -> Tensor:
        return _like(x, self.op(self.among("Expand", "Tile"), x, self.one_among(x, self.integer(2, 3), 1)))

    def positions(self, x: Tensor) -> Tensor:
        """Looks up a table, as position embeddings do, or only counts."""
        ends = self.integer(0, 0, 1, -2), self.computed(), [self.among(1, 1, 2, 3, -1)]
        places = self.op("Range", *(self.op("Squeeze", end) for end in ends))
        if self.flip():
            return _like(x, self.op("Gather", x, places, axis=self.axis(x)))
        return _ranked(self.op("Cast", places, to=TensorProto.FLOAT), 1)

    def gather(self, x: Tensor) -> Tensor:
        return _like(x, self.op("Gather", x, self.integer(0, 1, 3, -1, -3), axis=self.axis(x)))

    def triangle(self, x: Tensor) -> Tensor | None:
        diagonal = self.op("Squeeze", self.integer(0, 1, -2))
        return _like(x, self.op("Trilu", x, diagonal, upper=self.among(0, 1))) if x.shape[1:] else None

    def crop(self, x: Tensor) -> Tensor:
        size = self.op("Max", self.integer(1, 4, 5), [0])  # onnxruntime does not refuse a negative size.
        return _like(x, self.op("CenterCropPad", x, size, axes=[self.axis(x)]))

    def size_as_value(self, x: Tensor) -> Tensor:
        return _like(x, self.op("Add", x, self.op("Cast", self.computed(3), to=TensorProto.FLOAT)))

    def through_floats(self, x: Tensor) -> Tensor:
        """Exporters round a size in floats, as in ``math.ceil(n / 3)``."""
        size = self.op("Cast", self.computed(1), to=TensorProto.FLOAT)
        scaled = self.op(self.among("Div", "Mul"), size, self.among(2.0, 3.0, 0.5, 1.5))
        stop = self.op("Cast", self.op(self.among("Floor", "Ceil", "Identity"), scaled), to=TensorProto.INT64)
        return _like(x, self.op("Slice", x, [0], stop, [self.axis(x)]))

    def chosen_size(self, x: Tensor) -> Tensor:
        test = self.op(self.among("Less", "Equal"), self.computed(1), self.integer(1, 3))
        size = self.op("Where", test, self.integer(1, 2), self.computed(1))
        return _like(x, self.op(self.among("Expand", "Tile"), x, self.one_among(x, size, 1)))

    def fill(self, x: Tensor) -> Tensor:
        return _ranked(self.op("ConstantOfShape", self.vector([self.computed(), self.integer(1, 3)])), 2)

    def matmul(self, x: Tensor) -> Tensor | None:
        ranks = len(x.shape), len((y := self.other()).shape)
        return _ranked(self.op("MatMul", x, y), max(ranks)) if min(ranks) >= 2 else None

    def reduce(self, x: Tensor) -> Tensor:
        keeps = self.flip() or len(x.shape) == 1
        y = self.op(self.among("ReduceSum", "ReduceMax"), x, [self.axis(x)], keepdims=int(keeps))
        return _ranked(y, len(x.shape) - (not keeps))

    def top_k(self, x: Tensor) -> Tensor:
        return _like(x, self.op_with(2, "TopK", x, self.integer(1, 2, 4), axis=self.axis(x))[0])

    def compress(self, x: Tensor) -> Tensor:
        axis = self.chance.randrange(len(x.shape))
        others = [k for k in range(len(x.shape)) if k != axis]
        kept = self.op("Greater", self.op("ReduceSum", x, others, keepdims=0) if others else x, 0.013)
        return _like(x, self.op("Compress", x, kept, axis=axis))

    def window(self, x: Tensor, *, widest_pad: int) -> dict[str, Any]:
        kernel = [self.chance.randint(1, 4) for _ in x.shape[2:]]
        attributes: dict[str, Any] = {
            "kernel_shape": kernel,
            "strides": [self.among(1, 2, 2, 3) for _ in kernel],
        }
        if self.chance.random() < 0.2:  # onnxruntime has no dilated convolution with such padding.
            return attributes | {"auto_pad": self.among("SAME_UPPER", "SAME_LOWER", "VALID")}
        pads = [self.chance.randint(0, min(size - 1, widest_pad)) for size in kernel * 2]
        return attributes | {"pads": pads, "dilations": [self.among(1, 1, 2) for _ in kernel]}

    def convolution(self, x: Tensor) -> Tensor | None:
        if len(x.shape) not in (3, 4):
            return None
        kind, window = self.among("Conv", "Conv", "ConvTranspose"), self.window(x, widest_pad=2)
        kernel = window["kernel_shape"]
        taps = np.cos(np.arange(np.prod(kernel), dtype=np.float32)).reshape(kernel)
        filters = self.op("Expand", taps, self.vector([*self._channels(x, kind), kernel]))
        if kind == "ConvTranspose" and self.flip():
            window["output_padding"] = [self.chance.randrange(stride) for stride in window["strides"]]
        return _like(x, self.op(kind, x, filters, **window))

    def _channels(self, x: Tensor, kind: str) -> list[Any]:
        # onnxruntime 1.30 never ends a convolution of no channels.
        taken = self.op("Max", self.size(x, [1]), [1]) if self.flip() else [self.among(1, 2, 3)]
        return [[2], taken] if kind == "Conv" else [taken, [2]]

    def pool(self, x: Tensor) -> Tensor | None:
        if len(x.shape) < 3:
            return None
        kind, window = self.among("MaxPool", "AveragePool", "LpPool"), self.window(x, widest_pad=3)
        if kind == "AveragePool":
            window["count_include_pad"] = self.among(0, 1)
        outputs = 2 if kind == "MaxPool" else 1  # Without indices, it refuses some windows that are valid.
        return _like(x, self.op_with(outputs, kind, x, ceil_mode=self.among(0, 1), **window)[0])

    def resize(self, x: Tensor) -> Tensor:
        options = {
            "axes": [self.chance.randrange(len(x.shape))],
            "mode": "linear" if len(x.shape) == 2 else "nearest",
            "coordinate_transformation_mode": self.among("half_pixel", "asymmetric", "align_corners"),
            "nearest_mode": self.among("round_prefer_floor", "floor"),
        }
        if self.flip():
            return _like(x, self.op("Resize", x, "", "", self.integer(1, 4, 7), **options))
        scale = np.array([self.among(2, 0.5, 1.5, 0.25, 3, 0.7)], np.float32)
        return _like(x, self.op("Resize", x, "", scale, **options))

    def shuffle(self, x: Tensor) -> Tensor | None:
        kind = self.among("DepthToSpace", "SpaceToDepth")
        return _like(x, self.op(kind, x, blocksize=2)) if len(x.shape) == 4 else None

    def branch(self, x: Tensor) -> Tensor:
        test = self.op(self.among("Greater", "Equal"), self.computed(1), self.integer(1, 2, 4))
        sides: dict[str, Any] = {}
        for side in ("then_branch", "else_branch"):
            outer, self.nodes = self.nodes, []
            y = self.among(self.slice, self.pad, self.transpose, self.concat)(x)
            sides[side], self.nodes = helper.make_graph(self.nodes, side, [], [declared(*y)]), outer
        return _like(x, self.op("If", test, **sides))


_STEPS = (
    "broadcast", "broadcast", "concat", "split", "slice", "slice", "slice", "pad", "reshape", "reshape",
    "flatten", "squeeze", "unsqueeze", "transpose", "repeat", "positions", "gather", "fill", "matmul",
    "reduce", "top_k", "compress", "convolution", "convolution", "pool", "pool", "pool", "resize", "shuffle",
    "branch", "triangle", "crop", "size_as_value", "through_floats", "chosen_size",
)  # fmt: skip


def random_geometry(chance: Random) -> ModelProto:
    choices = [*DIM_NAMES * 3, 1, 2, 4, 6]
    shapes = (
        chance.choices(choices, k=chance.choice([1, 2, 3, 3, 4, 4])) for _ in range(chance.randint(1, 2))
    )
    writer = _Geometry(chance, {f"x{k}": tuple(shape) for k, shape in enumerate(shapes)})
    return writer.model(writer.grow(chance.randint(1, 5), _STEPS))


def _ranked(name: str, rank: int) -> Tensor:
    return Tensor(name, (None,) * rank)


def _like(x: Tensor, name: str) -> Tensor:
    return _ranked(name, len(x.shape))
