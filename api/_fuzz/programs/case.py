"""A program with the check that it must pass."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from dimfuse._jit.function import Function, jit
from dimfuse.codegen.explain import Explanation
from dimfuse.testing import Program

from ..case import descend
from ..machines import Machine

_DETAILS = re.compile(r" \(pass \d+\)| for each thread| or vectors of \d+( \(.*?\))?|; [^,]*")


@dataclass(frozen=True)
class ProgramCase:
    test: Callable[[Program, Machine], list[str]]
    program: Program
    machine: Machine

    def check(self) -> list[str]:
        return self.test(self.program, self.machine)

    def shrunk(self, fails: Callable[["ProgramCase"], bool]) -> "ProgramCase":
        case = replace(self, program=self.program.shrunk(lambda x: fails(replace(self, program=x))))
        return descend(case, lambda x: (replace(x, machine=other) for other in x.machine.simpler()), fails)

    def script(self) -> str:
        name = self.test.__name__
        imports = f"from {Machine.__module__} import Machine\nfrom {self.test.__module__} import {name}"
        return self.program.script(f"{imports}\n\n{name}(program, {self.machine!r})")


def check_values(program: Program, machine: Machine, **options: Any) -> list[str]:
    """Names the forms of the schedules that it ran."""
    with machine.opened() as device:
        compiled: Function = jit(program.function(), device=device, **options)
        program.check(compile=lambda _: compiled)
        calls = program.calls if machine.runs_kernels else []
        return [form for arrays in calls for form in forms_in(compiled.explain(*arrays))]


def forms_in(explanation: Explanation) -> list[str]:
    """The schedule of each launch, without its numbers."""
    described = ("cuBLAS" if x.is_library else _DETAILS.sub("", x.schedule) for x in explanation.kernels)
    return [re.sub(r"\d+(?!\d|-bit)", "N", text) for text in described]
