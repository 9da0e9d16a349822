"""Paddle's ops as formulas on traced tensors, which `dimfuse.ops` and the Paddle front end share.

They are made of core ops, and so have exact shapes, kernels and gradients. The first operand is a `Tensor`.
"""

from .elementwise import clip, complex, tanhshrink
from .losses import bce_loss, cross_entropy_with_softmax, sigmoid_cross_entropy_with_logits
from .noise import dropout, random_normal, random_uniform
from .ordered import argsort, cumprod, nonzero, sort
from .proposals import distribute_fpn_proposals
from .reductions import reduce, reduce_as
from .views import channel_shuffle, expand_as

__all__ = [
    "argsort",
    "bce_loss",
    "channel_shuffle",
    "clip",
    "complex",
    "cross_entropy_with_softmax",
    "cumprod",
    "distribute_fpn_proposals",
    "dropout",
    "expand_as",
    "nonzero",
    "random_normal",
    "random_uniform",
    "reduce",
    "reduce_as",
    "sigmoid_cross_entropy_with_logits",
    "sort",
    "tanhshrink",
]
