"""Spares inference the nodes that repeat earlier ones. Most do: layers are alike, and so are constants.

A rule sees only the types of its operands, so a node gives what an earlier one gave if it has the same op,
attributes and types. The facts have only grown since then, and they hold all that the rule required.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ..dtypes import BOOL, INTEGERS
from ..graph import Value
from .blocks import Step
from .values import Item

_MAX_ATTRIBUTE_BYTES = 4096


class _Key(NamedTuple):
    op: str
    domain: str
    opset: int | None
    output_count: int
    attributes: bytes
    operands: tuple[object, ...]  # Their likenesses.


class Repeats:
    def __init__(self) -> None:
        self.results: dict[_Key, Sequence[Item]] = {}
        self._likenesses = _Likenesses()

    def key(self, step: Step, opset: int | None, operands: Sequence[Item | None]) -> _Key:
        attributes = [attribute.SerializeToString() for attribute in step.proto.attribute[:]]
        likenesses = tuple(map(self._likenesses.__getitem__, operands))
        return _Key(step.op, step.domain, opset, len(step.outputs), b"".join(attributes), likenesses)

    def remember(self, key: _Key, results: Sequence[Item]) -> None:
        """The caller has seen that the node made no new symbol."""
        if len(key.attributes) <= _MAX_ATTRIBUTE_BYTES and all(map(_may_be_shared, results)):
            self.results[key] = results

    @contextmanager
    def briefly(self) -> Iterator[None]:
        """Forget what the block remembers: it rests on facts that hold only there."""
        count = len(self.results)
        try:
            yield
        finally:
            while len(self.results) > count:
                self.results.popitem()


class _Likenesses(dict[Item | None, object]):
    """For each item, the first one that no rule can tell from it."""

    def __init__(self) -> None:
        self._first: dict[Hashable, Value] = {}

    def __missing__(self, item: Item | None) -> object:
        likeness = item
        if isinstance(item, Value) and not _has_hidden_integers(item):
            tensor = item.type
            elements = None if tensor.contents is None else tuple(tensor.contents.flat)
            likeness = self._first.setdefault((tensor.dtype, tensor.shape, elements), item)
        self[item] = likeness
        return likeness


def _has_hidden_integers(x: Value) -> bool:
    """Rules may look at where such elements come from, or give them symbols."""
    return x.type.contents is None and (x.dtype in INTEGERS or x.dtype == BOOL)


def _may_be_shared(x: Item) -> bool:
    """Masks and integers from different data must not get the same symbols."""
    return isinstance(x, Value) and not _has_hidden_integers(x)
