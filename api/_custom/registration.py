"""`custom_op`: makes an op of a shape rule, and enters it in the registries of the front ends."""

import re
from collections.abc import Callable
from typing import Any, overload

from dimfuse._custom.op import CustomOp
from dimfuse.shapes.custom import TORCH_OPS, Definition
from dimfuse.shapes.errors import DimfuseError
from dimfuse.shapes.from_numpy.recording import user_location

Rule = Callable[..., Any]

_DEFINED: dict[tuple[str, int], Definition] = {}
"""By name and version."""


@overload
def custom_op(rule: Rule, /) -> CustomOp: ...
@overload
def custom_op(
    name: str | None = None,
    /,
    *,
    onnx: str | None = None,
    since: int = 1,
    paddle: str | None = None,
    torch: str | None = None,
    replace: bool = False,
) -> Callable[[Rule], CustomOp]: ...
def custom_op(
    name: Rule | str | None = None,
    /,
    *,
    onnx: str | None = None,
    since: int = 1,
    paddle: str | None = None,
    torch: str | None = None,
    replace: bool = False,
) -> CustomOp | Callable[[Rule], CustomOp]:
    """Define an op by its shape rule, ``rule(ctx, *inputs, **attributes) -> TensorType``, or a tuple of them.

    The op is called like a NumPy function. Its methods add a decomposition, an evaluation, a gradient or a
    CUDA kernel. It stands for the ONNX op `onnx`, as "com.acme::Swish", from version `since` of that domain;
    for the custom op `paddle` of Paddle; and for the op `torch` of `torch.library`, as "acme::swish".
    A name that is taken is an error, unless `replace` is true.
    """
    _require_name("name", None if callable(name) else name, r".+", "text")
    _require_name("onnx", onnx, r"(.*::)?[^:]+", "such as 'com.acme::Swish'")
    _require_name("paddle", paddle, r"[\w.]+", "the name that PD_BUILD_OP was given")
    _require_name("torch", torch, r"\w+::[\w.]+", "such as 'acme::swish'")
    if type(since) is not int or since < 1:
        raise DimfuseError(
            f"custom_op ({user_location()}): since must be a version of 1 or more, got {since!r}"
        )

    def define(rule: Rule) -> CustomOp:
        if not callable(rule) or not (isinstance(name, str) or hasattr(rule, "__name__")):
            raise DimfuseError(f"custom_op ({user_location()}) takes a function, got {rule!r}")
        definition = Definition(name if isinstance(name, str) else rule.__name__, rule)
        if not replace:
            _require_free(definition, f"the op {definition.name!r}", _DEFINED.get((definition.name, since)))
            _require_free(definition, f"the torch op {torch!r}", TORCH_OPS.get(torch or ""))
        if onnx:
            from dimfuse.shapes.from_onnx import custom as for_onnx

            for_onnx.bind(definition, onnx, since=since, replace=replace)
        if paddle:
            from dimfuse.shapes.from_paddle import custom as for_paddle

            for_paddle.bind(definition, paddle, replace=replace)
        if torch:
            TORCH_OPS[torch] = definition
        _DEFINED[definition.name, since] = definition
        return CustomOp(definition)

    return define(name) if callable(name) else define


def _require_name(option: str, given: object, pattern: str, wanted: str) -> None:
    if given is not None and not (isinstance(given, str) and re.fullmatch(pattern, given)):
        raise DimfuseError(f"custom_op ({user_location()}): {option} must be {wanted}, got {given!r}")


def _require_free(definition: Definition, what: str, rival: Definition | None) -> None:
    if rival:
        raise DimfuseError(
            f"{definition.place}: {what} is defined already, at {rival.place}; replace=True overrides it"
        )
