"""Small ONNX models for tests, and onnxruntime as their oracle."""

from typing import NamedTuple

import numpy as np
import onnx.parser
import pytest
from onnx import helper, numpy_helper

from dimfuse import InputError, ShapeError, compile, infer
from dimfuse.shapes import dims

_OFFSET = 12


class Fixed(NamedTuple):
    """An operand that is an initializer."""

    array: np.ndarray


class Computed(NamedTuple):
    """An int64 operand that the model computes from the sizes of extra inputs, so that it is symbolic."""

    elements: object


def ints(elements):
    return Fixed(np.array(elements, np.int64))


def parse(text, opset=20):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "custom": 1]> model {text}')


def session(model):
    """onnxruntime without its rewrites, some of which change what a model accepts."""
    ort = pytest.importorskip("onnxruntime")
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def one_node(op, operands, attributes, opset, outputs):
    """A model in which every axis of every array is a dim of its own, and the inputs to run it on."""
    nodes, stored, feeds, names = [], {}, {}, []
    for position, operand in enumerate(operands):
        name = f"x{position}"
        names.append("" if operand is None else name)
        if isinstance(operand, Fixed):
            stored[name] = np.asarray(operand.array)
        elif isinstance(operand, Computed):
            elements = np.array(operand.elements, np.int64)
            feeds[f"{name}_sizes"] = np.empty((0, *(elements.ravel() + _OFFSET)), np.float32)
            stored |= {f"{name}_{k}": np.array(x, np.int64) for k, x in _steps(elements).items()}
            nodes += [
                helper.make_node("Shape", [f"{name}_sizes"], [f"{name}_all"]),
                helper.make_node("Gather", [f"{name}_all", f"{name}_axes"], [f"{name}_picked"]),
                helper.make_node("Sub", [f"{name}_picked", f"{name}_offset"], [name]),
            ]
        elif operand is not None:
            feeds[name] = np.asarray(operand)
    results = [f"y{k}" for k in range(outputs)]
    graph = helper.make_graph(
        [*nodes, helper.make_node(op, names, results, name="tested", **attributes)],
        "test",
        [_declared(name, array) for name, array in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(array, name) for name, array in stored.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10), feeds


def _steps(elements):
    return {"axes": np.arange(1, elements.size + 1).reshape(elements.shape), "offset": _OFFSET}


def _declared(name, array):
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element_type, [f"{name}_{k}" for k in range(array.ndim)])


def sizes_of(report, feeds):
    return {
        dim: size
        for name, tensor in report.inputs.items()
        for dim, size in zip(tensor.shape, feeds[name].shape, strict=True)
        if dim.is_Symbol
    }


def shape_at(tensor, sizes):
    return tuple(dims.evaluate(dim, sizes) for dim in tensor.shape)


def assert_agrees(op, *operands, opset=21, outputs=1, may_fail=False, **attributes):
    """Formulas, types and values are those of onnxruntime.

    With `may_fail`, both may refuse the operands; dimfuse alone may only where it states an assumption.
    """
    model, feeds = one_node(op, operands, attributes, opset, outputs)
    pytest.importorskip("onnxruntime")
    try:
        expected = session(model).run(None, feeds)
    except Exception:  # onnxruntime's errors have no common base.
        if not may_fail:
            raise
        with pytest.raises((InputError, ShapeError)):
            compile(model, "cpu")(**feeds)
        return
    report = infer(model)
    sizes = sizes_of(report, feeds)
    if may_fail and not all(dims.holds(x.condition, sizes) for x in report.assumptions):
        with pytest.raises(InputError, match="assumes"):
            compile(model, "cpu")(**feeds)
        return
    results = compile(model, "cpu")(**feeds)
    assert all(dims.holds(x.condition, sizes) for x in report.constraints)
    for (name, got), want in zip(results.items(), expected, strict=True):
        assert (report[name].dtype, shape_at(report[name], sizes)) == (want.dtype, want.shape)
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind == "f":
            tolerance = 2e-3 if want.dtype == np.float16 else 1e-5
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(got, want)
