"""Keeps the types that the tensors inside subgraphs and functions had, for those who draw a model."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .frontend import Region


class TypedRegion(NamedTuple):
    """A region as it was last translated, which for a loop is when its states' closed forms held."""

    region: "Region"
    tensors: Mapping[str, Any]
    inner: Mapping[Hashable, "TypedRegion"]
    """A subgraph under the `id` of its steps, and the body of a function under the outputs of its call."""


class Bodies:
    def __init__(self) -> None:
        self.found: dict[Hashable, TypedRegion] = {}
        """Those within the region that is being translated."""

    @contextmanager
    def entering(self, key: Hashable, region: "Region", tensors: Mapping[str, Any]) -> Iterator[None]:
        """`tensors` fills while the block runs. After an error, nothing is kept of the region."""
        around, self.found = self.found, {}
        around.pop(key, None)
        try:
            yield
            around[key] = TypedRegion(region, tensors, self.found)
        finally:
            self.found = around
