"""Which steps of a plan may run side by side, as branches of a graph.

Only products do, such as the three projections of an attention layer: a small one leaves most of the GPU
idle, and a plan says what a product writes, but not what a kernel does.
"""

from ...codegen.plan import MatmulStep, Plan, ScratchSlot, Step

MOST_BRANCHES = 3
"""Each needs a workspace of its own."""


def side_by_side(plan: Plan, steps: range) -> list[list[int]]:
    """`steps` in order, in groups whose members are independent of each other."""
    groups: list[list[int]] = []
    for step in steps:
        last = groups[-1] if groups else []
        if 0 < len(last) < MOST_BRANCHES and all(
            _independent(plan, plan.steps[step], plan.steps[other]) for other in last
        ):
            last.append(step)
        else:
            groups.append([step])
    return groups


def _independent(plan: Plan, first: Step, second: Step) -> bool:
    if not (isinstance(first, MatmulStep) and isinstance(second, MatmulStep)):
        return False
    pairs = (first, second), (second, first)
    return not any(_overlap(plan, writer.out, slot) for writer, other in pairs for slot in other.slots)


def _overlap(plan: Plan, first: int, second: int) -> bool:
    a, b = plan.slots[first], plan.slots[second]
    if isinstance(a, ScratchSlot) and isinstance(b, ScratchSlot):
        return a.offset < b.offset + b.nbytes and b.offset < a.offset + a.nbytes
    return first == second
