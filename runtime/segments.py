"""Runs the segments of one program, each with a bounded cache of what was prepared for it."""

import threading
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from ..lowering.flow.program import Segment
from ..shapes.graph import Graph
from .arrays import describe, home_of, signature
from .device import Call, Executor, Program, Runner
from .recent import Recent, capacity_for


class Segments:
    """It is the owner of their calls, so that a weight is uploaded once for all of them."""

    def __init__(self) -> None:
        self._entries: dict[Graph, tuple[Program, Recent[Hashable, Runner]]] = {}
        self._lock = threading.Lock()

    def run(self, segment: Segment, arrays: Sequence[Any], device: Executor, like: Call) -> list[Any]:
        """`like` says all about the call but the program and its arguments."""
        program, runners = self._entries.get(segment.graph) or self._entry(segment.graph)
        key = like.home, signature(arrays)
        if (runner := runners.get(key)) is None:
            arguments, sources = tuple(map(describe, arrays)), tuple(map(home_of, arrays))
            call = replace(like, program=program, arguments=arguments, sources=sources)
            runner = runners.remember(key, device.prepare(call))
        return runner(arrays)

    def program(self, graph: Graph) -> Program:
        return self._entry(graph)[0]

    def _entry(self, graph: Graph) -> tuple[Program, Recent[Hashable, Runner]]:
        with self._lock:
            if graph not in self._entries:
                self._entries[graph] = Program(graph), Recent(capacity_for(graph))
            return self._entries[graph]
