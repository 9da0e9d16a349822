"""In-place updates: a result takes over the memory of an operand that dies in the step that writes it.

The two become one buffer, and so one parameter of the kernel, which keeps `__restrict__` true. The kernel
computes what it did before if no value that matters is loaded from an element after that was stored:

- The store runs once at each point of its nest and fills its buffer, so no two points share an element. The
  operand is loaded only at the store's own offset, so an element matters to one point, and so to one thread.
- That thread loads all the sources of a vector before it stores any result of the vector.
- A reduction may load its operands again in each pass, so no pass after the store's may need the operand.
- Threads also load the elements of other points: the rest of an aligned vector, or the first row in place of
  one past the end. They drop those values, old or new, but check them if they are indices. So none may be.

Routines load in an order of their own, and are left alone. cuBLAS lets a product overwrite its addend.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from ..shapes import dims
from ..shapes.dims import Dim
from .host import Multiply, Run, Step
from .indexing import extent
from .ir import Buffer, Load, Lookup, Result, Store, Term, loads_in, rewrite, walk
from .kernel import Family, Kernel, Nest, abstract
from .liveness import lifetimes, temporaries
from .loops import Memory
from .phases import Phases

Pair = tuple[Buffer, Buffer]
"""An operand, and a result that could be written over it."""
Merged = tuple[Kernel, tuple[Buffer, ...], tuple[Dim, ...]]


def update_in_place(steps: Sequence[Step], memory: Memory) -> tuple[Step, ...]:
    """`steps` with fewer buffers, and without the copies that this turns into nothing."""
    lives, mortal = lifetimes(steps), temporaries(steps, memory)
    safe_pairs, merged = cache(_safe_pairs), cache(_merged)  # Equal layers share their kernels.
    heirs: dict[Buffer, Buffer] = {}
    kept: list[Step] = []
    for time, step in enumerate(steps):
        taken: dict[Buffer, Buffer] = {}
        for operand, result in _candidates(step, memory, safe_pairs):
            dies = operand in mortal and mortal[operand].last == time and operand not in taken
            is_new = lives[result].first == time and result not in taken.values()
            if dies and is_new and memory.sizes[operand] == memory.sizes[result]:
                taken[operand] = result
        heirs |= taken
        if taken and isinstance(step, Run):
            step = _overwriting(step, taken, merged)
        if not isinstance(step, Run) or step.kernel.nests:
            kept.append(step)
    # The last buffer of a chain stands for all of them, since it may be an output.
    for operand, result in reversed(heirs.items()):
        heirs[operand] = heirs.get(result, result)
    return tuple(_renamed(step, heirs) for step in kept)


def _candidates(
    step: Step, memory: Memory, safe_pairs: Callable[[Kernel], list[tuple[Pair, Dim]]]
) -> Iterator[Pair]:
    if isinstance(step, Multiply):
        product = step.product
        if product.addend and product.addend not in (product.left.buffer, product.right.buffer, product.bias):
            yield product.addend, product.out
    elif isinstance(step, Run):
        for (operand, result), points in safe_pairs(step.kernel):
            sizes = dict(zip(step.kernel.parameters, step.sizes, strict=True))
            if dims.substitute(points, sizes) == memory.sizes[step.buffers[result.number]]:
                yield step.buffers[operand.number], step.buffers[result.number]


def _safe_pairs(kernel: Kernel) -> list[tuple[Pair, Dim]]:
    """Each with the number of points at which the result is stored."""
    if kernel.family is Family.POINTWISE:
        # Nests run side by side, so no other may touch the operand or the result.
        users = Counter(buffer for nest in kernel.nests for buffer in _buffers_in(nest.stores))
        found = [(pair, extent(nest.axes)) for nest in kernel.nests for pair in _pairs_in(nest)]
        return [(pair, points) for pair, points in found if users[pair[0]] == users[pair[1]] == 1]
    if kernel.family not in (Family.TRANSPOSE, Family.ROWS, Family.COLUMNS):
        return []
    first, second = kernel.nests  # The schedule picks one of these forms.
    in_second = set(_pairs_in(second))
    pairs = [pair for pair in _pairs_in(first) if pair in in_second]
    if kernel.family is not Family.TRANSPOSE:
        pairs = [pair for pair in pairs if _is_read_in_time(pair, first) and _is_read_in_time(pair, second)]
    return [(pair, extent(first.axes)) for pair in pairs]


def _pairs_in(nest: Nest) -> Iterator[Pair]:
    """Those of plain copies come first, since a copy in place is no work at all."""
    loads = loads_in(nest.stores)
    accesses = Counter([load.buffer for load in loads] + [store.buffer for store in nest.stores])
    indices = _buffers_in(term for term in walk(nest.stores) if isinstance(term, Lookup))
    for store in sorted(nest.stores, key=lambda store: not isinstance(store.value, Load)):
        if accesses[store.buffer] == 1 and store.offset.axes and not _buffers_in([store.offset]):
            for load in loads:
                is_alike = load.offset is store.offset and load.dtype == store.buffer.dtype
                if is_alike and accesses[load.buffer] == 1 and load.buffer not in indices:
                    yield load.buffer, store.buffer


def _is_read_in_time(pair: Pair, nest: Nest) -> bool:
    """Whether the passes after the one that stores the result can do without the operand."""
    operand, result = pair
    phases = Phases(nest, streamed=True)
    store = next((store for store in phases.full_stores if store.buffer is result), None)
    if store is None:
        return False
    later = [] if store in phases.last_stores else phases.swept(store.level + 1)
    return operand not in walk(later, enter=lambda term: not isinstance(term, Result))


def _buffers_in(roots: Iterable[Term]) -> set[Buffer]:
    return {term for term in walk(roots) if isinstance(term, Buffer)}


def _overwriting(
    run: Run, taken: Mapping[Buffer, Buffer], merged: Callable[[Kernel, frozenset[Pair]], Merged]
) -> Run:
    general = dict(zip(run.buffers, run.kernel.buffers, strict=True))
    pairs = frozenset((general[operand], general[result]) for operand, result in taken.items())
    kernel, buffers, parameters = merged(run.kernel, pairs)
    sizes = dict(zip(run.kernel.parameters, run.sizes, strict=True))
    return replace(
        run,
        kernel=kernel,
        buffers=tuple(run.buffers[buffer.number] for buffer in buffers),
        sizes=tuple(sizes[parameter] for parameter in parameters),
    )


def _merged(kernel: Kernel, pairs: frozenset[Pair]) -> Merged:
    """The kernel with one buffer for each pair, and which of the old buffers and parameters it takes."""
    heirs: dict[Term, Term] = dict(pairs)
    nests = [
        Nest(axes, tuple(rewrite(stores, lambda term: heirs.get(term, term))))
        for axes, stores in kernel.nests
    ]
    if kernel.family is Family.POINTWISE:
        nests = [Nest(axes, tuple(filter(_changes_memory, stores))) for axes, stores in nests]
    kept = [nest for nest in nests if nest.stores]
    return abstract(kernel.family, kept, kernel.ops, backwards=kernel.backwards)


def _changes_memory(store: Store) -> bool:
    return store.value is not Load.of(store.buffer, store.offset)


def _renamed(step: Step, names: Mapping[Buffer, Buffer]) -> Step:
    def name(buffer: Buffer) -> Buffer:
        return names.get(buffer, buffer)

    def renamed(run: Run) -> Run:
        return replace(run, buffers=tuple(map(name, run.buffers)))

    if isinstance(step, Run):
        return renamed(step)
    if isinstance(step, Multiply):
        old = step.product
        left, right = (replace(matrices, buffer=name(matrices.buffer)) for matrices in (old.left, old.right))
        bias, addend = (buffer and name(buffer) for buffer in (old.bias, old.addend))
        product = replace(old, left=left, right=right, out=name(old.out), bias=bias, addend=addend)
        return replace(step, product=product)
    rows, columns = map(renamed, step.apart)
    return replace(step, together=renamed(step.together), finish=renamed(step.finish), apart=(rows, columns))
