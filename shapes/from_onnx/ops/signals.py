"""Fourier transforms, which have shape rules only, and their windows."""

import math

from onnx import TensorProto

from ... import dims
from ...dims import Dim
from ...dtypes import FLOAT64
from ...graph import Value
from ..call import Call
from ..registry import translates

_COSINE_TERMS = {
    "HannWindow": (0.5, 0.5),
    "HammingWindow": (25 / 46, 21 / 46),
    "BlackmanWindow": (0.42, 0.5, 0.08),
}


@translates(*_COSINE_TERMS)
def cosine_window(
    node: Call, size: Value, *, periodic: int = 1, output_datatype: int = TensorProto.FLOAT
) -> Value:
    return _window(node, size, _COSINE_TERMS[node.op], periodic, output_datatype)


@translates("HammingWindow", since=29)
def hamming_window(
    node: Call,
    size: Value,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    periodic: int = 1,
    output_datatype: int = TensorProto.FLOAT,
) -> Value:
    return _window(node, size, (alpha, beta), periodic, output_datatype)


def _window(node: Call, size: Value, terms: tuple[float, ...], periodic: int, element_type: int) -> Value:
    """``a0 - a1*cos(t) + a2*cos(2*t)``, over one turn."""
    length = node.size(size, "the size")
    node.require_filled(length, what="the window")
    turns = node.emit(
        "div", node.emit("iota", size=length, dtype=FLOAT64), length if periodic else length - 1
    )
    total = node.builder.constant(terms[0], FLOAT64)
    for k, term in enumerate(terms[1:], start=1):
        wave = node.emit("cos", node.emit("mul", turns, 2 * math.pi * k))
        total = node.emit("add", total, node.emit("mul", wave, term * (-1) ** k))
    return node.cast(total, node.dtype(element_type))


def _require_parts(node: Call, parts: Dim) -> None:
    real_or_complex = node.ctx.either(dims.eq(parts, 1), dims.eq(parts, 2))
    node.ctx.require(real_or_complex, "the last axis must hold a real or a complex number")


def _bins(length: Dim) -> Dim:
    """The frequencies of a real signal that are not mirror images of others."""
    return dims.add(dims.floordiv(length, 2), 1)


@translates("DFT")
def dft(
    node: Call,
    x: Value,
    length: Value | None = None,
    axis: Value | int | None = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Value:
    *signal, parts = node.require_rank(x, "the input", 2, math.inf)
    _require_parts(node, parts)
    to_real = inverse and onesided
    given = None if length is None else node.size(length, "the length")
    if given is not None:
        node.require_filled(given, what="the transform")

    def transformed(size: Dim) -> Dim:
        if to_real:
            return dims.mul(dims.sub(size, 1), 2) if given is None else given
        points = size if given is None else given
        return _bins(points) if onesided else points

    if axis is None:
        axis = 1 if node.opset < 20 else -2
    along = node.size(axis, "the axis") if isinstance(axis, Value) else dims.as_dim(axis)
    chosen = [dims.any_of(dims.eq(along, k), dims.eq(along, k - x.rank)) for k in range(len(signal))]
    node.ctx.require(dims.any_of(*chosen), f"the axis must be one of the first {len(signal)}")
    shape = [
        node.ctx.select(test, transformed(size), size) for test, size in zip(chosen, signal, strict=True)
    ]
    return node.opaque(x.dtype, [*shape, 1 if to_real else 2])


@translates("STFT")
def stft(
    node: Call,
    x: Value,
    step: Value,
    window: Value | None = None,
    length: Value | None = None,
    *,
    onesided: int = 1,
) -> Value:
    batch, samples, *parts = node.require_rank(x, "the signal", 2, 3)
    for count in parts:
        _require_parts(node, count)
    if length is not None:
        frame = node.size(length, "the frame's length")
    else:
        frame = samples if window is None else node.require_rank(window, "the window", 1)[0]
    node.require_shape(window, "the window", [frame])
    hop = node.size(step, "the step")
    node.require_filled(frame, hop, what="a frame and a step")
    node.ctx.require(dims.le(frame, samples), "a frame must fit the signal")
    frames = dims.add(dims.floordiv(dims.sub(samples, frame), hop), 1)
    return node.opaque(x.dtype, [batch, frames, _bins(frame) if onesided else frame, 2])


@translates("MelWeightMatrix")
def mel_weights(
    node: Call, bands: Value, length: Value, *frequencies: Value, output_datatype: int = TensorProto.FLOAT
) -> Value:
    shape = [_bins(node.size(length, "the transform's length")), node.size(bands, "the number of bands")]
    return node.opaque(node.dtype(output_datatype), shape)
