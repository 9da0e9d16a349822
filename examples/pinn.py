"""A physics-informed network for Poisson's equation on the unit square.

    -laplacian(u) = 2 pi^2 sin(pi x) sin(pi y) inside, and u = 0 on the border

The loss holds second derivatives of the network by its inputs, and is itself differentiated by the weights.
Each step draws a batch of another size, and one trace serves them all. Run it: python examples/pinn.py
"""

import argparse
from itertools import pairwise

import numpy as np

import dimfuse

WIDTHS = (2, 24, 24, 1)


def exact(points):
    return np.sin(np.pi * points[:, 0]) * np.sin(np.pi * points[:, 1])


def network(weights, points):
    """It is 0 on the border whatever the weights, so the loss needs no term for that."""
    hidden = 2 * points - 1
    for matrix, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        hidden = np.tanh(hidden @ matrix + bias)
    x, y = points[:, 0], points[:, 1]
    return (hidden @ weights[-2] + weights[-1])[:, 0] * (16 * x * (1 - x) * y * (1 - y))


def laplacian(function, points):
    """Each value depends on its own point alone, so the gradient of their sum has the gradient of each."""
    slopes, pullback = dimfuse.vjp(dimfuse.grad(lambda at: function(at).sum()), points)
    directions = np.eye(2, dtype=points.dtype)
    return sum(pullback(np.zeros_like(slopes) + directions[k])[0][:, k] for k in range(2))


def loss(weights, points):
    residual = laplacian(lambda at: network(weights, at), points) + 2 * np.pi**2 * exact(points)
    return (residual**2).mean()


def step(state, points, rate):
    """One step of Adam. `state` has each weight with its two moments."""
    value, gradients = dimfuse.value_and_grad(loss)([weight for weight, _, _ in state], points)
    updated = []
    for (weight, mean, square), gradient in zip(state, gradients, strict=True):
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        updated.append((weight - rate * mean / (np.sqrt(square) + 1e-8), mean, square))
    return updated, value


def initial_state(rng):
    weights = []
    for inputs, outputs in pairwise(WIDTHS):
        weights += [rng.normal(0, inputs**-0.5, (inputs, outputs)), np.zeros(outputs)]
    return [(weight.astype(np.float32), *np.zeros((2, *weight.shape), np.float32)) for weight in weights]


def train(steps, device=None):
    """Yields the loss and the relative error against the exact solution, after each step."""
    rng = np.random.default_rng(0)
    state, probes = initial_state(rng), rng.random((500, 2))
    compiled = dimfuse.jit(step, device=device)
    for done in range(steps):
        points = rng.random((rng.integers(64, 256), 2), np.float32)
        state, value = compiled(state, points, 0.01 * (1 - done / steps))
        error = network([weight for weight, _, _ in state], probes) - exact(probes)
        yield float(value), np.linalg.norm(error) / np.linalg.norm(exact(probes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--device", help='"cpu" or "cuda"; by default a GPU where there is one')
    options = parser.parse_args()
    for done, (value, error) in enumerate(train(options.steps, options.device), start=1):
        if done % 50 == 0 or done == 1:
            print(f"step {done:4}  loss {value:9.2e}  relative error {error:8.2e}")
