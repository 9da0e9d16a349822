"""What `GroupQueryAttention` computes. Each sequence of a batch may have a past of its own length."""

from ... import dims, idioms
from ...dims import Dim
from ...dtypes import BOOL, INT64
from ...graph import Value
from ...scoring import Scores, repeated_heads
from ..call import Call
from .contrib import Optional
from .heads import picked


class Decoding:
    """One step of `length` tokens. They start the sequences if that is the `total`, and else end them."""

    def __init__(self, node: Call, last_positions: Value, batch: Dim, length: Dim, total: Dim) -> None:
        self._node, self._length, self._total = node, length, total
        last = node.emit("reshape", node.cast(last_positions, INT64), shape=[batch, 1])
        self._ends = node.emit("add", last, 1)
        self._has_past = node.ctx.select(dims.eq(length, total), 0, 1)

    def angles(self, x: Value, cos: Value, sin: Value, given: Optional) -> tuple[Value, Value]:
        """The tables' rows for the tokens of `x`. A prompt counts on from the first `given` position."""
        node, count = self._node, x.shape[2]
        counted = idioms.positions(node.builder, count, 1, 2)
        if given is None:
            positions = node.emit("add", self._start(self._length), counted)
        else:
            node.ctx.require(dims.ge(given.shape[1], count), "each query and key must have a position")
            given = node.cast(given, INT64)
            from_first = node.emit("add", picked(node, picked(node, given, 0, 0), 0, 0), counted)
            given = node.emit("slice", given, axis=1, start=0, step=1, size=count)
            positions = node.emit(
                "where", idioms.scalar(node.builder, self._has_past, BOOL), given, from_first
            )
        return node.emit("gather", cos, positions, wrap=False), node.emit(
            "gather", sin, positions, wrap=False
        )

    def cached(self, past: Optional, new: Value, capacity: Dim) -> Value:
        """For each sequence its past, then `new`, then zeros."""
        node, count = self._node, new.shape[2]
        places = node.emit("sub", idioms.positions(node.builder, capacity, 1, 2), self._start(count))
        is_past = node.emit("lt", places, 0)
        rows = node.emit("where", is_past, count, node.emit("minimum", places, count))
        leading = (idioms.positions(node.builder, new.shape[axis], axis, 3) for axis in range(2))
        fresh = node.emit(
            "gather", self._padded(new, 0, 1), *leading, idioms.unsqueeze(node.builder, rows, [1]), wrap=False
        )
        if past is None:
            return fresh
        old = self._padded(past, 0, dims.sub(capacity, past.shape[2]))
        return node.emit("where", idioms.unsqueeze(node.builder, is_past, [1, 3]), old, fresh)

    def attend(
        self,
        q: Value,
        k: Value,
        v: Value,
        bias: Optional,
        sinks: Optional,
        *,
        scale: float,
        cap: float,
        window: int | None,
    ) -> Value:
        """A `window` of None is not causal, and a negative one has no limit.

        A sink is one more score in each row, which has no value: here, that of a key before all others.
        """
        node, builder, extra = self._node, self._node.builder, int(sinks is not None)
        used = (node.emit("slice", x, axis=2, start=0, step=1, size=self._total) for x in (k, v))
        k, v = (repeated_heads(builder, self._padded(x, extra, 0), q.shape[1]) for x in used)
        scores = Scores(builder, q, k)
        scores.scale(scale or None)
        scores.cap(cap)
        if bias is not None:
            scores.mask(
                idioms.pad(builder, bias, [*[(0, 0)] * 3, (extra, 0)], builder.constant(0, bias.dtype))
            )
        keys, ends = node.emit("sub", idioms.positions(builder, k.shape[2], 3, 4), extra), self._ends
        if window is not None:
            own = node.emit("add", self._start(self._length), idioms.positions(builder, self._length, 1, 2))
            ends = node.emit("minimum", node.emit("add", own, 1), ends)
        ends = idioms.unsqueeze(builder, ends, [1, 3])
        hidden = node.emit("ge", keys, ends)
        if window is not None and window >= 0:
            hidden = node.emit("or", hidden, node.emit("lt", keys, node.emit("sub", ends, window)))
        scores.hide(hidden)
        if sinks is not None:
            sinks = idioms.unsqueeze(builder, node.cast(sinks, scores.dtype), [1, 2])
            scores.apply("where", scores.dtype, node.emit("lt", keys, 0), sinks, scores.current)
        return scores.attend(v, latest=None if window is None else dims.sub(k.shape[2], self._length))

    def _start(self, count: Dim) -> Value:
        """``[B, 1]``: the position of the first of the last `count` tokens."""
        return self._node.emit("mul", self._node.emit("sub", self._ends, count), self._has_past)

    def _padded(self, x: Value, before: int, after: Dim | int) -> Value:
        builder = self._node.builder
        return idioms.pad(builder, x, [(0, 0), (0, 0), (before, after), (0, 0)], builder.constant(0, x.dtype))
