"""Concats of so many parts of unknown size that their offsets and their length get names."""

import numpy as np
import pytest

from dimfuse.codegen.host_python import HostPrinter
from dimfuse.lowering import op_formulas
from dimfuse.lowering.limits import H100
from support.kernels import Checked, Planned, dense, sample


def joined(*parts):
    return np.concatenate(parts, 1)


FUNCTIONS = {
    "plain": joined,
    "reduced": lambda *parts: (joined(*parts).sum(1), parts[-1].max(0), parts[0] + 1),
    "reshaped": lambda *parts: joined(*parts).reshape(-1)[::-3],
    "overlapping": lambda *parts: (joined(*parts[:20]), joined(joined(*parts[2:]), *parts[::-1])),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_part_lands_in_its_place(kernel_device, name):
    checked, random = Checked(FUNCTIONS[name], kernel_device), np.random.default_rng(0)
    for _ in range(2):
        checked(*(sample((3, width), seed=k) for k, width in enumerate(random.integers(2, 9, 22))))


def test_halves_that_are_stored_first_land_in_their_places(kernel_device, monkeypatch):
    monkeypatch.setattr(op_formulas, "MOST_PARAMETERS", 200)
    parts = [sample((3, 2 + k % 5), seed=k) for k in range(40)]
    assert len(Checked(joined, kernel_device)(*parts)) > 1


def test_the_host_program_grows_linearly():
    def length(count):
        parts = [dense(64, 8)] * count
        return len(HostPrinter(Planned(joined, *parts).planner.record(parts, H100)[0]).text)

    assert length(120) < 2.3 * length(60)
