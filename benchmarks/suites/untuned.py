"""Six programs that were written after the schedules had been tuned."""

import timing
import torch
from torch.nn import functional

from .arguments import BFLOAT, FLOAT, HALF, alike, per_channel


def normalize_heads(queries, weight):
    return functional.rms_norm(queries, weight.shape, weight, 1e-6).transpose(1, 2).contiguous()


def instance_norm(audio, weight, bias):
    return functional.leaky_relu(functional.instance_norm(audio, weight=weight, bias=bias), 0.1)


def channel_sum(gradient):
    return gradient.sum((0, 2, 3))


def mirror_and_pad(x):
    return functional.pad(x.flip(-1), (2, 3, 1, 1))


def dequantize_groups(codes, scales):
    return (codes * scales[..., None]).flatten(1)


def strongest_step(x):
    return x.abs().max(1)


def heads(*shape):
    return [timing.normal(*size, dtype=HALF) for size in (shape, shape[-1:])]


def groups(*shape):
    return [
        torch.randint(-128, 128, shape, dtype=torch.int8, device=timing.DEVICE),
        timing.normal(*shape[:2]),
    ]


PROGRAMS = [
    (normalize_heads, heads, [(9, 2047, 32, 128), (65, 577, 12, 80), (255, 197, 17, 72)]),
    (instance_norm, per_channel(HALF), [(33, 512, 4000), (17, 191, 16001), (257, 255, 801)]),
    (channel_sum, alike(1, BFLOAT), [(129, 256, 56, 56), (255, 513, 27, 27), (33, 63, 223, 225)]),
    (mirror_and_pad, alike(1, FLOAT), [(33, 64, 128, 128), (65, 3, 481, 639), (127, 255, 29, 31)]),
    (dequantize_groups, groups, [(14337, 32, 128), (28673, 129, 32), (50257, 21, 50)]),
    (strongest_step, alike(1, FLOAT), [(65, 1500, 512), (1023, 301, 161), (3, 200003, 80)]),
]
