"""Whole programs as kernels, on views of any layout."""

from random import Random

from ..case import Setting
from .case import ProgramCase, check_values
from .lines import random_program


def draw(chance: Random, setting: Setting) -> ProgramCase:
    calls, budgets = (4, (4_000, 40_000, 400_000)) if setting.machine.is_gpu else (2, (4_000, 40_000))
    program = random_program(chance, calls=calls, max_elements=chance.choice(budgets))
    return ProgramCase(check_values, program, setting.machine.varied(chance))
