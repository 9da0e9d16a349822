"""A Paddle program as Paddle is to run it, with random weights for those it lacks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from dimfuse.shapes.dtypes import Array
from dimfuse.shapes.from_paddle.blocks import PARAMETER
from dimfuse.shapes.from_paddle.program import PaddleProgram
from dimfuse.shapes.frontend import MissingDataError

from .subject import Oracle, random_weight


@dataclass(frozen=True, slots=True)
class ProbedProgram:
    oracle: ClassVar[Oracle] = Oracle("Paddle", "paddle", "paddlepaddle>=3.3")

    path: Path
    weights: Mapping[str, Array]
    places: Mapping[str, tuple[int, int]]  # For each tensor, the position of its op, and its own in that.
    random_weights: int

    @property
    def results(self) -> Sequence[str]:
        return list(self.places)

    def load_arguments(self) -> tuple[object, ...]:
        return str(self.path), self.weights, self.places

    def run_arguments(self, feeds: Mapping[str, Any]) -> tuple[object, ...]:
        return (feeds,)


def probed_program(program: PaddleProgram, tensors: Collection[str]) -> ProbedProgram:
    random, weights, missing = np.random.default_rng(0), {}, 0
    for name, declared in program.weights.stored.items():
        if declared is not None:
            try:
                weights[name] = program.weights.read(name, declared)
            except MissingDataError:
                weights[name] = random_weight(declared.dtype, declared.shape, random)
                missing += 1
    places = {
        name: (position, place)
        for position, step in enumerate(program.block.steps)
        if step.op not in ("data", "fetch", PARAMETER)
        for place, name in enumerate(step.outputs)
        if name in tensors
    }
    return ProbedProgram(program.path, weights, places, missing)
