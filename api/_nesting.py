"""Taking the arrays out of nested tuples, lists and dicts, and putting others back in their place."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple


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
