"""A small Paddle program that many tests use."""

import numpy as np

from dimfuse._fuzz.damage.paddle_writer import Program


def perceptron(folder, version=4):
    """The path of a program for ``sin(x @ w + b)``, and that function in NumPy."""
    program, random = Program(), np.random.default_rng(0)
    w, b = (random.standard_normal(shape, np.float32) for shape in ((4, 200), (200,)))
    product = program.op("matmul", program.input("x", [-1, -1, 4]), program.weight("w", w))
    y = program.op("sin", program.op("add", product, program.weight("b", b)))
    return program.save(folder, y, version=version), lambda x: np.sin(x @ w + b)
