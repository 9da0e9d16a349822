"""Decision trees give what the traced function gives on plain integers."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse.codegen.ranges.exploration import Fork, explore, leaves
from dimfuse.codegen.ranges.expressions import ON_INTEGERS, size, values_at
from dimfuse.codegen.ranges.region import Region
from dimfuse.codegen.ranges.traced import number_of, settled, traced
from dimfuse.lowering.schedules.launch import ceil_div, clamp, division_constants, power_of_two
from dimfuse.lowering.schedules.symbolic import maximum, minimum

RULES = [
    *(operator.add, operator.sub, operator.mul, operator.and_, operator.or_, minimum, maximum, min, max),
    *(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne),
    lambda a, b: a // b if b else 0,
    lambda a, b: a % b if b else 0,
    lambda a, b: ceil_div(a, abs(b) + 1),
    lambda a, b: power_of_two(a) - b.bit_length(),
    lambda a, b: a >> clamp(0, b, 9),
    lambda a, b: a if a % 4 == 0 and b > 7 else -b,
    lambda a, b: (a, b, 5)[b % 3],
    lambda a, b: {16: a, 32: b, 64: 1}[clamp(16, power_of_two(a), 64)],
]
programs = st.recursive(
    st.sampled_from(["x", "y"]) | st.integers(-9, 40),
    lambda parts: st.tuples(st.sampled_from(RULES), parts, parts),
    max_leaves=7,
)
ranges = st.builds(
    lambda a, n, step: range(a, a + n * step, step), *map(st.integers, (-9, 1, 1), (40, 60, 8))
)


def run(program, **sizes):
    if isinstance(program, tuple):
        return program[0](*(run(part, **sizes) for part in program[1:]))
    return sizes.get(program, program)


def region_of(bounds):
    first = np.array([[values[0]] for values in bounds])
    return Region(bounds=bounds, derived={}, largest_tensor=0, conditions=(), points=first)


def tree_of(function, region, blindly):
    def traced_run(oracle):
        return (number_of(function(*(traced(size(k, x), oracle) for k, x in enumerate(region.bounds)))),)

    return explore(traced_run, region, blindly=blindly)


def value(x, sizes):
    if isinstance(x, int):
        return x
    found = (
        sizes[x.operands[0]] if x.op == "size" else ON_INTEGERS[x.op](*(value(y, sizes) for y in x.operands))
    )
    assert x.interval[0] <= found <= x.interval[1]
    assert found % x.modulus == x.residue
    return found


def answer(tree, sizes):
    while isinstance(tree, Fork):
        tree = tree.yes if value(tree.condition, sizes) else tree.no
    return tree and tree[0]


@settings(max_examples=300)
@given(programs, ranges, ranges, st.booleans(), st.randoms())
def test_a_tree_has_the_answer_of_every_call(program, xs, ys, blindly, random):
    """Either all calls are listed, or only one is known and the other sides are taken blindly."""
    region = region_of([xs, ys])
    region = Region(**{**vars(region), "was_searched": True}) if blindly else region.filled()
    tree = tree_of(lambda x, y: run(program, x=x, y=y), region, blindly)
    for x, y in [
        (xs[0], ys[-1]),
        (xs[-1], ys[0]),
        *((random.choice(xs), random.choice(ys)) for _ in range(8)),
    ]:
        number, wanted = answer(tree, (x, y)), run(program, x=x, y=y)
        assert value(number, (x, y)) == wanted
        if abs(wanted) < 2**31:
            assert values_at(number, np.array([[x], [y]]))[0] == wanted


@pytest.mark.parametrize("rule", RULES)
@settings(max_examples=10)
@given(ranges, st.integers(0, 50))
def test_a_number_in_a_schedule_has_the_value_and_the_type_that_python_gives(rule, xs, y):
    program, region = (rule, "x", y), region_of([xs]).filled()
    tree = explore(
        lambda oracle: (repr(settled(run(program, x=traced(size(0, xs), oracle)))),), region, blindly=False
    )
    assert [answer(tree, [x]) for x in xs] == [repr(run(program, x=x)) for x in xs]


@pytest.mark.parametrize("wide", [False, True])
@given(st.integers(1, 2**31))
def test_the_constants_for_division_need_no_branch(wide, divisor):
    tree = tree_of(lambda n: division_constants(n, wide)[0], region_of([range(1, 2**31 + 1)]), blindly=True)
    assert value(tree[0], [divisor]) == division_constants(divisor, wide)[0]


def test_a_search_finds_corners_of_a_space_that_is_too_large_to_list():
    def corner(rows, length):
        return int(bool(rows < 3 and 40000 < length < 45000 and length % 64 == 0 and rows * length % 128))

    tree = tree_of(corner, region_of([range(1, 2**20)] * 2).filled(), blindly=False)
    assert answer(tree, (1, 40128)) == corner(1, 40128) == 1


def test_a_side_that_no_call_was_found_for_has_no_answer():
    region = region_of([range(1, 2**40)]).filled()
    tree = tree_of(lambda n: 1 if n * 3 == 370370367 else 2, region, blindly=False)
    assert set(leaves(tree)) == {None, (2,)}
    assert answer(tree, [123456789]) is None
