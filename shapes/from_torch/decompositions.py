"""The ops that torch rewrites for us in terms of those that we translate.

An op that would become a matrix product or a scatter is not here: torch's own kernel for it does better.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import get_decompositions

from .distributions import DISTRIBUTIONS
from .losses import LOSSES
from .seeding import fuses_random_ops

_POINTWISE = """
    addcdiv addcmul celu deg2rad elu frac hardshrink hardsigmoid hardswish hardtanh
    heaviside isneginf isposinf leaky_relu lerp log_sigmoid_forward logaddexp logaddexp2 logit mish nan_to_num
    _prelu_kernel rad2deg sinc softplus softshrink special_entr special_xlog1py threshold xlogy glu addr
"""
_LAYERS = """
    _log_softmax _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training _safe_softmax _weight_norm_interface native_batch_norm
    _batch_norm_no_update _batch_norm_with_update_functional cudnn_batch_norm
    binary_cross_entropy binary_cross_entropy_with_logits huber_loss mse_loss smooth_l1_loss soft_margin_loss
"""
_REDUCTIONS = "aminmax count_nonzero dist nansum norm renorm trace"
_ARRANGEMENTS = """
    channel_shuffle diag_embed eye linspace pixel_shuffle pixel_unshuffle rot90 take
    reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d
"""
_GRADIENTS = """
    _fused_rms_norm _log_softmax _softmax binary_cross_entropy elu gelu glu hardsigmoid hardswish hardtanh
    huber_loss leaky_relu log_sigmoid logit mish mse_loss native_batch_norm native_dropout native_group_norm
    native_layer_norm select sigmoid silu slice smooth_l1_loss softplus tanh threshold
    _prelu_kernel batch_norm soft_margin_loss
"""
_IN_TRAINING = "_softmax"
"""Whole, it would be saved even in float32. Inference keeps it whole, so that attention is recognised."""


def decompositions(training: bool) -> dict[Any, Callable[..., Any]]:
    names = f"{_POINTWISE} {_LAYERS} {_REDUCTIONS} {_ARRANGEMENTS} {_IN_TRAINING * training}".split()
    names += [name + suffix for name in _GRADIENTS.split() for suffix in ("_backward", "_backward_data")]
    aten = torch.ops.aten
    theirs = get_decompositions([getattr(aten, name) for name in names if hasattr(aten, name)])
    theirs |= {op: _of_floats(theirs[op]) for op in theirs if op.overloadpacket is aten.linspace}
    return {**theirs, **LOSSES, **(DISTRIBUTIONS if fuses_random_ops() else {})}


def _of_floats(linspace: Callable[..., Any]) -> Callable[..., Any]:
    """In integers, the formula rounds some points otherwise than the op does."""

    def decomposition(*args: Any, **options: Any) -> Any:
        dtype = options.get("dtype")
        is_inexact = dtype is None or dtype.is_floating_point or dtype.is_complex
        return linspace(*args, **options) if is_inexact else NotImplemented

    return decomposition
