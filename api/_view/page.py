"""`view`: one HTML page that shows a model, and needs no network."""

import gzip
import hashlib
import json
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from importlib.resources import files
from os import PathLike
from pathlib import Path
from string import Template
from typing import Any

from dimfuse._files import write_bytes
from dimfuse._loading import ModelLike
from dimfuse._model.model import Model, compile
from dimfuse._model.precision import half_type
from dimfuse._passes import Passes, checked
from dimfuse._report.report import Report, infer
from dimfuse._text import printable
from dimfuse._view.calls import Call, model_call, traced_call
from dimfuse._view.content import content
from dimfuse._view.traced import TracedProgram
from dimfuse.shapes.binding import bind
from dimfuse.shapes.errors import InputError
from dimfuse.shapes.from_numpy.recording import warn_user
from dimfuse.shapes.graph import Graph
from dimfuse.shapes.signature import Argument

_SCRIPTS = (
    "dom formulas plan repairs model boxes layout camera painter overview graph "
    "entries list details timeline bar main"
)
"""The files of `assets`. Each may use those before it."""


@dataclass(frozen=True)
class Page:
    """What `view` returns. A notebook shows it inline."""

    html: str = field(repr=False)

    def save(self, path: str | PathLike[str]) -> None:
        write_bytes(Path(path), self.html.encode())

    def _repr_html_(self) -> str:
        style = "width:100%;height:720px;border:1px solid #8884"
        frame = f'sandbox="allow-scripts" title="dimfuse view" style="{style}"'
        return f'<iframe {frame} srcdoc="{escape(self.html)}"></iframe>'


def view(
    model: ModelLike, sizes: Mapping[str, int] | None = None, *, dtype: Any = None, passes: Passes = None
) -> Page:
    """A page with a model's graph, shapes, constraints, kernels and memory. It needs no GPU and no weights.

    It opens at `sizes`, which are completed as by `Model.sizes`. `dtype` and `passes` are as for `compile`.
    """
    if callable(model) and not isinstance(model, Model):
        raise InputError(
            "view takes a path or an onnx.ModelProto; for a jitted function, call its own view(*arguments)"
        )
    if sizes is not None and not isinstance(sizes, Mapping):
        raise InputError(
            f"sizes must be a dict by name, got {sizes!r}; to write a file, call save on the page"
        )
    # Checked here, since a bad argument is an error, and not a page without kernels.
    half, in_order = half_type(dtype), checked(passes)

    def plan(sizes: Mapping[str, int], data_sizes: Mapping[str, int]) -> Call:
        return model_call(compile(model, "cpu", dtype=dtype, passes=in_order), sizes, data_sizes)

    title = Path(model).name if isinstance(model, str | PathLike) else "model"
    return _page(title, content(infer(model), plan, sizes or {}), precision=half and half.name)


def view_trace(title: str, trace: Graph, arguments: Sequence[Argument]) -> Page:
    """The page of a jitted function, at the sizes of `arguments`."""
    program, bound = TracedProgram(trace), bind(trace, arguments)
    sizes = {name: bound[symbol] for name, symbol in program.dims.items()}
    data = content(Report(program, {}), lambda *_: traced_call(program.graph, arguments), sizes)
    return _page(title, data, isTraced=True)


def _page(title: str, data: dict[str, Any], **more: object) -> Page:
    if data["refusal"]:
        warn_user(f"the page has no kernels: {data['refusal']}")
    return Page(_document({**data, **more, "title": printable(title)}))


def _document(data: Mapping[str, Any]) -> str:
    """All that comes from the model is in one text of base64, so none of it is ever read as HTML."""
    style, script = _asset("page.css"), "\n".join(_asset(f"{name}.js") for name in _SCRIPTS.split())
    packed = gzip.compress(json.dumps(data, separators=(",", ":")).encode(), compresslevel=6, mtime=0)
    policy = (
        f"default-src 'none'; script-src {_digest(script)}; style-src {_digest(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    template = Template(_asset("page.html"))
    return template.substitute(policy=policy, style=style, script=script, data=b64encode(packed).decode())


def _asset(name: str) -> str:
    return files("dimfuse._view").joinpath("assets", name).read_text(encoding="utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
