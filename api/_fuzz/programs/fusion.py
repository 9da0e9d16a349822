"""Fused against unfused, on small tensors, with many results for fusion to keep apart."""

from dataclasses import replace
from random import Random

from dimfuse._passes import options
from dimfuse.testing import Program
from dimfuse.testing._programs.program import listing_of, of_listing

from ..case import Setting
from ..machines import Machine
from .case import ProgramCase, check_values
from .lines import random_program


def check_fused_and_unfused(program: Program, machine: Machine) -> list[str]:
    """Both are held to one oracle, which allows no difference at all where no step rounds."""
    return [*check_values(program, machine), *check_values(program, machine, passes=[options(fuse=False)])]


def draw(chance: Random, setting: Setting) -> ProgramCase:
    listing = listing_of(random_program(chance, calls=1, max_lines=10, max_elements=2_000))
    # A result is stored, so its readers become loops of their own, which fusion must then merge or order.
    kept = [line.name for line in listing.lines if line.name in listing.outputs or chance.random() < 0.6]
    program = of_listing(replace(listing, outputs=tuple(kept) or listing.outputs))
    # Unfused, a program has several times the kernels to build, and fewer ways to go wrong.
    test = check_fused_and_unfused if chance.random() < 0.15 else check_values
    return ProgramCase(test, program, setting.machine)
