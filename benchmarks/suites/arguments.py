"""Makers of random arguments."""

import timing
import torch

HALF, BFLOAT, FLOAT, DOUBLE = torch.float16, torch.bfloat16, torch.float32, torch.float64


def alike(count, dtype):
    return lambda *shape: [timing.normal(*shape, dtype=dtype) for _ in range(count)]


def per_channel(dtype):
    return lambda *shape: [timing.normal(*size, dtype=dtype) for size in (shape, shape[1:2], shape[1:2])]
