"""ATen's random ops in terms of `rand`, `randn` and `randint`, which `seeding` then makes ours."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..errors import UnsupportedError
from .metadata import memory_order

aten = torch.ops.aten


def _like(draw: Callable[..., Tensor], x: Tensor, **options: Any) -> Tensor:
    """Places count through memory, so that a vector has neighbouring ones in any layout."""
    model = torch.empty_like(x, **options)
    order = memory_order(model) or range(x.ndim)
    drawn = draw([model.shape[axis] for axis in order], dtype=model.dtype, device=model.device)
    return drawn.permute([order.index(axis) for axis in range(x.ndim)])


def _wide(x: Tensor) -> torch.dtype:
    return torch.float64 if x.dtype == torch.float64 else torch.float32


def _expect(valid: bool) -> None:
    if not valid:
        raise UnsupportedError("torch's own op says what is wrong")


def _dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    _expect(x.is_floating_point() and 0 <= p <= 1)
    if train is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = _like(torch.rand, x, dtype=torch.float32) >= p
    return x * kept * (0 if p == 1 else 1 / (1 - p)), kept


def _bernoulli(x: Tensor, p: Any = None) -> Tensor:
    """For a probability that is a number, or `x` itself, torch's result is contiguous."""
    _expect(x.is_floating_point() if p is None else isinstance(p, Tensor) or 0 <= p <= 1)
    model = x if isinstance(p, Tensor) else x.contiguous()
    return (_like(torch.rand, model, dtype=_wide(x)) < (model if p is None else p)).to(x.dtype)


def _uniform(x: Tensor, low: float = 0, high: float = 1) -> Tensor:
    """As in eager torch, a number that rounds to `high` becomes `low`."""
    _expect(x.is_floating_point() and low <= high)
    drawn = (_like(torch.rand, x, dtype=_wide(x)) * (high - low) + low).to(x.dtype)
    return torch.where(drawn == high, low, drawn)


def _normal(x: Tensor, mean: float = 0, std: float = 1) -> Tensor:
    _expect(x.is_floating_point() and std >= 0)
    return (_like(torch.randn, x, dtype=_wide(x)) * std + mean).to(x.dtype)


def _randint_like(x: Tensor, *bounds: Any, **options: Any) -> Tensor:
    return _like(partial(torch.randint, *bounds), x, **options)


def _where_plain(formula: Callable[..., Any]) -> Callable[..., Any]:
    """torch keeps the op for a generator of the user's, complex numbers, and sizes that depend on values."""

    def decomposition(x: Tensor, *args: Any, generator: Any = None, **options: Any) -> Any:
        if generator is not None or x.is_complex():
            return NotImplemented
        try:
            return formula(x, *args, **options)
        except UnsupportedError:
            return NotImplemented

    return decomposition


_FORMULAS: dict[Any, Callable[..., Any]] = {
    aten.native_dropout.default: _dropout,
    aten.rand_like.default: partial(_like, torch.rand),
    aten.randn_like.default: partial(_like, torch.randn),
    aten.randint_like.default: _randint_like,
    aten.randint_like.low_dtype: _randint_like,
    aten.bernoulli.default: _bernoulli,
    aten.bernoulli.p: _bernoulli,
    aten.bernoulli.Tensor: _bernoulli,
    aten.uniform.default: _uniform,
    aten.normal_functional.default: _normal,
}
DISTRIBUTIONS = {op: _where_plain(formula) for op, formula in _FORMULAS.items()}
