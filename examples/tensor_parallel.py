"""Trains a small MLP on a 2 x 2 mesh: the batch is split over "dp", and the hidden layer over "mp".

    torchrun --standalone --nproc-per-node 4 examples/tensor_parallel.py

Without torchrun, one process computes the same numbers.
"""

import os

import numpy as np

import dimfuse
from dimfuse import ProcessMesh, Replicate, Shard, shard_tensor

mesh = ProcessMesh([[0, 1], [2, 3]], dim_names=["dp", "mp"])


def loss(weights, x, target):
    up, down = weights
    return ((dimfuse.ops.gelu(x @ up) @ down - target) ** 2).mean()


@dimfuse.jit
def step(weights, x, target):
    value, gradients = dimfuse.value_and_grad(loss)(weights, x, target)
    return value, [w - 0.2 * g for w, g in zip(weights, gradients, strict=True)]


def main():
    random = np.random.default_rng(0)  # Every rank draws the same numbers, and keeps its part.
    up, down, x = (random.standard_normal(shape, np.float32) for shape in ((16, 51), (51, 4), (33, 16)))
    weights = [
        shard_tensor(up / 4, mesh, [Replicate(), Shard(1)]),
        shard_tensor(down / 7, mesh, [Replicate(), Shard(0)]),
    ]
    batch = [shard_tensor(array, mesh, [Shard(0), Replicate()]) for array in (x, np.sin(x[:, :4]))]
    for number in range(21):
        value, weights = step(weights, *batch)
        total = float(value)  # A collective, so all ranks ask for it.
        if number % 10 == 0 and os.environ.get("RANK", "0") == "0":
            print(f"step {number}: loss {total:.4f}")


if __name__ == "__main__":
    main()
