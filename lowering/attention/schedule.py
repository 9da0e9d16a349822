"""The launches of attention: one; or one for parts of the keys and one to merge; or a survey before it."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import NamedTuple

from ...shapes.dtypes import widened
from ...shapes.ops.attention import Zeros
from ...shapes.signature import ALIGNMENT
from ..ir import Axis, Branch, Load, Store, Term, walk
from ..kernel import Kernel, Nest
from ..schedules.launch import WARP, Launch, Occasion, ceil_div, clamp, round_up
from ..schedules.symbolic import minimum
from .tiles import UNSTAGED, Tiles, choose_tiles

_MOST_SPLITS = 64
_LEAST_SPAN = 256  # A block with fewer keys saves less time than the merging launch takes.
_CACHE_SHARE = 3  # The keys and values of the problems that run together take a third of L2.
_SURVEY_BLOCKS = 256  # As in attention_survey.cuh.
_LEAST_SURVEYED = 768  # A survey reads all the operands once more, which pays only for long sequences,
_LEAST_SHARING = 4  # and all the mask, which pays only if several heads share it.


@dataclass(frozen=True, slots=True)
class Attention:
    """Its sizes are the rows for each position, and the offsets of the earliest and the latest key."""

    factor: float
    """Multiplies the score."""
    zeros: Zeros
    has_earliest: bool
    has_latest: bool

    def scheduler(self, kernel: Kernel) -> "AttentionScheduler":
        return AttentionScheduler(kernel, self)


class Nests(NamedTuple):
    query: Nest
    key: Nest
    value: Nest
    score: Nest
    result: Nest
    mask: Nest | None = None
    """The score again, over only the axes that its terms vary along."""
    line: Nest | None = None
    """The line of `mask` that belongs to a row."""


class Stage(Enum):
    WHOLE = "attention {}"
    PART = "attention {}, over a part of the keys"
    MERGE = "attention: merges the parts"
    BOUND = "attention: bounds the products"
    SURVEY = "attention: finds the keys that the mask leaves"
    SURVEYED = "attention {}, over the keys that were found"


_THREADS = {Stage.MERGE: 128, Stage.BOUND: 1024, Stage.SURVEY: 256}
_ONE_ROW = Tiles(rows=1, keys=1, width=1)


@dataclass(frozen=True, slots=True)
class AttentionSchedule:
    kernel: Kernel
    method: Attention
    stage: Stage
    tiles: Tiles = _ONE_ROW
    pairs: tuple[Load, ...] = ()
    """The loads of the score that take two keys at once."""

    @property
    def nests(self) -> Nests:
        return Nests(*self.kernel.nests)

    @property
    def threads(self) -> int:
        return _THREADS.get(self.stage, 2 * self.tiles.rows)

    def describe(self) -> str:
        return self.stage.value.format(self.tiles.describe())

    def terms(self) -> list[Term]:
        nests = self.nests
        used = {
            Stage.PART: nests[:4],
            Stage.MERGE: nests[4:5],
            Stage.BOUND: nests[:3],
            Stage.SURVEY: nests[5:6],
        }
        return [term for nest in used.get(self.stage, nests[:5]) if nest for term in nest.terms]


class AttentionScheduler:
    def __init__(self, kernel: Kernel, method: Attention) -> None:
        self._kernel, self._method = kernel, method
        self._nests = nests = Nests(*kernel.nests)
        self._sizes = [axis.size for axis in (*nests.query.axes, *nests.value.axes[1:])]
        self._dtype = access_of(nests.result).buffer.dtype
        _, row, key = nests.score.axes
        terms = list(walk(nests.score.terms, enter=lambda term: not isinstance(term, Branch)))
        self._is_masked = any(isinstance(term, Axis | Branch) for term in terms)
        self._dense_loads = [x for x in terms if isinstance(x, Load) and row in x.axes and is_along(x, key)]

    def launches(self, occasion: Occasion) -> list[Launch]:
        problems, rows, _, keys, width = map(occasion.value, self._sizes)
        tiles = self._tiles(occasion)
        key = self._nests.score.axes[2]
        pairs = tuple(x for x in self._dense_loads if _is_aligned(occasion, x, key, 2))
        whole = AttentionSchedule(self._kernel, self._method, Stage.WHOLE, tiles, pairs)
        blocks = problems * ceil_div(rows, tiles.rows) * ceil_div(width, tiles.width)
        most = 2 * occasion.limits.multiprocessors // blocks
        splits = clamp(1, minimum(most, keys // _LEAST_SPAN), _MOST_SPLITS)
        if splits > 1:
            part = self._launch(occasion, replace(whole, stage=Stage.PART), splits)
            scratch = problems * rows * splits * (width + 2) * widened(self._dtype).itemsize
            merge = self._helper(Stage.MERGE, problems * rows, part)
            return [replace(part, scratch_bytes=scratch), merge]
        if self._nests.mask and tiles.aligned and minimum(rows, keys) >= _LEAST_SURVEYED:
            masks, positions, _ = (occasion.value(axis.size) for axis in self._nests.mask.axes)
            if problems * rows >= _LEAST_SHARING * masks * positions and problems * keys < 2**30:
                return self._after_survey(occasion, replace(whole, stage=Stage.SURVEYED), masks * positions)
        return [self._launch(occasion, whole)]

    def general(self, occasion: Occasion) -> list[Launch]:
        return [self._launch(occasion, AttentionSchedule(self._kernel, self._method, Stage.WHOLE, UNSTAGED))]

    def _after_survey(self, occasion: Occasion, schedule: AttentionSchedule, lines: int) -> list[Launch]:
        main = self._launch(occasion, schedule)
        bound = self._helper(Stage.BOUND, _SURVEY_BLOCKS, main)
        survey = self._helper(Stage.SURVEY, ceil_div(lines, _THREADS[Stage.SURVEY] // WARP), main)
        scratch = 8 * _SURVEY_BLOCKS + lines * (16 if occasion.wide else 8)
        return [replace(bound, scratch_bytes=scratch), survey, main]

    def _launch(self, occasion: Occasion, schedule: AttentionSchedule, splits: int = 1) -> Launch:
        problems, rows, depth, keys, width = map(occasion.value, self._sizes)
        tiles = schedule.tiles
        in_cache = (
            occasion.limits.cache_bytes // _CACHE_SHARE // (keys * (depth + width) * self._dtype.itemsize)
        )
        return Launch(
            schedule=schedule,
            grid=(problems * ceil_div(rows, tiles.rows), splits * ceil_div(width, tiles.width)),
            block=(schedule.threads, 1),
            shared_bytes=tiles.shared_bytes(self._dtype),
            scalars=(splits, round_up(ceil_div(keys, splits), tiles.keys), clamp(1, in_cache, problems)),
        )

    def _helper(self, stage: Stage, blocks: int, main: Launch) -> Launch:
        schedule = AttentionSchedule(self._kernel, self._method, stage)
        return Launch(schedule=schedule, grid=(blocks, 1), block=(schedule.threads, 1), scalars=main.scalars)

    def _tiles(self, occasion: Occasion) -> Tiles:
        problems, rows, depth, _, width = map(occasion.value, self._sizes)
        nests, vector = self._nests, ALIGNMENT // self._dtype.itemsize
        aligned = all(
            occasion.value(nest.axes[2].size) % vector == 0
            and _is_aligned(occasion, access_of(nest), nest.axes[2], vector)
            for nest in (nests.query, nests.key, nests.value, nests.result)
        )
        tall = bool(rows > 64 and problems * ceil_div(rows, 128) >= occasion.limits.multiprocessors)
        return choose_tiles(
            self._dtype, depth, width, occasion.limits, aligned=aligned, tall=tall, masked=self._is_masked
        )


def access_of(nest: Nest) -> Load | Store:
    (access,) = nest.terms
    assert isinstance(access, Load | Store)
    return access


def is_along(load: Load, axis: Axis) -> bool:
    """Whether neighbours on `axis` are neighbours in memory."""
    return [term for term in load.offset.terms if axis in term[0].axes] == [(axis, 1)]


def _is_aligned(occasion: Occasion, access: Load | Store, axis: Axis, vector: int) -> bool:
    """Whether each run along `axis` starts at a whole vector."""
    strides = (occasion.value(stride) for variable, stride in access.offset.terms if variable is not axis)
    start = occasion.value(access.offset.constant) + occasion.phase(access.buffer)
    return all(step % vector == 0 for step in (start, *strides))
