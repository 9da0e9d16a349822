"""Whole programs as kernels, on views of any layout."""

from random import Random

from dimfuse.testing._choices import Choices
from dimfuse.testing._programs.growing import Grower

from ..case import Setting
from .case import ProgramCase, check_values


def draw(chance: Random, setting: Setting) -> ProgramCase:
    budgets = (40_000, 40_000, 1_000_000) if setting.machine.is_gpu else (4_000, 40_000)
    program = Grower(calls=2, max_elements=chance.choice(budgets)).program(Choices(chance))
    return ProgramCase(check_values, program, setting.machine.varied(chance))
