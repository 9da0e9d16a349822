"""The memory-bound parts of transformers and diffusion models, at a plain, an odd and two extreme sizes."""

import timing
import torch
from torch.nn import functional

from .arguments import BFLOAT, FLOAT, alike, per_channel


def bias_gelu(h, bias):
    return functional.gelu(h + bias, approximate="tanh")


def swiglu(both):
    halves = both.chunk(2, -1)
    return functional.silu(halves[0]) * halves[1]


def add_rms_norm(update, stream, gain):
    total = update + stream
    wide = total.float()
    return total, (wide * (wide.square().mean(-1, keepdim=True) + 1e-6).rsqrt()).to(total.dtype) * gain


def layer_norm(h, gain, bias):
    return functional.layer_norm(h, gain.shape, gain, bias)


def layer_norm_backward(upstream, h, centre, inverse_deviation, gain):
    standard = (h - centre) * inverse_deviation
    scaled = upstream * gain
    level, slope = (term.mean(-1, keepdim=True) for term in (scaled, scaled * standard))
    return (
        (scaled - level - standard * slope) * inverse_deviation,
        (upstream * standard).sum(0),
        upstream.sum(0),
    )


def softmax(scores):
    return scores.softmax(-1)


def masked_softmax(scores, mask):
    return (scores * 0.125 + mask).softmax(-1)


def cross_entropy(logits, labels):
    return functional.cross_entropy(logits.float(), labels, reduction="none")


def row_mean(matrix):
    return matrix.mean(-1)


def column_sum(matrix):
    return matrix.sum(0)


def group_norm_silu(image, gain, bias):
    return functional.silu(functional.group_norm(image, 32, gain, bias))


def rope(heads, cosines, sines):
    first, second = heads.chunk(2, -1)
    return heads * cosines + torch.cat((-second, first), -1) * sines


def transpose(matrices):
    return matrices.mT.contiguous()


def permute_rank6(block):
    return block.permute(0, 3, 5, 1, 4, 2).contiguous()


def concat(*parts):
    return torch.cat(parts, -1)


def shaped(shapes, dtype=BFLOAT):
    """`shapes` gives the shape of each argument, from the numbers of a size."""
    return lambda *size: [timing.normal(*shape, dtype=dtype) for shape in shapes(*size)]


def labelled(rows, classes):
    return [timing.normal(rows, classes), torch.randint(classes, (rows,), device=timing.DEVICE)]


MATRICES = [(16384, 4096), (16381, 4099), (1048576, 64), (256, 262144)]
PROGRAMS = [
    (bias_gelu, shaped(lambda m, n: [(m, n), (n,)]), MATRICES),
    (swiglu, shaped(lambda m, n: [(m, 2 * n)]), MATRICES),
    (add_rms_norm, shaped(lambda m, n: [(m, n), (m, n), (n,)]), MATRICES),
    (layer_norm, per_channel(BFLOAT), MATRICES),
    (
        layer_norm_backward,
        shaped(lambda m, n: [(m, n), (m, n), (m, 1), (m, 1), (n,)], FLOAT),
        [(16384, 2048), (16381, 1027), (262144, 128), (2048, 16384)],
    ),
    (softmax, alike(1, BFLOAT), MATRICES),
    (
        masked_softmax,
        shaped(lambda batch, heads, n: [(batch, heads, n, n), (batch, 1, 1, n)]),
        [(16, 12, 512), (128, 12, 197), (1024, 16, 64), (2, 4, 4096)],
    ),
    (cross_entropy, labelled, [(4096, 32000), (2047, 50257), (131072, 1000), (512, 256000)]),
    (row_mean, alike(1, FLOAT), [*MATRICES[:3], (4, 16777216)]),
    (column_sum, alike(1, FLOAT), MATRICES),
    (
        group_norm_silu,
        per_channel(BFLOAT),
        [(32, 320, 64, 96), (31, 640, 45, 61), (256, 1280, 8, 16), (2, 128, 512, 640)],
    ),
    (
        rope,
        shaped(lambda *shape: [shape, shape[2:], shape[2:]]),
        [(8, 32, 2048, 128), (7, 28, 2039, 96), (256, 32, 128, 64), (2, 8, 32768, 128)],
    ),
    (transpose, alike(1, FLOAT), [(16, 1024, 2048), (15, 1021, 2053), (64, 3, 262144), (4096, 197, 64)]),
    (
        permute_rank6,
        alike(1, FLOAT),
        [(8, 16, 24, 12, 32, 40), (7, 17, 23, 13, 31, 37), (64, 64, 4, 48, 32, 2), (2, 3, 256, 5, 6, 512)],
    ),
    (
        concat,
        shaped(lambda m, *lengths: [(m, n) for n in lengths]),
        [
            (16384, 2048, 1024, 512),
            (16381, 2047, 1025, 511),
            (1048576, 32, 16, 8),
            (64, 524288, 262144, 131072),
        ],
    ),
]
