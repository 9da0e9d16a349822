"""The checks of a model in a file: of its shapes, and of its results."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from dimfuse._agreement import assert_agrees, in_float64, on_host
from dimfuse._check.feeding import sizes_of
from dimfuse._check.oracles import running
from dimfuse._check.verdicts import judged
from dimfuse._jit.nesting import leaves_in
from dimfuse._loading import ModelLike
from dimfuse._model.model import Model
from dimfuse._passes import Passes
from dimfuse._report.report import Report, infer, program_of
from dimfuse.runtime.arrays import is_array
from dimfuse.runtime.device import DeviceLike
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes.dtypes import INEXACT, Array
from dimfuse.shapes.errors import DimfuseError, InputError

from ._devices import device_of
from ._holding import CheckOptions, NoVerdictError, hold
from ._modules import on_arrays
from ._requests import misfit, parameters_of, require_call, require_mapping
from ._rounding import with_arrays
from ._subjects import CompiledSubject, ReportedSubject
from ._widening import widened

Arrays = Mapping[str, Array]
_TRUST = 8
"""A reference that errs by over twice this many times as much as NumPy does computes something else."""


def check_shapes(model: ModelLike, /, **options: Unpack[CheckOptions]) -> None:
    """At drawn inputs, the model runs in onnxruntime or in Paddle, and each tensor has its inferred shape.

    Weights that are absent get random values.
    """
    __tracebackhide__ = True
    report = _report_of(model, options.get("at"))
    with running(report, every_tensor=True) as runner:

        def verify(inputs: Arrays) -> None:
            arrays = {name: x for name, x in inputs.items() if isinstance(x, np.ndarray)}
            sizes = dict.fromkeys(report.dims.values(), 1) | sizes_of(report, arrays, {})
            verdict = judged(runner, report, sizes, _dense(inputs))
            if verdict.differences:
                raise AssertionError("\n".join(verdict.differences[:5]))
            if not verdict.compared:
                raise NoVerdictError(verdict.summary)

        hold(
            partial(ReportedSubject, report),
            verify,
            lambda script, at: script.call("testing.check_shapes", _file(model), at=at),
            options,
            schedules=False,
        )


def check_model(
    model: ModelLike,
    /,
    reference: Callable[..., Any] | None = None,
    *,
    device: DeviceLike = None,
    passes: Passes = None,
    **options: Unpack[CheckOptions],
) -> None:
    """The model, compiled, agrees with onnxruntime or Paddle at drawn inputs, or else with `reference`.

    That is a torch module or a function of NumPy arrays. It gets the inputs by name if it has such
    parameters, and otherwise in order.
    """
    __tracebackhide__ = True
    report = _report_of(model, options.get("at"))
    compiled, judge = Model(program_of(report), device_of(device), passes=passes), _Judge(report)
    compiled._require_weights()
    with _oracle(report, reference) as oracle:
        hold(
            partial(CompiledSubject, compiled),
            lambda inputs: judge(compiled(**inputs), oracle(_dense(inputs)), inputs),
            lambda script, at: script.call(
                "testing.check_model", _file(model), reference=reference, device=device, passes=passes, at=at
            ),
            options,
        )


def _report_of(model: Any, at: Any) -> Report:
    if isinstance(model, Model | Report):
        raise InputError(f"this check takes a path or an onnx.ModelProto, not a {type(model).__name__}")
    report = infer(model)
    require_mapping("at", at)
    if at is not None and at.keys() != report.inputs.keys():
        raise InputError(f"at names {list(at)}, but the model's inputs are {list(report.inputs)}")
    return report


def _file(model: ModelLike) -> object:
    """As a `Path`, a script finds it from any folder."""
    return Path(model) if isinstance(model, str) else model


def _dense(inputs: Arrays) -> dict[str, Array]:
    return dict(with_arrays(partial(np.array, order="C"), dict(inputs)))


@contextmanager
def _oracle(report: Report, reference: Callable[..., Any] | None) -> Iterator[Callable[[Arrays], Arrays]]:
    def answer(run: Callable[[Arrays], Arrays], inputs: Arrays) -> Arrays:
        try:
            return run(inputs)
        except _MisfitError:
            raise
        except Exception as error:
            if any(not x.size for x in inputs.values()):  # Libraries disagree on what an empty tensor means.
                raise NoVerdictError(f"the reference fails on an empty input: {error}") from None
            raise AssertionError(
                f"the model accepts these inputs, but the reference raises {error!r}"
            ) from error

    if reference is not None:
        yield partial(
            answer, partial(_called, _by_name(reference, list(report.inputs)), list(report.outputs))
        )
        return
    with running(report, every_tensor=False) as runner:
        yield partial(answer, partial(runner.values, names=list(report.outputs)))


class _MisfitError(AssertionError):
    pass


def _by_name(reference: Any, names: Sequence[str]) -> Callable[..., Any]:
    """`reference`, as a function that takes the model's inputs as keywords."""
    require_call("the reference", reference)
    function = on_arrays(reference)
    declared = parameters_of(function)
    is_named = {x.name for x in declared if x.kind in (x.POSITIONAL_OR_KEYWORD, x.KEYWORD_ONLY)} >= set(names)
    takes_any = any(x.kind is x.VAR_KEYWORD for x in declared)
    if is_named or isinstance(reference, Model) or (takes_any and misfit(function, len(names))):
        return function
    require_call(f"the reference of a model with the inputs {list(names)}", function, len(names))
    return lambda **inputs: function(*(inputs[name] for name in names))


def _called(reference: Callable[..., Any], outputs: Sequence[str], inputs: Arrays) -> Arrays:
    results = reference(**inputs)
    if isinstance(results, Mapping) and results.keys() >= set(outputs):
        return {name: on_host(results[name]) for name in outputs}
    arrays = [on_host(x) for x in leaves_in(results) if is_array(x)]
    if len(arrays) < len(outputs):
        raise _MisfitError(
            f"the reference returns {len(arrays)} arrays, but the model's outputs are {outputs}"
        )
    return dict(zip(outputs, arrays, strict=False))


class _Judge:
    """Only dimfuse can run the model in float64. It does so where a result is not within 1e-5 as it is."""

    def __init__(self, report: Report) -> None:
        self._report = report

    def __call__(self, got: Arrays, reference: Arrays, inputs: Arrays) -> None:
        __tracebackhide__ = True
        for name, x in got.items():
            try:
                assert_agrees(x, reference[name], name=f"the output {name!r}")
            except AssertionError:
                if not self._is_rounding(name, x, reference[name], inputs):
                    raise

    def _is_rounding(self, name: str, got: Array, reference: Array, inputs: Arrays) -> bool:
        model, in_wide = self._plain, self._wide
        try:
            own = model(**inputs)[name]
            wide = in_wide([in_float64(inputs[name]) for name in model.inputs])[1][model.outputs.index(name)]
            is_comparable = own.dtype in INEXACT and own.shape == wide.shape
            # The reference must vouch for this float64, or a wrong translation would excuse itself.
            assert_agrees(reference, wide, wide + _TRUST * (own - wide) if is_comparable else own)
            assert_agrees(got, wide, reference, own)
        except (AssertionError, DimfuseError):
            return False
        return True

    @cached_property
    def _plain(self) -> Model:
        return Model(program_of(self._report), "cpu")

    @cached_property
    def _wide(self) -> Dispatcher:
        graph = widened(self._plain._graph)
        return Dispatcher(lambda arguments: graph, "cpu")
