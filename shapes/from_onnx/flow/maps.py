"""The ops of ai.onnx.ml that take or give maps."""

from collections.abc import Sequence

import numpy as np

from ... import dims
from ...dtypes import FLOAT32, INT64
from ...graph import Value
from ..call import Call
from ..values import Item, MapValue
from .registry import handles

_DOMAIN = "ai.onnx.ml"
_STRING = np.dtype(object)
_CAST_TYPES = {"TO_FLOAT": FLOAT32, "TO_INT64": INT64, "TO_STRING": _STRING}


@handles("ZipMap", domain=_DOMAIN)
def zip_map(
    node: Call, x: Item, *, classlabels_int64s: Sequence[int] = (), classlabels_strings: Sequence[bytes] = ()
) -> Item:
    """``[N, C]`` gives `N` maps, and ``[C]`` one."""
    if not isinstance(x, Value):
        raise node.ctx.error("the input must be a tensor")
    *rows, classes = node.require_rank(x, "the input", 1, 2)
    labels = _listed(node, classlabels_int64s, classlabels_strings)
    node.ctx.require_equal(classes, labels, what="the numbers of columns and of labels")
    return MapValue(_STRING if classlabels_strings else INT64, FLOAT32, dims.mul(*rows))


@handles("DictVectorizer", domain=_DOMAIN)
def dict_vectorizer(
    node: Call, x: Item, *, int64_vocabulary: Sequence[int] = (), string_vocabulary: Sequence[bytes] = ()
) -> Item:
    return node.opaque(_map(node, x).value, [1, _listed(node, int64_vocabulary, string_vocabulary)])


@handles("CastMap", domain=_DOMAIN)
def cast_map(
    node: Call, x: Item, *, cast_to: str = "TO_FLOAT", map_form: str = "DENSE", max_map: int = 1
) -> Item:
    _map(node, x)
    dtype = _CAST_TYPES[node.choice(str(cast_to), "cast_to", *_CAST_TYPES)]
    is_dense = node.choice(str(map_form), "map_form", "DENSE", "SPARSE") == "DENSE"
    if not isinstance(max_map, int):
        raise node.ctx.error("max_map must be an integer")
    return node.opaque(dtype, [1, node.ctx.data_size("entries") if is_dense else max_map])


def _map(node: Call, x: Item) -> MapValue:
    if not isinstance(x, MapValue) or x.count is not None:
        raise node.ctx.error("the input must be a map")
    return x


def _listed(node: Call, integers: object, strings: object) -> int:
    """The number of keys, which are of one kind or the other."""
    keys = integers or strings
    if (integers and strings) or not isinstance(keys, list):
        raise node.ctx.error("it needs one list of keys")
    return len(keys)
