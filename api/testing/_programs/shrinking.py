"""Shrinks a program by its structure. Each try may cost a compilation, so the largest cuts come first."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from dimfuse.shapes.dtypes import FLOAT32, FLOATS

from .._samples import Layout, Recipe, Sampled
from .._scripts import Script
from .listing import Listing
from .values import Value

Values = Mapping[str, Value]


def shrunk(listing: Listing, fails: Callable[[Listing], bool]) -> Listing:
    """Takes any step that still fails, until there is none."""
    values, tried = listing.values(), {_key(listing)}

    def step(ways: Callable[[Listing, Values], Iterator[Listing]]) -> bool:
        nonlocal listing, values
        assert values is not None
        for candidate in map(Listing.pruned, ways(listing, values)):
            if (key := _key(candidate)) not in tried:
                tried.add(key)
                found = candidate.values()
                if found is not None and _stays_exact(values, found) and fails(candidate):
                    listing, values = candidate, found
                    return True
        return False

    progress = values is not None
    while progress:
        progress = False
        for ways in (_fewer_calls, _one_output, _later_inputs, _fewer_lines, _plainer_inputs, _smaller_sizes):
            while step(ways):
                progress = True
    return listing


def _key(listing: Listing) -> str:
    return listing.source + Script().expression(listing.calls)


def _stays_exact(before: Values, after: Values) -> bool:
    """A comparison of rounded values could come out either way, which would look like the fault."""
    return all(x.exact or not before[name].exact for name, x in after.items())


def _fewer_calls(listing: Listing, values: Values) -> Iterator[Listing]:
    calls = listing.calls
    if len(calls) > 1:
        yield from (replace(listing, calls=(call,)) for call in calls)
        yield from (replace(listing, calls=calls[:k] + calls[k + 1 :]) for k in range(len(calls)))


def _one_output(listing: Listing, values: Values) -> Iterator[Listing]:
    outputs = listing.outputs
    yield from (replace(listing, outputs=(line.name,)) for line in listing.lines)
    if len(outputs) > 1:
        yield from (replace(listing, outputs=outputs[:k] + outputs[k + 1 :]) for k in range(len(outputs)))


def _later_inputs(listing: Listing, values: Values) -> Iterator[Listing]:
    """A line becomes an input of its shape."""
    floats = [FLOAT32, *(x.dtype for x in listing.calls[0] if x.dtype in FLOATS)]
    for line in reversed(listing.lines):
        if all(line.name not in other.operands for other in listing.lines):
            continue
        arrays, lines = values[line.name].arrays, tuple(x for x in listing.lines if x is not line)
        for dtype in dict.fromkeys(floats if arrays[0].dtype in FLOATS else [arrays[0].dtype]):
            calls = zip(listing.calls, arrays, strict=True)
            longer = tuple((*call, Sampled(x.shape, dtype, seed=len(call))) for call, x in calls)
            yield Listing((*listing.inputs, line.name), lines, listing.outputs, longer)


def _fewer_lines(listing: Listing, values: Values) -> Iterator[Listing]:
    """The readers of a line get one of its operands."""
    for line in listing.lines:
        for operand in line.operands:
            if values[line.name].exact and not values[operand].exact:
                continue
            name = re.compile(rf"\b{line.name}\b")
            others = (x for x in listing.lines if x is not line)
            lines = tuple(x._replace(expression=name.sub(operand, x.expression)) for x in others)
            outputs = tuple(dict.fromkeys(name.sub(operand, x) for x in listing.outputs))
            yield replace(listing, lines=lines, outputs=outputs)


def _plainer_inputs(listing: Listing, values: Values) -> Iterator[Listing]:
    changes: list[Callable[[Sampled], Sampled]] = [
        lambda x: replace(x, layout=Layout()),
        lambda x: replace(x, layout=Layout(x.layout.skip)),
        lambda x: replace(x, layout=replace(x.layout, skip=0)),
        lambda x: replace(x, dtype=FLOAT32 if x.dtype in FLOATS else x.dtype),
    ]
    for position in range(len(listing.inputs)):
        for change in changes:
            calls = (
                (*c[:position], _changed(c[position], change), *c[position + 1 :]) for c in listing.calls
            )
            yield replace(listing, calls=tuple(calls))


def _smaller_sizes(listing: Listing, values: Values) -> Iterator[Listing]:
    """Axes of one size shrink together, since the lines may need them to be equal."""
    for k, call in enumerate(listing.calls):
        for size in sorted({size for x in call for size in x.shape if size > 1}, reverse=True):
            for smaller in dict.fromkeys([1, 2, size // 8, size // 2, size * 3 // 4, size - 4, size - 1]):
                if 0 < smaller < size:
                    resized = tuple(_resized(x, size, smaller) for x in call)
                    yield replace(listing, calls=(*listing.calls[:k], resized, *listing.calls[k + 1 :]))


def _resized(x: Recipe, old: int, new: int) -> Recipe:
    shape = tuple(new if size == old else size for size in x.shape)
    return replace(x, shape=shape) if isinstance(x, Sampled) else np.asarray(x[tuple(map(slice, shape))])


def _changed(x: Recipe, change: Callable[[Sampled], Sampled]) -> Recipe:
    return change(x) if isinstance(x, Sampled) else x
