"""Plain NumPy under dimfuse.jit, on bfloat16 torch tensors, as a share of the copy roofline.

The peers run the same function as torch spells it. Inductor compiles it once, with dynamic shapes.
"""

import math
from dataclasses import asdict

import numpy as np
import timing
import torch
from report import options_parser, print_row, save
from softmax import softmax
from torch.nn import functional

import dimfuse

SHAPES = [(16384, 4096), (1048576, 64)]


def layer_norm(x, weight, bias):
    wide = x.astype(np.float32)
    centred = wide - wide.mean(-1, keepdims=True)
    variance = (centred * centred).mean(-1, keepdims=True)
    return (centred / np.sqrt(variance + 1e-5) * weight + bias).astype(x.dtype)


def residual_rms_norm(x, residual, weight):
    total = x + residual
    wide = total.astype(np.float32)
    scale = 1 / np.sqrt((wide * wide).mean(-1, keepdims=True) + 1e-6)
    return total, (wide * scale * weight).astype(x.dtype)


def bias_gelu(x, bias):
    h = x.astype(np.float32) + bias
    return (0.5 * h * (1 + np.tanh(math.sqrt(2 / math.pi) * (h + 0.044715 * h * h * h)))).astype(x.dtype)


def torch_softmax(x):
    return torch.softmax(x, -1)


def torch_layer_norm(x, weight, bias):
    return functional.layer_norm(x, x.shape[-1:], weight, bias, eps=1e-5)


def torch_residual_rms_norm(x, residual, weight):
    total = x + residual
    return total, functional.rms_norm(total, x.shape[-1:], weight, eps=1e-6)


def torch_bias_gelu(x, bias):
    return functional.gelu(x + bias, approximate="tanh")


PROGRAMS = [  # The function in NumPy and in torch, and the rank of each argument.
    (softmax, torch_softmax, (2,)),
    (layer_norm, torch_layer_norm, (2, 1, 1)),
    (residual_rms_norm, torch_residual_rms_norm, (2, 2, 1)),
    (bias_gelu, torch_bias_gelu, (2, 1)),
]


def main():
    options = options_parser(__doc__).parse_args()
    machine, comparisons, cases = timing.start(), [], []
    print_row("share of the roofline", ["eager", "inductor", "dimfuse"])
    for function, peer, ranks in PROGRAMS:
        others = {"inductor": torch.compile(peer, dynamic=True), "dimfuse": dimfuse.jit(function)}
        for shape in SHAPES:
            comparison = timing.compare(peer, others, [timing.normal(*shape[-rank:]) for rank in ranks])
            print_row(f"{function.__name__} {shape[0]} x {shape[1]}", comparison.shares.values())
            comparisons.append(comparison)
            cases.append({"function": function.__name__, "shape": shape, **asdict(comparison)})
    timing.print_summary(comparisons)
    save(options.json, {"machine": machine, "cases": cases})


if __name__ == "__main__":
    main()
