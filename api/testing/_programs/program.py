"""A random program, as users see it."""

import textwrap
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from dimfuse._agreement import assert_agrees, on_host
from dimfuse._jit.function import jit
from dimfuse.shapes.dtypes import FLOATS, Array
from dimfuse.shapes.errors import InputError

from .._devices import device_of
from .._samples import Recipe, made
from .._scripts import Script
from .listing import Listing
from .shrinking import shrunk
from .values import Value, namespace, rounded_run


class Program:
    """A NumPy function of a few lines, with the arguments of some calls. `programs` draws them."""

    def __init__(self, source: str, calls: Sequence[Sequence[Recipe]]) -> None:
        self._listing = Listing.parse(source, calls)

    @property
    def source(self) -> str:
        """The definition of `program`. It uses `np`, `ops`, and the types `f16`, `bf16`, `f32` and `f64`."""
        return self._listing.source

    @cached_property
    def calls(self) -> list[list[Array]]:
        return [list(map(made, call)) for call in self._listing.calls]

    def function(self, *, float64: bool = False) -> Callable[..., list[Any]]:
        """The plain function. With `float64`, its casts to a float type are all to that."""
        names = namespace(float64=float64)
        exec(self.source, names)
        function: Callable[..., list[Any]] = names["program"]
        return function

    def expected(self, call: int) -> list[Array]:
        """The results of one of the calls, with floats in float64."""
        return [self._values[name].arrays[call] for name in self._listing.outputs]

    def assert_agrees(self, call: int, results: Sequence[Any]) -> None:
        """`results` are as close to float64 as rounding each inexact step would leave them."""
        __tracebackhide__ = True
        outputs = self._listing.outputs
        if len(results) != len(outputs):
            raise AssertionError(f"call {call} must have {len(outputs)} results, got {len(results)}")
        references = [rounded_run(self._listing.lines, self._values, call, seed) for seed in (1, 2, 3)]
        for name, got, want in zip(outputs, map(on_host, results), self.expected(call), strict=True):
            label = f"{name} in call {call}"
            if got.dtype != want.dtype and not {got.dtype, want.dtype} <= FLOATS:
                kind = "a float" if want.dtype in FLOATS else want.dtype.name
                raise AssertionError(f"{label} is {got.dtype.name}, but must be {kind}")
            # As a float64, it gets no margin but that of the references: none at all if it is exact.
            wide = got.astype(want.dtype)
            assert_agrees(wide, want, *(x[name] for x in references), name=label)

    def check(
        self, device: Any = None, *, compile: Callable[[Callable[..., Any]], Callable[..., Any]] | None = None
    ) -> None:
        """Run each call through ``compile(function)``, by default `jit` on `device`, and `assert_agrees`."""
        __tracebackhide__ = True
        compiled = (
            jit(self.function(), device=device_of(device)) if compile is None else compile(self.function())
        )
        for call, arrays in enumerate(self.calls):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "the size .* is used as a plain int")
                results = compiled(*arrays)
            self.assert_agrees(call, results)

    def shrunk(self, fails: Callable[["Program"], bool]) -> "Program":
        """A smaller program that still `fails`. It takes far fewer tries than Hypothesis would."""
        return of_listing(shrunk(self._listing, lambda listing: fails(of_listing(listing))))

    def script(self, check: str = "program.check()") -> str:
        """A script that defines `program` as this one, and ends with the statements in `check`."""
        script = Script()
        return script.text(f"program = {self._spelt(script)}", check)

    def __repr__(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    @cached_property
    def _text(self) -> str:
        return self._spelt(Script())

    def _spelt(self, script: Script) -> str:
        calls = script.expression([list(call) for call in self._listing.calls])
        is_plain = '"' not in self.source and "\\" not in self.source
        source = f'"""\n{self.source}\n"""' if is_plain else repr(self.source)
        return f"testing.Program(\n    {source},\n{textwrap.indent(calls, '    ')},\n)"

    @cached_property
    def _values(self) -> dict[str, Value]:
        if (values := self._listing.values()) is None:
            raise InputError("NumPy refuses a line of the program, or its result is too large to be judged")
        return values


def listing_of(program: Program) -> Listing:
    return program._listing


def of_listing(listing: Listing) -> Program:
    return Program(listing.source, listing.calls)
