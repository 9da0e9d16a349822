"""Finds the source of a user's function or class, and the outer names that it uses."""

import ast
import dis
import inspect
import linecache
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

Definition = ast.FunctionDef | ast.Lambda | ast.ClassDef


def definition_of(x: FunctionType | type) -> Definition | None:
    """None if there is no source. A function loses its decorators and defaults: `x` has what they gave."""
    functions = _functions_of(x)
    if isinstance(x, type) and not functions:
        return None
    code = functions[0].__code__
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename, functions[0].__globals__)))
    except SyntaxError:
        return None
    kinds = (
        ast.ClassDef if isinstance(x, type) else ast.Lambda if code.co_name == "<lambda>" else ast.FunctionDef
    )
    found = [node for node in ast.walk(tree) if isinstance(node, kinds) and _holds(node, code, x)]
    if not found:
        return None
    node = found[-1]  # The innermost.
    assert isinstance(node, Definition)
    if isinstance(node, ast.FunctionDef):
        node.decorator_list = []
    if not isinstance(node, ast.ClassDef):
        node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    for part in ast.walk(node):
        if isinstance(part, ast.FunctionDef):
            part.returns = None
        elif isinstance(part, ast.arg):
            part.annotation = None
    return node


def outer_values(x: FunctionType | type, text: str) -> dict[str, Any]:
    """What `text`, the definition of `x`, takes from its module and from the functions around it."""
    scope: dict[str, Any] = {base.__name__: base for base in getattr(x, "__bases__", ())}
    for function in _functions_of(x):
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        scope |= function.__globals__ | {name: cell.cell_contents for name, cell in cells if _is_set(cell)}
    return {name: scope[name] for name in read_names(compile(text, "<definition>", "exec")) if name in scope}


def read_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and not instruction.argval.startswith("__"):
            yield instruction.argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from read_names(inner)


def names_in(node: ast.AST) -> set[str]:
    """Those of all variables, parameters, inner definitions and imports."""
    parts = (vars(part) for part in ast.walk(node) if not isinstance(part, ast.keyword))
    return {name for part in parts for field in ("id", "arg", "name", "asname") if (name := part.get(field))}


def attribute_paths(node: ast.AST) -> Iterator[str]:
    return (ast.unparse(part) for part in ast.walk(node) if isinstance(part, ast.Attribute))


def rename(node: ast.AST, names: dict[str, str]) -> None:
    for part in ast.walk(node):
        if isinstance(part, ast.Name):
            part.id = names.get(part.id, part.id)
        elif isinstance(part, ast.arg):
            part.arg = names.get(part.arg, part.arg)


def _functions_of(x: FunctionType | type) -> list[FunctionType]:
    if isinstance(x, FunctionType):
        return [x]
    inner = (m.fget if isinstance(m, property) else getattr(m, "__func__", m) for m in vars(x).values())
    members = (inspect.unwrap(member) for member in inner if member is not None)
    return [
        f
        for f in members
        if isinstance(f, FunctionType) and f.__code__.co_qualname.startswith(x.__qualname__)
    ]


def _holds(node: Any, code: CodeType, x: object) -> bool:
    if isinstance(x, type):
        return bool(node.name == x.__name__ and node.lineno <= code.co_firstlineno <= node.end_lineno)
    if isinstance(node, ast.FunctionDef):
        first = min([node.lineno, *(part.lineno for part in node.decorator_list)])
        return (node.name, first) == (code.co_name, code.co_firstlineno)
    # A line may have several lambdas. The instructions that the compiler adds have no width.
    spans = [((a, c), (b, d)) for a, b, c, d in code.co_positions() if c is not None and (a, c) != (b, d)]
    start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    return node.lineno == code.co_firstlineno and all(start <= a and b <= end for a, b in spans)


def _is_set(cell: Any) -> bool:
    try:
        return cell.cell_contents is cell.cell_contents
    except ValueError:
        return False
