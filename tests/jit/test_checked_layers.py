"""The product under the checks that users get, which draw sizes at the boundaries of its schedules."""

import numpy as np
import pytest

from dimfuse import ops, testing
from dimfuse._cli.encoder import encoder

OPTIONS = {"seed": 0, "max_elements": 20_000}


def centred(x):
    return x - x.mean(-1, keepdims=True)


def plain_layer_norm(x):
    return centred(x) / np.sqrt((centred(x) ** 2).mean(-1, keepdims=True) + 1e-5)


def plain_softmax(x):
    return np.exp(x) / np.exp(x).sum(0)


LAYERS = {
    "layer norm": (lambda x: ops.layer_norm(x), plain_layer_norm),
    "softmax of columns": (lambda x: ops.softmax(x, 0), plain_softmax),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_agrees_with_its_formula(device, name):
    layer, formula = LAYERS[name]
    examples = 6 if device not in ("cpu", "cuda") else 25  # The imitation builds each kernel with g++.
    testing.check_function(
        layer, "[m, n]", reference=formula, device=device, positive=True, examples=examples, **OPTIONS
    )


@pytest.mark.parametrize("name", LAYERS)
def test_its_gradient_agrees_with_the_slopes_of_the_formula(name):
    layer, formula = LAYERS[name]
    testing.check_gradient(
        layer, "[m, n]", reference=formula, device="cpu", positive=True, examples=10, **OPTIONS
    )


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_encoder_of_the_demo_agrees_with_onnxruntime(device):
    pytest.importorskip("onnxruntime")
    testing.check_model(encoder(), device=device, positive=True, examples=10, seed=0)
