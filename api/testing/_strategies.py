"""The strategies for the sizes and the inputs of a model or a function."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypedDict, Unpack, cast

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st

from dimfuse._check.domains import Between, Domain, Mask
from dimfuse._jit.nesting import flatten
from dimfuse._model.model import Model
from dimfuse._report.report import Report, infer
from dimfuse.shapes.dtypes import Array, DType
from dimfuse.shapes.errors import InputError

from ._boundaries import boundaries
from ._candidates import require_traceable
from ._choices import SEEDS, Choices, layout
from ._drawing import drawn
from ._functions import FunctionSubject
from ._picking import Picker
from ._requests import count_of, require_call, require_options
from ._samples import Layout, Recipe, Sampled, made, require_bounds
from ._signatures import Signature
from ._space import Space
from ._subjects import CompiledSubject, ReportedSubject, Sizes, Subject


class SizeOptions(TypedDict, total=False):
    ranges: Mapping[str, Any]
    positive: bool
    max_elements: int | None


class InputOptions(SizeOptions, total=False):
    values: Mapping[str, Any]
    views: bool


def sizes(
    model: Any, /, *arguments: Any, **options: Unpack[SizeOptions]
) -> st.SearchStrategy[dict[str, int]]:
    """A size for each input dim of `model`, such that its constraints and assumptions hold.

    `model` is a path, an `onnx.ModelProto`, a `Report`, a `Model`, or a function. A function is followed by
    its `arguments`: types such as ``"float32[batch, 2*n]"``, example arrays, or values to pass as they are.
    `ranges` gives dims a size, a `range` or ``(least, greatest)``. With `positive` no size is 0. No tensor
    that depends on the sizes has more than `max_elements`.
    """
    require_options(options, SizeOptions)
    drawer = Drawer(subject_of(model, arguments), cast(InputOptions, options))
    return drawer.sizes().map(drawer.named)


def inputs(model: Any, /, *arguments: Any, **options: Unpack[InputOptions]) -> st.SearchStrategy[Any]:
    """Inputs at the sizes of `sizes`: a dict by name for a model, and a tuple of arguments for a function.

    Indices lie within what they index, and masks and lengths are valid. `values` overrules that for some
    inputs, each with ``(low, high)``, a number, or ``function(shape) -> array``. Unless `views` is false,
    many inputs are strided, transposed, broadcast or misaligned.
    """
    require_options(options, InputOptions)
    return Drawer(subject_of(model, arguments), options).examples().map(Example.inputs)


def subject_of(model: Any, arguments: Sequence[Any]) -> Subject:
    if callable(model) and not isinstance(model, Model):
        require_traceable(model, count_of(arguments, None))
        return FunctionSubject(model, Signature(model, arguments))
    if arguments:
        raise InputError(
            "a model declares its inputs, so only a function takes arguments; did you mean ranges=?"
        )
    if isinstance(model, Model):
        return CompiledSubject(model)
    return ReportedSubject(model if isinstance(model, Report) else infer(model))


class Example(NamedTuple):
    sizes: Mapping[str, int]
    recipes: Any  # Nested as the inputs are.

    def inputs(self) -> Any:
        leaves: list[Recipe] = []
        return flatten(self.recipes, lambda x: isinstance(x, Sampled), leaves).fill(map(made, leaves))


class Drawer:
    """Without `schedules`, it spares the work of finding their boundaries."""

    def __init__(self, subject: Subject, options: InputOptions, *, schedules: bool = True) -> None:
        self._subject, self._schedules = subject, schedules
        ranges, positive = options.get("ranges") or {}, options.get("positive", False)
        self._space = Space(subject, ranges, positive, options.get("max_elements"))
        self._values, self._views = options.get("values") or {}, options.get("views", True)
        for name, given in self._values.items():
            if name not in subject.names:
                raise InputError(f"values names {name!r}, but the inputs are {list(subject.names)}")
            _require_values(name, given)

    def sizes(self) -> st.SearchStrategy[Sizes]:
        """The search for boundaries waits until a test runs, and does not count as the time of a draw."""
        return st.deferred(lambda: drawn(self._picker.sizes)).map(self._accepted)

    def examples(self) -> st.SearchStrategy[Example]:
        return self.sizes().flatmap(lambda found: drawn(partial(self._example, found)))

    def named(self, found: Sizes) -> dict[str, int]:
        return {name: found[symbol] for name, symbol in self._subject.symbols.items()}

    def _accepted(self, sizes: Sizes) -> Sizes:
        while further := self._subject.further_conditions(sizes):
            sizes = self._space.near(sizes, further) or reject()
        return sizes

    def _example(self, found: Sizes, c: Choices) -> Example:
        domains, own_sizes = self._subject.domains(found)
        make = partial(self._recipe, c, domains.at(own_sizes, c.below))
        return Example(self.named(found), self._subject.inputs(found, make))

    @cached_property
    def _picker(self) -> Picker:
        return Picker(self._space, boundaries(self._subject, self._space) if self._schedules else ())

    def _recipe(
        self, c: Choices, domains: Mapping[str, Domain], name: str, dtype: DType, shape: tuple[int, ...]
    ) -> Recipe:
        domain = domains.get(name, Between(None, None))
        if name in self._values:
            domain = _given(self._values[name], name, dtype, shape)
        # Were the seeds alone to shrink to 0, inputs of one shape would become equal.
        seed = c.below(SEEDS) + list(self._subject.names).index(name)
        random = np.random.default_rng(seed)
        if isinstance(domain, Mask):
            domain = _mask(c, random, shape).astype(dtype)
        elif isinstance(domain, Between) and domain.distinct:
            domain = _distinct(random, range(int(domain.low or 0), int(domain.high or 0) + 1), shape).astype(
                dtype
            )
        is_sampled = isinstance(domain, Between)
        way = layout(c, len(shape), broadcasts=is_sampled) if self._views else Layout()
        if isinstance(domain, Between):
            return Sampled(shape, dtype, seed, domain.low, domain.high, way)
        return way.copy_of(domain)


def _require_values(name: str, given: Any) -> None:
    if callable(given):
        require_call(f"values[{name!r}], which gets a shape,", given, 1)
    elif isinstance(given, tuple) and len(given) == 2:
        require_bounds(*given)
    elif not isinstance(given, np.ndarray) and not np.isscalar(given):
        raise InputError(f"values[{name!r}] must be (low, high), a number or a function, got {given!r}")


def _given(given: Any, name: str, dtype: DType, shape: tuple[int, ...]) -> Domain:
    if isinstance(given, tuple):
        return Between(*given)
    array = np.asarray(given(shape) if callable(given) else given)
    try:
        if dtype.kind in "iub" and array.size:
            require_bounds(np.min(array).item(), np.max(array).item(), dtype)
        return np.broadcast_to(array, shape).astype(dtype)
    except (ValueError, TypeError) as error:
        raise InputError(f"the values for {name!r} do not fit {dtype.name}{list(shape)}: {error}") from None


def _mask(c: Choices, random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """All ones, or rows of ones that are padded on the right."""
    *rows, length = shape
    lengths = random.integers(1, max(length, 1) + 1, (*rows, 1)) if c.below(3) else length
    return np.broadcast_to(np.arange(length) < lengths, shape)


def _distinct(random: np.random.Generator, among: range, shape: tuple[int, ...]) -> Array:
    """They repeat only if there are too few."""
    return among.start + random.choice(len(among), shape, replace=math.prod(shape) > len(among))
