"""Matrix products, and the contractions that reduce to them."""

import math
import string
from collections import Counter
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .. import dims, idioms
from ..dtypes import BOOL, COMPLEX, INT64, widened
from .promotion import lift_all, promote
from .recording import implements
from .scalars import plain_dims
from .tensor import Tensor
from .ufuncs import deliver


@implements(np.matmul, np.linalg.matmul)
def matmul(a: Any, b: Any, /, *, out: Any = None) -> Any:
    a, b = promote(a, b)
    if a.dtype == BOOL:
        return deliver(matmul(a.astype(INT64), b.astype(INT64)) > 0, out)
    return deliver(Tensor(a.builder, idioms.matmul(a.builder, a.value, b.value)), out)


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = lift_all(a, b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Any:
    a, b = lift_all(a, b)
    return a * b if a.ndim == 0 or b.ndim == 0 else tensordot(a, b, (-1, -1))


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    a, b = lift_all(a, b)
    return a.ravel()[:, None] * b.ravel()


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(a: Any, b: Any, /, *, axis: int = -1) -> Any:
    a, b = promote(a, b)
    _require_same_size(a, axis, b, axis)
    return einsum(
        "...i,...i", np.moveaxis(a.conj() if a.dtype in COMPLEX else a, axis, -1), np.moveaxis(b, axis, -1)
    )


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Any:
    a, b = lift_all(a, b)
    return vecdot(a.ravel(), b.ravel())


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = promote(a, b)
    if isinstance(axes, int):
        axes = range(a.ndim - axes, a.ndim), range(axes)
    left, right = normalize_axis_tuple(axes[0], a.ndim), normalize_axis_tuple(axes[1], b.ndim)
    for i, j in zip(left, right, strict=True):
        _require_same_size(a, i, b, j)
    rows = [k for k in range(a.ndim) if k not in left]
    columns = [k for k in range(b.ndim) if k not in right]
    product = matmul(_as_matrices(a, [], rows, list(left)), _as_matrices(b, [], list(right), columns))
    return product.reshape([a.shape[k] for k in rows] + [b.shape[k] for k in columns])


def _require_same_size(a: Tensor, i: int, b: Tensor, j: int) -> None:
    a.builder.context.require_equal(
        a.value.shape[i], b.value.shape[j], what=f"the contracted axes {i} and {j}"
    )


def _as_matrices(x: Tensor, batch: list[int], rows: list[int], columns: list[int]) -> Tensor:
    sizes = [math.prod(x.shape[k] for k in group) for group in (rows, columns)]
    return x.transpose(batch + rows + columns).reshape([x.shape[k] for k in batch] + sizes)


@implements(np.einsum)
def einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Tensor:
    """Contract the operands in pairs, from the left; `optimize` changes no result, and is ignored."""
    tensors = promote(*operands)
    terms, output = _parse(subscripts, tensors)
    x, labels = _drop_labels(tensors[0], terms[0], keep=output + "".join(terms[1:]))
    for k in range(1, len(tensors)):
        later = output + "".join(terms[k + 1 :])
        y, others = _drop_labels(tensors[k], terms[k], keep=later + labels)
        x, labels = _contract(x, labels, y, others, keep=later)
    return x.transpose([labels.index(label) for label in output])


def _parse(subscripts: str, tensors: list[Tensor]) -> tuple[list[str], str]:
    """A label for each axis of each operand and of the result, with every ellipsis spelled out."""
    error = tensors[0].builder.context.error
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(tensors) or not set(given.replace("...", "")) <= set(string.ascii_letters + ","):
        raise error(f"the subscripts {subscripts!r} do not describe {len(tensors)} operands")
    hidden = [x.ndim - len(term) + 3 if "..." in term else 0 for x, term in zip(tensors, terms, strict=True)]
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)[: max(hidden)]
    terms = [term.replace("...", spare[len(spare) - n :]) for term, n in zip(terms, hidden, strict=True)]
    if any(len(term) != x.ndim for x, term in zip(tensors, terms, strict=True)):
        raise error(f"the subscripts {subscripts!r} do not fit the ranks {[x.ndim for x in tensors]}")
    if not arrow:
        output = "..." + "".join(sorted(c for c, n in Counter(given).items() if n == 1 and c.isalpha()))
    output = output.replace("...", spare)
    if len(set(output)) != len(output) or not set(spare) <= set(output) <= set("".join(terms)):
        raise error(f"the output of {subscripts!r} repeats a label, has a new one, or lacks its ellipsis")
    return terms, output


def _drop_labels(x: Tensor, labels: str, keep: str) -> tuple[Tensor, str]:
    """Take the diagonals of repeated labels, and sum over those that are not in `keep`."""
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first = labels.index(label)
            second = labels.index(label, first + 1)
            _require_same_size(x, first, x, second)
            x, labels = x.diagonal(0, first, second), labels.replace(label, "", 2) + label
    summed = tuple(k for k, label in enumerate(labels) if label not in keep)
    if summed:
        x = x.any(summed) if x.dtype == BOOL else x.sum(summed, x.dtype)
    return x, "".join(label for label in labels if label in keep)


def _contract(x: Tensor, left: str, y: Tensor, right: str, keep: str) -> tuple[Tensor, str]:
    batch = "".join(c for c in left if c in right and c in keep)
    summed = "".join(c for c in left if c in right and c not in keep)
    rows, columns = "".join(c for c in left if c not in right), "".join(c for c in right if c not in left)
    if not (summed and rows and columns):
        # Nothing is used twice, so a product and a sum, which fuse with their neighbours, do better.
        labels = batch + rows + columns + summed
        wide = widened(x.dtype) if summed else x.dtype  # As a matrix product, it rounds once.
        terms = _spread(x, left, labels).astype(wide) * _spread(y, right, labels).astype(wide)
        total, labels = _drop_labels(terms, labels, keep)
        return total.astype(x.dtype), labels
    x, y = _spread(x, left, batch + rows + summed), _spread(y, right, batch + columns + summed)
    n, b = len(summed), len(batch)
    ctx, sizes = x.builder.context, (x.value.shape[-n:], y.value.shape[-n:])
    if ctx.example is not None:
        for ours, theirs in zip(*sizes, strict=True):
            ctx.decide(dims.eq(ours, theirs))  # A guard, in place of a choice in every shape that follows.
    inner = ctx.broadcast(*sizes)
    matrices = []
    for z in x, y:
        z = z.apply("broadcast_to", shape=plain_dims(z.shape[:-n]) + inner)
        axes = list(range(z.ndim))
        matrices.append(_as_matrices(z, axes[:b], axes[b:-n], axes[-n:]))
    product = matmul(matrices[0], matrices[1].mT)
    return product.reshape(product.shape[:b] + x.shape[b:-n] + y.shape[b:-n]), batch + rows + columns


def _spread(x: Tensor, labels: str, wanted: str) -> Tensor:
    """`x` with its axes in the order `wanted`, and an axis of one for each label that it lacks."""
    x = x.transpose([labels.index(label) for label in wanted if label in labels])
    return x[tuple(slice(None) if label in labels else None for label in wanted)]
