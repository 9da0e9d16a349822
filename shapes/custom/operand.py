"""What the traced parts of an op get for an input."""

from typing import Any

import numpy as np

from ..builder import GraphBuilder
from ..from_numpy import Tensor
from ..from_numpy.scalars import size_of
from ..graph import Value


class Operand(Tensor):
    """It is read-only. If it is a few integers, such as a shape, `tolist` and `item` give them as sizes."""

    def __init__(self, builder: GraphBuilder, value: Value) -> None:
        super().__init__(builder, value, writable=False)

    def tolist(self) -> Any:
        return self._sizes().tolist()

    def item(self, *index: Any) -> Any:
        return self._sizes().item(*index)

    def _sizes(self) -> Any:
        builder = self.builder
        if self.dtype.kind not in "iu" or (elements := builder.elements(self.value)) is None:
            self._refuse_conversion()
        sizes = np.empty(elements.shape, object)
        for index, dim in np.ndenumerate(elements):
            sizes[index] = size_of(builder, builder.context.simplify(dim))
        return sizes
