"""`jit`: a NumPy function, traced once for all sizes."""

import functools
import types
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from dimfuse._jit.nesting import LEAF, Skeleton, flatten
from dimfuse._jit.variant import FloatNeededError, Variant
from dimfuse._passes import Passes, checked
from dimfuse._preview import Preview
from dimfuse.codegen.cuda.prelude import translation_unit
from dimfuse.codegen.explain import Explanation
from dimfuse.lowering.rewriting import apply_all
from dimfuse.runtime.arrays import describe, is_array
from dimfuse.runtime.device import DeviceLike
from dimfuse.shapes.errors import TraceError
from dimfuse.shapes.from_numpy import Tensor, Traced
from dimfuse.shapes.from_numpy.tracing import active_builder

if TYPE_CHECKING:
    from dimfuse._memory.report import MemoryReport
    from dimfuse._view.page import Page

T = TypeVar("T")

_ATOMS = frozenset({bool, int, str, type, types.NoneType})  # Static arguments that hold nothing else.


class Function:
    """What `jit` returns. Call it as the function that it wraps."""

    def __init__(
        self, function: Callable[..., Any], device: DeviceLike = None, passes: Passes = None
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._device = device
        self._passes = checked(passes)
        self._variants: dict[Hashable, Variant] = {}
        self._static_floats: dict[Skeleton, tuple[int, ...]] = {}
        # For calls without containers, which need no flattening: the variant, and where its inputs are.
        self._shortcuts: dict[Hashable, tuple[Variant, list[int] | None]] = {}
        self._derived: dict[Hashable, Function] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        values = (*args, *kwargs.values()) if kwargs else args
        key: tuple[Any, ...] = (*kwargs, *[(type(x), x) if type(x) in _ATOMS else type(x) for x in values])
        if shortcut := self._shortcuts.get(key):
            variant, places = shortcut
            try:
                graph, results = variant.dispatcher(values if places is None else [values[k] for k in places])
            except FloatNeededError:
                self._shortcuts.pop(key, None)
            else:
                skeleton = variant.results[graph]
                return results[0] if skeleton is LEAF else skeleton.fill(iter(results))
        return self._call_in_general(args, kwargs, key)

    def _call_in_general(self, args: Any, kwargs: Any, key: Hashable) -> Any:
        leaves: list[Any] = []
        call = flatten((args, kwargs), is_input, leaves)
        if any(isinstance(leaf, Traced) for leaf in leaves):
            return self._inlined(args, kwargs)  # Another jitted function is being traced.
        values = (*args, *kwargs.values())
        places = [k for k, x in enumerate(values) if type(x) not in _ATOMS]

        def run(variant: Variant, inputs: list[Any]) -> Any:
            graph, results = variant.dispatcher(inputs)
            if len(inputs) == len(places) and all(is_input(values[k]) for k in places):
                self._shortcuts[key] = variant, None if len(places) == len(values) else places
            return variant.results[graph].fill(iter(results))

        try:
            return self._with_variant(call, leaves, run)
        except TraceError:
            if active_builder() is None:
                raise
        return self._inlined(args, kwargs)  # It may close over values of the trace around it.

    def _inlined(self, args: Any, kwargs: Any) -> Any:
        """Its passes rewrite its own ops at once, so that a `grad` around it differentiates the result."""
        if not self._passes or (builder := active_builder()) is None:
            return self._function(*args, **kwargs)
        close, results = builder.section(), list[Tensor]()
        returned = self._function(*args, **kwargs)
        flatten(returned, lambda x: isinstance(x, Tensor), results)
        close([x.value for x in results], functools.partial(apply_all, self._passes))
        return returned

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def cuda_source(self, /, *args: Any, **kwargs: Any) -> str:
        """The kernels that this call would launch, as one CUDA file. It needs no GPU."""
        return translation_unit(self._preview(args, kwargs).kernels())

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """The kernels of this call: their ops, traffic and schedules. It needs no GPU."""
        return self._preview(args, kwargs).explain()

    def memory(self, /, *args: Any, **kwargs: Any) -> "MemoryReport":
        """The peak memory and the FLOPs of this call on a GPU; on a mesh, also what each rank sends."""
        from dimfuse._memory.metering import Meter

        call = self._preview(args, kwargs)
        return Meter(call.graph, (), call.dispatcher).report_of(call.arguments)

    def view(self, /, *args: Any, **kwargs: Any) -> "Page":
        """The page of `dimfuse.view` for this call, with a node for each NumPy call."""
        from dimfuse._view.page import view_trace

        call = self._preview(args, kwargs)
        return view_trace(getattr(self._function, "__name__", "function"), call.graph, call.arguments)

    def _preview(self, args: Any, kwargs: Any) -> Preview:
        def plan(variant: Variant, inputs: list[Any]) -> Preview:
            arguments = [describe(array) for array in inputs]
            return Preview(variant.dispatcher, variant.select(arguments), arguments)

        leaves: list[Any] = []
        return self._with_variant(flatten((args, kwargs), is_input, leaves), leaves, plan)

    def _with_variant(
        self, call: Skeleton, leaves: list[Any], action: Callable[[Variant, list[Any]], T]
    ) -> T:
        """Do `action` with the variant for a call, making static each float whose value is needed."""
        try:
            static = tuple(k for k in self._static_floats.get(call, ()) if isinstance(leaves[k], float))
        except TypeError as error:
            raise TraceError(
                f"an argument that holds no array or float is static, and must be hashable: {error}"
            ) from None
        while True:
            # As text, NaN equals NaN and 0 is not -0. A NumPy float64 promotes, and a float does not.
            key = call, *[(k, type(leaves[k]), leaves[k].hex()) for k in static]
            variant = self._variants.get(key)
            if variant is None:
                new = Variant(
                    self._function, call, {k: leaves[k] for k in static}, self._device, self._passes
                )
                variant = self._variants.setdefault(key, new)
            try:
                return action(variant, variant.inputs(leaves))
            except FloatNeededError as needed:
                static = self._static_floats[call] = (*static, needed.position)


def derived(function: Callable[..., Any], key: Hashable, make: Callable[[DeviceLike], Function]) -> Function:
    """``make(device)``, a transform of `function`. A jitted one lends its device, and keeps the result."""
    if not isinstance(function, Function):
        return make(None)
    if key not in function._derived:
        function._derived[key] = make(function._device)
    return function._derived[key]


def redecorated(function: Function, decorator: Callable[[Any], Callable[..., Any]]) -> Function:
    """`function` as it would be if `decorator` stood below `jit`."""
    return type(function)(decorator(function._function), function._device, function._passes)


def is_input(x: object) -> bool:
    return type(x) not in _ATOMS and (type(x) is float or isinstance(x, Traced) or is_array(x))


@overload
def jit(function: Callable[..., Any], /, *, device: DeviceLike = None, passes: Passes = None) -> Function: ...
@overload
def jit(*, device: DeviceLike = None, passes: Passes = None) -> Callable[[Callable[..., Any]], Function]: ...
def jit(
    function: Callable[..., Any] | None = None, /, *, device: DeviceLike = None, passes: Passes = None
) -> Function | Callable[[Callable[..., Any]], Function]:
    """Compile a NumPy function into fused kernels that serve every size.

    Arrays and floats are inputs, also inside tuples, lists and dicts. Any other argument is static: a new
    value traces the function again. `device` is "cuda" or "cpu"; by default, a GPU where there is one.
    `passes`, from `rewrite` and `options`, are applied in order to each trace.
    """
    compiled = functools.partial(Function, device=device, passes=checked(passes))
    return compiled if function is None else compiled(function)
