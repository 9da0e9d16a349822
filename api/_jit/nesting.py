"""Taking the arrays out of nested tuples, lists and dicts, and putting others back in their place."""

import reprlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from dimfuse.shapes.errors import TraceError


class Skeleton(NamedTuple):
    """What is left of a nested value without its leaves. It is hashable if the rest of the value is."""

    kind: type | None  # None for a leaf. With it, 1, 1.0 and True differ.
    static: Any = None  # The keys of a dict, or a value that is neither a leaf nor a container.
    children: tuple["Skeleton", ...] | None = None

    def fill(self, leaves: Iterator[Any]) -> Any:
        if self.kind is None:
            return next(leaves)
        if self.children is None:
            return self.static
        children = [child.fill(leaves) for child in self.children]
        if self.kind is dict:
            return dict(zip(self.static, children, strict=True))
        return self.kind(children) if self.kind in (tuple, list) else self.kind(*children)

    def paths(self, prefix: str) -> Iterator[str]:
        """How Python code would reach each leaf."""
        if self.kind is None:
            yield prefix
        for k, child in enumerate(self.children or ()):
            yield from child.paths(f"{prefix}[{self.static[k] if self.kind is dict else k!r}]")

    def leaves_of(self, value: Any, is_leaf: Callable[[Any], bool], path: str) -> list[Any]:
        """The leaves of a value that must be nested alike. A dict may have its keys in another order."""
        if self.children is None:
            if is_leaf(value) if self.kind is None else type(value) is self.kind and value == self.static:
                return [value] if self.kind is None else []
            expected = "an array or a number" if self.kind is None else repr(self.static)
        else:
            keys = self.static if self.kind is dict else range(len(self.children))
            if isinstance(value, dict if self.kind is dict else tuple | list) and _keys(value) == set(keys):
                parts = zip(keys, self.children, strict=True)
                return [x for k, child in parts for x in child.leaves_of(value[k], is_leaf, f"{path}[{k!r}]")]
            expected = f"a dict of {list(keys)}" if self.kind is dict else f"a sequence of {len(keys)}"
        raise TraceError(f"{path} must be {expected}, got {reprlib.repr(value)}")


def _keys(container: Any) -> set[Any]:
    return set(container if isinstance(container, dict) else range(len(container)))


LEAF = Skeleton(None)


def flatten(value: Any, is_leaf: Callable[[Any], bool], leaves: list[Any]) -> Skeleton:
    """Append the leaves of `value` to `leaves`."""
    kind = type(value)
    if isinstance(value, dict):
        return Skeleton(dict, tuple(value), tuple([flatten(x, is_leaf, leaves) for x in value.values()]))
    if kind is tuple or kind is list or (isinstance(value, tuple) and hasattr(kind, "_fields")):
        return Skeleton(kind, None, tuple([flatten(x, is_leaf, leaves) for x in value]))
    if is_leaf(value):
        leaves.append(value)
        return LEAF
    return Skeleton(kind, value)


def leaves_in(value: Any) -> list[Any]:
    """All that is no container."""
    leaves: list[Any] = []
    flatten(value, lambda x: True, leaves)
    return leaves
