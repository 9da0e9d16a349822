"""Scripts that also define what was checked: functions, custom ops, rewrites, and objects such as modules."""

import ast
import builtins
import inspect
import io
import keyword
import marshal
import pickle
import re
import sys
import sysconfig
from collections.abc import Mapping, Set
from enum import Enum
from functools import partial
from importlib import import_module
from itertools import chain, count
from types import FunctionType, ModuleType
from typing import Any

from dimfuse._custom import CustomOp
from dimfuse._jit import gradients
from dimfuse._jit.function import Function
from dimfuse.lowering.rewriting import Rewrite

from ._scripts import Script
from ._sources import attribute_paths, definition_of, names_in, outer_values, read_names, rename

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_NAMED_AS_THEY_ARE = "base64 collections dataclasses dimfuse functools io marshal onnx pickle types zlib"
_OUR_MODULES = {"np": "numpy", "testing": "dimfuse.testing"} | {x: x for x in _NAMED_AS_THEY_ARE.split()}


class DefiningScript(Script):
    """A user's code is copied into it, and a library's is imported."""

    def __init__(self) -> None:
        super().__init__()
        self._names: dict[int, str] = {}
        self._bound: dict[str, object] = {}  # It also keeps alive the objects whose ids are known.

    def call(self, callee: str, *args: object, **kwargs: object) -> str:
        named = [f"{name}={self.expression(x)}" for name, x in kwargs.items() if x is not None]
        return callee + self.listed("()", [*map(self.expression, args), *named], is_tuple=False)

    def other(self, x: object) -> str:
        if id(x) in self._names:
            return self._names[id(x)]
        if isinstance(x, ModuleType):
            return self._module(x.__name__)
        if path := self._in_library(x):
            return path
        if isinstance(x, Enum):
            return self.call(self.expression(type(x)), x.value)
        if isinstance(x, tuple) and hasattr(x, "_fields"):
            return self.call(self.expression(type(x)), *x)
        if isinstance(x, partial):
            return self.call(f"{self._module('functools')}.partial", x.func, *x.args, **x.keywords)
        name = self._claim(
            getattr(x, "__name__", None) or getattr(x, "name", None) or type(x).__name__.lower(), x
        )
        self.definitions.append(self._definition(name, x))
        return name

    def _definition(self, name: str, x: Any) -> str:
        if isinstance(x, FunctionType | type):
            return self._code(name, x)
        if isinstance(x, Function) and (given := _grad_arguments(x)):
            argnums = given["numbers"][0] if given["is_single"] else given["numbers"]
            made = self.call(
                self._ours(given["name"]), given["function"], argnums, has_aux=given["has_aux"] or None
            )
        elif isinstance(x, Function):
            made = self.call(self._ours("jit"), x._function, device=x._device, passes=list(x._passes) or None)
        elif isinstance(x, Rewrite):
            pattern, replacement, when = x.given
            constants = sorted(x.constants) or None
            made = self.call(
                self._ours("rewrite"), pattern, replacement, when=when, constants=constants, name=x.name
            )
        elif isinstance(x, CustomOp):
            return self._custom_op(name, x._definition)
        else:
            return self._pickled(name, x)
        return f"{name} = {made}"

    def _custom_op(self, name: str, op: Any) -> str:
        define = self.call(self._ours("custom_op"), op.name, replace=True)
        lines = [f"{name} = {self.call(define, op.rule)}"]
        parts = {"decomposition": op.decomposition, "evaluation": op.evaluation, "gradient": op.gradient}
        lines += [self.call(f"{name}.{part}", function) for part, function in parts.items() if function]
        if (kernel := op.kernel) is not None:
            dtypes = kernel.dtypes and sorted(dtype.name for dtype in kernel.dtypes)
            decorator = self.call(f"{name}.cuda", kernel.source, dtypes=dtypes, zeroed=kernel.zeroed or None)
            lines.append(self.call(decorator, kernel.launch))
        return "\n".join(lines)

    def _code(self, name: str, x: FunctionType | type) -> str:
        if (node := definition_of(x)) is None:
            return self._without_source(name, x)
        outer = outer_values(x, ast.unparse(node))
        local = names_in(node) - outer.keys()
        names = {old: self._name_for(old, value, local) for old, value in outer.items()}
        for path in attribute_paths(node):  # `import scipy` alone need not load `scipy.special`.
            root = path.partition(".")[0]
            if path in sys.modules and names.get(root) == root and outer[root] is sys.modules.get(root):
                self.imports.add(f"import {path}")
        rename(node, names)
        if isinstance(x, FunctionType) and not isinstance(node, ast.ClassDef):
            named = {k: self._tree(value) for k, value in (x.__kwdefaults__ or {}).items()}
            node.args.defaults = list(map(self._tree, x.__defaults__ or ()))
            node.args.kw_defaults = [named.get(parameter.arg) for parameter in node.args.kwonlyargs]
        if isinstance(node, ast.Lambda):
            return f"{name} = {ast.unparse(node)}"
        node.name = name
        return ast.unparse(node)

    def _without_source(self, name: str, x: FunctionType | type) -> str:
        """As when it was typed at a prompt. Its byte code serves this version of Python."""
        if isinstance(x, type):
            return f"{name} = {self._class(x)}"
        types = self._module("types")
        code = self.call(f"{self._module('marshal')}.loads", marshal.dumps(x.__code__))
        scope = self.expression({k: x.__globals__[k] for k in read_names(x.__code__) if k in x.__globals__})
        cells = [self.call(f"{types}.CellType", cell.cell_contents) for cell in x.__closure__ or ()]
        parts = [code, scope, "None", self.expression(x.__defaults__), self.listed("()", cells)]
        made = f"{name} = {types}.FunctionType{self.listed('()', parts)}"
        return made + f"\n{name}.__kwdefaults__ = {self.expression(x.__kwdefaults__)}" * bool(
            x.__kwdefaults__
        )

    def _class(self, x: Any) -> str:
        """Only a method leads to the source of a class, so records and enums often come here."""
        own = vars(x)
        if issubclass(x, Enum):
            return self.call(
                self.expression(x.__base__), x.__name__, {k: v.value for k, v in x.__members__.items()}
            )
        if "_field_defaults" in own:
            make, defaults = f"{self._module('collections')}.namedtuple", [*own["_field_defaults"].values()]
            return self.call(make, x.__name__, own["_fields"], defaults=defaults or None)
        members = {
            k: member
            for k, member in own.items()
            if isinstance(member, FunctionType) or not (k.startswith("_") or hasattr(member, "__get__"))
        }
        if (options := own.get("__dataclass_params__")) is None:
            return self.call("type", x.__name__, x.__bases__, members)
        return self.call(
            f"{self._module('dataclasses')}.make_dataclass",
            x.__name__,
            list(x.__dataclass_fields__),
            namespace={k: member for k, member in members.items() if not k.startswith("__")} or None,
            eq=options.eq,
            frozen=options.frozen,
            slots="__slots__" in own or None,
        )

    def _pickled(self, name: str, x: object) -> str:
        try:
            data, own = _pickle(x)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            return f"{name} = ...  # Put your {type(x).__name__!r} here. It cannot be pickled: {str(error)!r}"
        if not own:
            return f"{name} = {self.call(self._module('pickle') + '.loads', data)}"
        file = self.call(f"{self._module('io')}.BytesIO", data)
        loader = self._claim("Loader", own)
        return (
            f"class {loader}({self._module('pickle')}.Unpickler):\n"
            f"    persistent_load = {self.listed('[]', list(map(self.expression, own)))}.__getitem__\n\n"
            f"{name} = {loader}({file}).load()"
        )

    def _name_for(self, wanted: str, x: object, local: Set[str]) -> str:
        """A name that the script binds to `x`: `wanted` if it is free, and none that `local` would hide."""
        if wanted in self._bound and self._bound[wanted] is x:
            return wanted
        if isinstance(x, ModuleType) and (_OUR_MODULES.get(wanted) == x.__name__ or self._is_free(wanted)):
            self._bound[wanted] = x
            self._import(x.__name__, wanted)
            return wanted
        text = self.expression(x)
        if text.isidentifier() and not keyword.iskeyword(text) and text not in local:
            return text
        self.definitions.append(f"{(name := self._claim(wanted, x, local))} = {text}")
        return name

    def _claim(self, wanted: object, x: object, taken: Set[str] = frozenset()) -> str:
        """The name of an op or of a rewrite is any text."""
        stem = re.sub(r"^[\d_]+|_+$", "", re.sub(r"\W+", "_", str(wanted), flags=re.ASCII))
        stem = "function" if stem in ("", "lambda") else f"_{stem}" if wanted == f"_{stem}" else stem
        names = chain([stem], (f"{stem}_{k}" for k in count(2)))
        name = next(name for name in names if self._is_free(name) and name not in taken)
        self._bound[name], self._names[id(x)] = x, name
        return name

    def _is_free(self, name: str) -> bool:
        return not (
            name in self._bound or name in _OUR_MODULES or keyword.iskeyword(name) or hasattr(builtins, name)
        )

    def _in_library(self, x: Any) -> str | None:
        return f"{self._module(x.__module__)}.{_own_name(x)}" if _is_importable(x) else None

    def _module(self, module: str) -> str:
        ours = (name for name, known in _OUR_MODULES.items() if known == module)
        loaded = import_module(module)
        name = (
            next(ours, None) or self._names.get(id(loaded)) or self._claim(module.replace(".", "_"), loaded)
        )
        self._import(module, name)
        return name

    def _import(self, module: str, name: str) -> None:
        if name != "testing" or module != _OUR_MODULES[name]:
            self.imports.add(f"import {module}" + f" as {name}" * (name != module))

    def _ours(self, name: str) -> str:
        return f"{self._module('dimfuse')}.{name}"

    def _tree(self, x: object) -> ast.expr:
        return ast.parse(self.expression(x), mode="eval").body


def _grad_arguments(x: Function) -> Mapping[str, Any] | None:
    """If `grad` or `value_and_grad` made it. A script then calls that, and holds none of our own code."""
    is_ours = getattr(x._function, "__globals__", None) is vars(gradients)
    given = inspect.getclosurevars(x._function).nonlocals if is_ours else {}
    return given if "numbers" in given else None


def _pickle(x: object) -> tuple[bytes, list[object]]:
    """Also the user's code in `x`, which the pickle refers to by its place in that list."""
    own: list[object] = []

    class Pickler(pickle.Pickler):
        def persistent_id(self, obj: object) -> int | None:
            is_code = isinstance(obj, FunctionType | type) and not _is_importable(obj)
            if not is_code and not isinstance(obj, Function | CustomOp | Rewrite):
                return None
            own.append(obj)
            return len(own) - 1

    Pickler(file := io.BytesIO()).dump(x)
    return file.getvalue(), own


def _own_name(x: Any) -> str:
    return str(getattr(x, "__qualname__", None) or getattr(x, "__name__", ""))


def _is_importable(x: Any) -> bool:
    """From the standard library, an installed package or dimfuse."""
    name = getattr(x, "__module__", None)
    module = sys.modules.get(name) if isinstance(name, str) and name != "__main__" else None
    if module is None or getattr(module, _own_name(x), None) is not x:
        return False
    file = getattr(module, "__file__", None)
    return file is None or file.startswith(_LIBRARIES) or module.__name__.partition(".")[0] == "dimfuse"
