"""What all checks share: drawing examples, shrinking a failure, and reporting it with a script."""

import tempfile
from collections.abc import Callable, Mapping
from typing import Any

from hypothesis import assume
from hypothesis.errors import Unsatisfiable

from dimfuse._text import printable
from dimfuse.shapes.errors import DimfuseError

from ._definitions import DefiningScript
from ._functions import quietly
from ._requests import as_integer, require_options
from ._search import falsify
from ._strategies import Drawer, Example, InputOptions
from ._subjects import Subject

_EXAMPLES = 50
_LONGEST_SHOWN = 20_000  # In characters. A longer script goes to a file.


class Counterexample(AssertionError):  # noqa: N818  (It is a finding, and reads as one.)
    """A check failed. `sizes` and `inputs` are the smallest that it found, and `script` fails likewise."""

    sizes: Mapping[str, int]
    inputs: Any
    script: str


class NoVerdictError(Exception):
    """The reference has nothing to say about these inputs."""


class CheckOptions(InputOptions, total=False):
    examples: int
    seed: int | None
    at: Any


def hold(
    subject: Callable[[], Subject],
    verify: Callable[[Any], None],
    repeat: Callable[..., str],
    options: CheckOptions,
    *,
    schedules: bool = True,
) -> None:
    """`verify` raises if some inputs fail. ``repeat(script, at=inputs)`` spells the call of the check."""
    __tracebackhide__ = True
    require_options(options, CheckOptions)
    examples, seed = as_integer("examples", options.get("examples", _EXAMPLES), 1), options.get("seed")
    seed = None if seed is None else as_integer("seed", seed, 0)
    if (at := options.get("at")) is not None:
        failure = _at(Example({}, at), verify)
    else:
        drawer = Drawer(subject(), options, schedules=schedules)
        failure = _among(drawer, verify, examples, seed)
    if failure is not None:
        raise _counterexample(*failure, repeat) from failure[1]


def _at(example: Example, verify: Callable[[Any], None]) -> tuple[Example, Exception] | None:
    try:
        with quietly():
            verify(example.inputs())
    except NoVerdictError as reason:
        raise DimfuseError(f"nothing could be compared: {reason}") from None
    except Exception as error:
        return example, error
    return None


def _among(
    drawer: Drawer, verify: Callable[[Any], None], examples: int, seed: int | None
) -> tuple[Example, Exception] | None:
    excuses: list[NoVerdictError] = []

    def check(example: Example) -> None:
        try:
            with quietly():
                verify(example.inputs())
        except NoVerdictError as reason:
            excuses.append(reason)
            assume(False)

    try:
        return falsify(drawer.examples(), check, examples=examples, seed=seed)
    except Unsatisfiable:
        why = excuses[-1] if excuses else "the function accepts none of the sizes that were drawn"
        raise DimfuseError(f"nothing could be compared: {why}") from None


def _counterexample(example: Example, error: Exception, repeat: Callable[..., str]) -> Counterexample:
    script = DefiningScript()
    shown = text = script.text(repeat(script, at=example.recipes))
    if len(text) > _LONGEST_SHOWN:
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", prefix="counterexample-", suffix=".py", delete=False
        ) as file:
            file.write(text)
        shown = f"python {file.name}"
    sizes = printable(", ".join(f"{name} = {size}" for name, size in example.sizes.items()))
    where = f"\nwith {sizes}" if sizes else ""
    cause = str(error) if isinstance(error, AssertionError) else f"{type(error).__name__}: {error}"
    found = Counterexample(f"{cause}{where}\n\nTo reproduce it:\n\n{shown}")
    found.sizes, found.inputs, found.script = example.sizes, example.inputs(), text
    return found
