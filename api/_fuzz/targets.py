"""What can be fuzzed, and what each target needs."""

from importlib import import_module
from importlib.util import find_spec
from random import Random
from types import ModuleType
from typing import NamedTuple

from .case import Case, Setting
from .machines import Machine


class Target(NamedTuple):
    module: str  # It has ``draw(chance, setting)``.
    share: int  # Of the time. Targets that build kernels get through few cases in theirs.
    needs_onnxruntime: bool = False
    needs_kernels: bool = False

    def obstacle(self, machine: Machine) -> str | None:
        """Why it cannot run here."""
        if self.needs_onnxruntime and find_spec("onnxruntime") is None:
            return "it needs onnxruntime: pip install 'dimfuse[check]'"
        if self.needs_kernels and not machine.runs_kernels:
            return "it needs a GPU, or its imitation"
        return None

    def load(self) -> ModuleType:
        return import_module(f"{__package__}.{self.module}")


TARGETS = {
    "prover": Target("prover", 1),
    "shapes": Target("onnx_models.shapes", 3, needs_onnxruntime=True),
    "tracing": Target("programs.tracing", 1),
    "fusion": Target("programs.fusion", 3, needs_kernels=True),
    "kernels": Target("programs.kernels", 2),
    "schedules": Target("programs.schedules", 6, needs_kernels=True),
    "gradients": Target("programs.gradients", 1),
    "models": Target("onnx_models.values", 2, needs_onnxruntime=True),
    "onnx-files": Target("damage.onnx_files", 1),
    "paddle-files": Target("damage.paddle_files", 1),
}


class Ticket(NamedTuple):
    """Names a case. No case depends on another, on the clock, or on the worker that gets it."""

    target: str
    number: int
    seed: int
    setting: Setting

    def draw(self) -> Case:
        chance = Random(f"{self.seed}/{self.target}/{self.number}")
        case: Case = TARGETS[self.target].load().draw(chance, self.setting)
        return case

    def script(self) -> str:
        imports = (
            "from pathlib import PosixPath\n\nfrom dimfuse._fuzz.targets import Machine, Setting, Ticket"
        )
        return f"{imports}\n\n{self!r}.draw().check()\n"
