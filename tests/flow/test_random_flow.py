"""Random nests of branches, loops and selections on vectors, against onnxruntime."""

from itertools import count

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from support.flow import assert_runs_alike
from support.onnx_models import parse

CONSTANTS = """<int64 two = {2}, int64 three = {3}, int64[1] first = {0}, int64[1] second = {1},
    int64[1] end = {99}, bool yes = {1}, float one = {1}, float five = {5}>"""
TRIPS = "size{k} = Size({b}) trips{k} = Mod(size{k}, three)"
ON_SIZES = "size{k} = Size({a}) test{k} = Greater(size{k}, two)"
ON_DATA = "sum{k} = ReduceSum<keepdims = 0>({a}) test{k} = Greater(sum{k}, five)"
STRAIGHT = (
    "t{k} = Add({a}, one) {y} = Mod<fmod = 1>(t{k}, five)",
    "t{k} = ReduceSum({b}) u{k} = Add({a}, t{k}) {y} = Mod<fmod = 1>(u{k}, five)",
    "t{k} = Concat<axis = 0>({a}, {b}, {a}) {y} = Slice(t{k}, second, end)",
    "t{k} = Greater({b}, one) {y} = Compress<axis = 0>({a}, t{k})",
    "t{k} = Greater({a}, one) u{k} = NonZero(t{k}) v{k} = Squeeze(u{k}, first) {y} = Cast<to = 1>(v{k})",
    "t{k} = ReduceSum({b}) u{k} = Cast<to = 7>(t{k}) {y} = Slice({a}, first, u{k})",
    "t{k} = Shape({a}) {y} = Cast<to = 1>(t{k})",
    "{y} = Identity({a})",
)


class Writer:
    def __init__(self, chance):
        self.chance, self.numbers = chance, count()

    def block(self, known, depth, length):
        """Its text, and the names of all vectors after it. It ends with one of its own."""
        lines, known = [], list(known)
        for _ in range(length):
            k = next(self.numbers)
            names = {
                "k": k,
                "y": f"y{k}",
                "a": self.chance.choice(known[-2:]),
                "b": self.chance.choice(known),
            }
            kinds = [self.straight, self.straight, self.branch, self.loop] if depth else [self.straight]
            lines.append(self.chance.choice(kinds)(names, known, depth - 1))
            known.append(names["y"])
        return " ".join(lines), known

    def straight(self, names, known, depth):
        return self.chance.choice(STRAIGHT).format(**names)

    def branch(self, names, known, depth):
        sides = [self.block(known, depth, 2) for _ in range(2)]
        then, otherwise = (f"side () => (float[] {made[-1]}) {{ {text} }}" for text, made in sides)
        test = self.chance.choice([ON_SIZES, ON_DATA]).format(**names)
        return f"{test} {names['y']} = If(test{names['k']}) <then_branch = {then}, else_branch = {otherwise}>"

    def loop(self, names, known, depth):
        k, inner = names["k"], next(self.numbers)
        text, made = self.block([*known, f"state{k}"], depth, 2)
        test = self.chance.choice([ON_SIZES, ON_DATA, "test{k} = Identity(yes)"]).format(k=inner, a=made[-1])
        return f"""{TRIPS.format(**names)} {names["y"]} = Loop(trips{k}, yes, {names["a"]})
            <body = turn (int64 i{k}, bool on{k}, float[] state{k}) => (bool test{inner}, float[] {made[-1]})
            {{ {text} {test} }}>"""


def random_model(chance):
    text, known = Writer(chance).block(["x", "w"], depth=2, length=4)
    outputs = ", ".join(f"float[] {name}" for name in known[-2:])
    return parse(f"(float[n] x, float[m] w) => ({outputs}) {CONSTANTS} {{ {text} }}")


def random_calls(chance):
    """Small whole numbers, so that no rounding decides a branch."""
    return [
        {name: np.float32(chance.choices(range(5), k=chance.randrange(7))) for name in "xw"} for _ in range(8)
    ]


@settings(max_examples=12)
@given(st.randoms(use_true_random=True))
def test_random_flow(chance):
    assert_runs_alike(random_model(chance), "cpu", random_calls(chance))
