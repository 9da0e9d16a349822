"""Convolutional networks, written layer by layer and built as ONNX models of any float type."""

import itertools

import numpy as np
from onnx import helper, numpy_helper

from dimfuse import compile
from support.kernels import assert_agrees, sample


class Network:
    """`network.Relu(x)` adds a node. An operand is a name, or an array that becomes an initializer."""

    def __init__(self, dtype, values=sample):
        self.dtype, self._values = np.dtype(dtype), values
        self._nodes, self._stored, self._seeds = [], [], itertools.count()

    def __getattr__(self, op):
        def add(*operands, **attributes):
            names = [x if isinstance(x, str) else self._initializer(x) for x in operands]
            self._nodes.append(helper.make_node(op, names, [f"t{len(self._nodes)}"], **attributes))
            return self._nodes[-1].output[0]

        return add

    def weight(self, *shape):
        return self._values(shape, self.dtype, seed=next(self._seeds))

    def number(self, value):
        return np.array(value).astype(self.dtype)

    def conv(self, x, channels, filters, *kernel, group=1, **attributes):
        """With a bias, and padded to keep the size unless `pads` or `auto_pad` is given."""
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [size // 2 for size in kernel] * 2)
        weight = self.weight(filters, channels // group, *kernel)
        return self.Conv(x, weight, self.weight(filters), group=group, **attributes)

    def model(self, shapes, outputs):
        """Inputs are named x0, x1 and so on. Their channels are fixed, and their other sizes are dims."""
        element = helper.np_dtype_to_tensor_dtype(self.dtype)
        inputs = [
            helper.make_tensor_value_info(
                f"x{k}", element, [n if a == 1 else f"n{a}_{n}" for a, n in enumerate(shape)]
            )
            for k, shape in enumerate(shapes)
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self._nodes, "network", inputs, results, self._stored)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)

    def _initializer(self, array):
        if array is None:
            return ""
        self._stored.append(numpy_helper.from_array(np.asarray(array), f"w{len(self._stored)}"))
        return self._stored[-1].name


def built(layers, shapes, dtype, values=sample):
    """The model of ``layers(network, *inputs)``."""
    network = Network(dtype, values)
    outputs = layers(network, *(f"x{k}" for k in range(len(shapes))))
    return network.model(shapes, [outputs] if isinstance(outputs, str) else outputs)


def check(device, layers, *shapes, dtype=np.float32, values=sample, agree=assert_agrees):
    """Compare with the NumPy device in float64. Returns the schedule of each launch."""
    feeds = {f"x{k}": values(shape, dtype, seed=100 + k) for k, shape in enumerate(shapes)}
    model = compile(built(layers, shapes, dtype, values), device)
    exact = compile(built(layers, shapes, np.float64, values), "cpu")
    want = exact(**{name: x.astype(np.float64) for name, x in feeds.items()})
    agree(list(model(**feeds).values()), list(want.values()))
    return [kernel.schedule for kernel in model.explain(**feeds).kernels]
