"""Reading the pages of the manual, and running their examples."""

import ast
import doctest
import io
import os
import re
import shlex
import sys
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from dimfuse._cli.app import main

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_FENCE = re.compile(r"^```(.*)\n((?:.*\n)*?)```$", re.MULTILINE)
_SHOWN_VALUE = re.compile(r"# -> (.+?)(?:; .*)?$")


class Block(NamedTuple):
    language: str
    line: int  # How many lines of the page come before its text.
    text: str


def read(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


def blocks(text):
    return [Block(x[1], text.count("\n", 0, x.start(2)), x[2]) for x in _FENCE.finditer(text)]


def prose(text):
    return _FENCE.sub("", text)


def section(text, heading):
    """What follows `heading`, up to the next heading of any level."""
    return prose(text).split(f"# {heading}\n")[1].split("\n#")[0]


def rows(text):
    """The cells of each row of the tables, without their heads."""
    bodies = re.findall(r"^\| --- .*\n((?:\|.*\n)*)", text, re.MULTILINE)
    return [row[2:-2].split(" | ") for body in bodies for row in body.splitlines()]


def spans(text):
    return re.findall(r"`([^`]+)`", text)


def run_examples(text, folder):
    """Run a page as the script `page.py`, whose lines are numbered as the page's. It takes over the process.

    `# -> value` after an expression, an `output` block and the lines under `$ dimfuse` in a `console`
    block must be what the example gives. In them, `...` stands for any text.
    """
    os.chdir(folder)
    script = ""
    for block in blocks(text):
        if block.language == "python":
            script += "\n" * (block.line - script.count("\n")) + block.text
    module = sys.modules["__main__"] = ModuleType("__main__")
    module.__file__ = "page.py"
    Path(module.__file__).write_text(script, encoding="utf-8")
    printed = ""
    for block in blocks(text):
        if block.language == "python":
            with redirect_stdout(io.StringIO()) as stream:
                _run_python(block, module)
            printed = stream.getvalue()
        elif block.language == "output":
            _require_shown(block.text, [printed], block.line)
        elif block.language == "console":
            _run_commands(block)


def _run_python(block, module):
    source = "\n" * block.line + block.text
    found = {number: _SHOWN_VALUE.search(line) for number, line in enumerate(source.split("\n"), start=1)}
    shown = {number: match[1] for number, match in found.items() if match}
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Expr) and statement.end_lineno in shown:
            value = eval(compile(ast.Expression(statement.value), module.__file__, "eval"), vars(module))
            _require_shown(shown.pop(statement.end_lineno), [repr(value), str(value)], statement.lineno)
        else:
            exec(compile(ast.Module([statement], []), module.__file__, "exec"), vars(module))
    assert not shown, f"line {min(shown)}: only an expression at the top level can show a value"


def _run_commands(block):
    for command, shown in re.findall(r"^\$ (.+)\n((?:(?!\$ ).*\n)*)", block.text, re.MULTILINE):
        program, *arguments = shlex.split(command, comments=True)
        assert program == "dimfuse", f"line {block.line}: only dimfuse can be run; use an sh block"
        with redirect_stdout(io.StringIO()) as stream:
            try:
                main(arguments)
            except SystemExit as end:
                assert not end.code, f"line {block.line}: {command} ends with status {end.code}"
        _require_shown(shown or "...", [stream.getvalue()], block.line)


def _require_shown(shown, forms, line):
    checker, flags = doctest.OutputChecker(), doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    agrees = any(checker.check_output(shown, form, flags) for form in forms)
    assert agrees, f"line {line} shows\n{shown}\nbut the example gives\n{forms[0]}"
