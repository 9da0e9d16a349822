"""Quantised ONNX models: written by hand, or made of small networks by onnxruntime's quantiser."""

import logging

import numpy as np
import onnx
import pytest

from dimfuse import compile
from support.onnx_models import Fixed, one_node, session


def levels(shape, dtype, seed=0):
    """Random values over the whole range of an integer type."""
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, endpoint=True)


def normal(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def fixed(value, dtype=np.float32):
    return Fixed(np.asarray(value).astype(dtype))


def microsoft(op, *operands, outputs=1, **attributes):
    """A model of one com.microsoft node, and its inputs."""
    model, feeds = one_node(op, operands, attributes, 21, outputs)
    model.graph.node[-1].domain = "com.microsoft"
    model.opset_import.add(domain="com.microsoft", version=1)
    return model, feeds


def schedules(model, device, feeds):
    return [kernel.schedule for kernel in compile(model, device).explain(**feeds).kernels]


def assert_like_onnxruntime(model, feeds, device, step=0):
    """A few results may be one `step` away: a tie is broken by the last bit of a float."""
    results = compile(model, device)(**feeds).values()
    for got, want in zip(results, session(model).run(None, feeds), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        error = np.abs(got.astype(np.float64) - want)
        rounding = 1e-5 * np.abs(want).max(initial=0) if want.dtype.kind == "f" else 0
        assert error.max(initial=0) <= step + rounding
        assert np.count_nonzero(error > rounding) <= 0.02 * want.size


def quantized_by_onnxruntime(model, folder, feeds=None, **options):
    """Dynamically; or statically, if there are `feeds` to calibrate on."""
    tools = pytest.importorskip("onnxruntime.quantization")
    source, target = folder / "float.onnx", folder / "quantized.onnx"
    onnx.save(onnx.shape_inference.infer_shapes(model), source)

    class Reader(tools.CalibrationDataReader):
        batches = iter([feeds])

        def get_next(self):
            return next(self.batches, None)

    logging.disable(logging.WARNING)
    try:
        if feeds is None:
            tools.quantize_dynamic(source, target, **options)
        else:
            tools.quantize_static(source, target, Reader(), **options)
    finally:
        logging.disable(logging.NOTSET)
    return onnx.load(target)
