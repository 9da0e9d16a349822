"""Which accesses of a nest can move whole aligned vectors, at the sizes and addresses of one call."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...shapes.dims import Dim
from ...shapes.signature import ALIGNMENT
from ..ir import Axis, Expr, Index, Load, Quotient, Store, Variable
from ..lanes import Fetch, Lanes
from .launch import Occasion

Access = Load | Store


@dataclass(frozen=True, slots=True, kw_only=True)
class Vectorization:
    width: int
    """Elements in a vector."""
    ragged: bool = False
    """Whether the first or last vector of the axis may be partial."""
    steady: bool = True
    """Whether the sizes rule out a break within a vector. If not, each vector checks for one."""
    anchor: Access | None = None
    """Each row starts with a partial vector, so that this access is aligned in the rest."""
    unaligned: frozenset[Access] = frozenset()
    segment: Dim | None = None
    """Vectors start anew at each multiple of this, where the breaks are."""

    @property
    def splits_stores(self) -> bool:
        """Whether most vectors are stored lane by lane, so that each sector is written many times."""
        return any(isinstance(access, Store) for access in self.unaligned)

    def describe(self) -> str:
        notes = [
            ("peeled", self.anchor),
            ("ragged", self.ragged and not self.anchor),
            ("in segments", self.segment),
            ("checked for breaks", not self.steady),
            (f"{len(self.unaligned)} unaligned", self.unaligned),
        ]
        details = ", ".join(note for note, applies in notes if applies)
        return f"vectors of {self.width}" + (f" ({details})" if details else "")


SCALAR = Vectorization(width=1)
"""Single elements are whole and aligned at all sizes."""


class Vectorizer:
    """For computing `values` and doing `stores` along `axis`."""

    def __init__(
        self, axis: Axis, values: Sequence[Expr], stores: Sequence[Store], known: Sequence[Expr] = ()
    ):
        lanes = Lanes(axis)
        self.axis = axis
        self.sources = lanes.sources([*values, *(store.value for store in stores)], known)
        vector_stores = [store for store in stores if lanes.is_contiguous(store.offset)]
        self._accesses: list[Access] = [
            *vector_stores,
            *(x for s in self.sources for x in lanes.vector_loads(s)),
        ]
        roots = [*self.sources, *(store.offset for store in vector_stores)]
        self._breaks = list(dict.fromkeys(found for root in roots for found in lanes.breaks(root)))
        plain = [s for s in self.sources if isinstance(s, Load) and lanes.fetch(s) is Fetch.CONTIGUOUS]
        anchors: list[Access] = [*vector_stores, *plain]
        anchors = [access for access in anchors if not access.offset.level]  # The peel precedes all passes.
        self.anchor = max(anchors, key=lambda access: len(access.offset.axes), default=None)
        self.width = ALIGNMENT // max((a.buffer.dtype.itemsize for a in self._accesses), default=ALIGNMENT)

    def resized(self, width: int) -> "Vectorizer":
        other = copy.copy(self)
        other.width = width
        return other

    def narrowings(self) -> Iterator["Vectorizer"]:
        """From the widest vectors down to single elements, which are always regular."""
        return (self.resized(self.width >> halvings) for halvings in range(self.width.bit_length()))

    def choose(self, occasion: Occasion, *, peel: bool = False) -> Vectorization:
        """With `peel`, rows may start with a partial vector if that aligns the anchor."""
        if self.width == 1:
            return SCALAR
        anchor = self.anchor if peel else None
        ragged = occasion.value(self.axis.size) % self.width != 0
        # Huge tensors are rare, so they get the most general variant only.
        if anchor and not (occasion.wide or self._residues(occasion, anchor, own=False)):
            anchor = None
        start = self._residues(occasion, anchor, own=False) if anchor else {}
        return Vectorization(
            width=self.width,
            ragged=ragged or anchor is not None or occasion.wide,
            steady=not self._breaks
            or (not anchor and all(self._is_between(occasion, b) for b in self._breaks)),
            anchor=anchor,
            unaligned=frozenset(a for a in self._accesses if self._residues(occasion, a) != start),
        )

    def choose_by_segments(self, occasion: Occasion) -> Vectorization:
        """Give up alignment, which breaks have mostly spoilt already, to have no break within a vector."""
        how, position = self.choose(occasion), Index.at(self.axis)
        divisors = [b.divisor for b in self._breaks if isinstance(b, Quotient) and b.numerator is position]
        if how.steady or len(divisors) < len(self._breaks):
            return how
        segment = min(divisors, key=occasion.value)
        length = occasion.value(segment)
        if any(occasion.value(size) % length for size in (*divisors, self.axis.size)):
            return how
        return Vectorization(
            width=self.width, ragged=True, segment=segment, unaligned=frozenset(self._accesses)
        )

    def is_regular(self, occasion: Occasion) -> bool:
        """Whether every vector is whole, steady and aligned."""
        how = self.choose(occasion)
        return how.steady and not how.unaligned and occasion.value(self.axis.size) % self.width == 0

    def _residues(self, occasion: Occasion, access: Access, own: bool = True) -> dict[Variable | None, int]:
        """What keeps the address at position 0 from being aligned; without `own`, only what a row shares."""
        parts: dict[Variable | None, int] = {
            variable: occasion.value(stride)
            for variable, stride in access.offset.terms
            if variable is not self.axis and (own or self.axis not in variable.axes)
        }
        parts[None] = occasion.value(access.offset.constant) + occasion.phase(access.buffer)
        return {variable: part % self.width for variable, part in parts.items() if part % self.width}

    def _is_between(self, occasion: Occasion, found: Quotient | Index) -> bool:
        """Whether a break can fall only between two vectors."""
        index = found.numerator if isinstance(found, Quotient) else found
        step = occasion.value(index.coefficient(self.axis))
        rest = [occasion.value(stride) for variable, stride in index.terms if variable is not self.axis]
        rest.append(occasion.value(index.constant) + (step == -1))
        if isinstance(found, Quotient):
            rest.append(occasion.value(found.divisor))
        return step == 0 or (abs(step) == 1 and all(part % self.width == 0 for part in rest))
