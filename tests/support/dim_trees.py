"""Formulas from text, and strategies for the fuzzer's trees."""

from hypothesis import strategies as st

from dimfuse._fuzz.formulas import Grower, build, parse
from dimfuse.shapes import dims


def formula(text):
    return build(parse(text))


def premises_of(text):
    """The trees of conditions that semicolons separate."""
    return [parse(part.strip()) for part in text.split(";") if part]


def facts_of(text):
    facts = dims.Facts()
    for premise in premises_of(text):
        facts.assume(build(premise))
    return facts


_growers = st.randoms(use_true_random=False).map(Grower)
dim_trees = st.builds(Grower.dim, _growers, st.integers(1, 6))
index_trees = st.builds(Grower.index, _growers)
condition_trees = st.builds(Grower.condition, _growers, st.integers(2, 9))
points = st.fixed_dictionaries({"a": st.integers(0, 99), "b": st.integers(0, 99), "s": st.integers(-99, 99)})
