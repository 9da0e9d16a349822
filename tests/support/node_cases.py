"""onnx's backend node tests, prepared for shape inference."""

import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

_MAX_STORED = 16


class NodeCase(NamedTuple):
    name: str
    model: onnx.ModelProto
    feeds: dict
    expected: dict


@cache
def node_cases():
    """The cases whose outputs are all tensors, without output shapes, with small integers as constants."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases(None)
    return [
        _prepared(case)
        for case in cases
        if all(x.type.HasField("tensor_type") for x in case.model.graph.output)
    ]


def _prepared(case):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph, (inputs, outputs) = model.graph, case.data_sets[0]
    feeds = dict(zip((x.name for x in graph.input), map(_array, inputs), strict=True))
    for info in list(graph.input):
        x = feeds[info.name]
        if info.type.HasField("tensor_type") and x.dtype in (np.int32, np.int64) and x.size <= _MAX_STORED:
            graph.initializer.append(numpy_helper.from_array(feeds.pop(info.name), info.name))
            graph.input.remove(info)
    for info in graph.output:
        info.type.tensor_type.ClearField("shape")
    del graph.value_info[:]
    expected = dict(zip((x.name for x in graph.output), map(_array, outputs), strict=True))
    return NodeCase(case.name, model, feeds, expected)


def _array(x):
    if isinstance(x, onnx.TensorProto):
        return numpy_helper.to_array(x)
    return np.asarray(x) if isinstance(x, np.generic) else x
