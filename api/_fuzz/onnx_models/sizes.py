"""Sizes for a random model. Evaluation alone chooses them, so a fault of the prover cannot hide them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice, pairwise
from random import Random
from typing import TypeAlias

from dimfuse._report.report import Report
from dimfuse.shapes import dims
from dimfuse.shapes.graph import Constraint

from .geometry import DIM_NAMES

Trial: TypeAlias = Mapping[str, int]
Sizes: TypeAlias = dict[dims.Symbol, int]

ACCEPTED_RUNS = 10
_MOST_ELEMENTS = 200_000


def random_trials(chance: Random) -> tuple[Trial, ...]:
    return tuple({name: chance.randint(1, reach) for name in DIM_NAMES} for reach in (9, 12, 6, 4, 2) * 12)


def bound(report: Report, trial: Trial) -> Sizes:
    return {symbol: trial[name] for name, symbol in report.dims.items()}


def meets(trial: Trial, constraint: Constraint) -> bool:
    """False also where the sizes alone do not tell."""
    condition = constraint.condition
    return not constraint.on_data and dims.holds(
        condition, {symbol: trial[symbol.name] for symbol in dims.symbols_of(condition)}
    )


def telling_sizes(report: Report, candidates: Sequence[Sizes]) -> Iterator[Sizes]:
    """Some that the model accepts, some that break each constraint, and those on both sides of an edge."""
    by_verdict = defaultdict(list)
    for sizes in candidates:
        by_verdict[_broken(report, sizes)].append(sizes)
    accepted = by_verdict.pop(None, [])
    yield from accepted[:ACCEPTED_RUNS]
    yield from (sizes for group in by_verdict.values() for sizes in group[:2])
    for start in accepted[:1]:
        for symbol, size in start.items():
            line = [{**start, symbol: other} for other in range(size + 6)]
            yield from line[:2]
            edges = ((a, b) for a, b in pairwise(line) if _broken(report, a) != _broken(report, b))
            yield from chain.from_iterable(islice(edges, 2))


def is_small(report: Report, sizes: Sizes) -> bool:
    counts = (math.prod(max(abs(size), 1) for size in shape) for shape in _shapes(report, sizes))
    return all(count <= _MOST_ELEMENTS for count in counts)


def is_filled(report: Report, trial: Trial) -> bool:
    """Whether the model accepts these sizes, and no tensor is large or empty. onnxruntime may crash then."""
    if _broken(report, sizes := bound(report, trial)) is not None:
        return False
    return is_small(report, sizes) and all(map(all, _shapes(report, sizes)))


def _broken(report: Report, sizes: Sizes) -> dims.Condition | None:
    conditions = (x.condition for x in (*report.assumptions, *report.constraints))
    return next((x for x in conditions if not dims.holds(x, sizes)), None)


def _shapes(report: Report, sizes: Sizes) -> Iterator[list[int]]:
    """Without the sizes that depend on data."""
    for x in report.values():
        yield [dims.evaluate(dim, sizes) for dim in x.shape or () if not dims.depends_on_data(dim)]
