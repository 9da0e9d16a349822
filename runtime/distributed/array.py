"""What one process holds of an array on a mesh."""

from typing import Any, ClassVar

from ...shapes.dtypes import DType
from ...shapes.placements import Placed, Sharding


class Part(Placed):
    """`stored` is this rank's part, and is empty outside the mesh. A process on its own stores the whole."""

    made: ClassVar[type["Part"]]
    """The class of results. The interface derives it, to add the operators that it compiles."""

    stored: Any
    is_whole: bool

    def __init_subclass__(cls) -> None:
        Part.made = getattr(Part, "made", cls)

    @staticmethod
    def of(
        stored: Any, dtype: DType, shape: tuple[int, ...], sharding: Sharding, *, is_whole: bool
    ) -> "Part":
        self = object.__new__(Part.made)
        self.stored, self.dtype, self.shape, self.sharding, self.is_whole = (
            stored,
            dtype,
            shape,
            sharding,
            is_whole,
        )
        return self
