"""A plug-in is asked only what the manual lists, and the conformance suite tries all of that."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np

from dimfuse.devices import Operand, Operation
from dimfuse.devices._conformance import samples
from dimfuse.runtime.plugins.vocabulary import ATTRIBUTES, offered

X = Operand(np.dtype(np.float32), (3,))


def test_the_suite_tries_every_op_and_two_values_of_every_attribute():
    values = defaultdict(lambda: defaultdict(set))
    for operation, _ in (sample for family in samples.FAMILIES for sample in family()):
        seen = values[operation.name]
        for name, value in operation.attributes.items():
            seen[name].add(value)
    varied = {op: tuple(name for name in seen if len(seen[name]) > 1) for op, seen in values.items()}
    assert varied == ATTRIBUTES


def test_the_manual_has_the_same_table():
    text = (Path(__file__).parents[2] / "docs" / "devices.md").read_text()
    table = text.partition("| Ops | Attributes |")[2].partition("\n\n")[0]
    rows = re.findall(r"^\| `(.*)` \| (?:`(.*)`|none) \|$", table, re.MULTILINE)
    assert {op: tuple(names.split()) for ops, names in rows for op in ops.split()} == ATTRIBUTES


def test_what_a_kernel_cannot_know_of_is_withheld():
    def offer(name, **attributes):
        return offered(Operation(name=name, inputs=(X,), output=X, attributes=attributes))

    assert offer("max", axes=(), keepdims=True, allow_empty=True).attributes == {"axes": (), "keepdims": True}
    assert offer("exp", base=2) is None
    assert offer("recurrence") is None
