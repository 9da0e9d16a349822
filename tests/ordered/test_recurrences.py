"""LSTM, GRU and RNN against onnxruntime, through every schedule."""

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dimfuse import InputError, compile
from dimfuse.codegen import variants
from support.corpus import SHARED, needs_corpus
from support.kernels import limited
from support.onnx_models import one_node, session

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
PARAMETERS = {"Tanh": 0, "Sigmoid": 0, "Relu": 0, "Softsign": 0, "Softplus": 0, "LeakyRelu": 1, "Elu": 1}
PARAMETERS |= {"ThresholdedRelu": 1, "Affine": 2, "ScaledTanh": 2, "HardSigmoid": 2}


def operands(op, steps, batch, hidden, directions=2):
    """All that `op` takes."""
    rng, gates, state = np.random.default_rng(3), GATES[op] * hidden, (directions, batch, hidden)
    shapes = [
        (steps, batch, 5),
        (directions, gates, 5),
        (directions, gates, hidden),
        (directions, 2 * gates),
        state,
    ]
    shapes += [state, (directions, 3 * hidden)] * (op == "LSTM")
    found = [rng.uniform(-1, 1, shape).astype(np.float32) for shape in shapes]
    found[2] /= np.float32(hidden**0.5)
    return [*found[:4], np.resize([steps, 1, 0, steps - 1], batch).astype(np.int32), *found[4:]]


def model_of(op, arrays, **attributes):
    attributes = {"hidden_size": arrays[2].shape[2], "direction": "bidirectional", **attributes}
    return one_node(
        op, arrays, {k: v for k, v in attributes.items() if v != []}, 14, 3 if op == "LSTM" else 2
    )


def check(device, op, arrays, **attributes):
    """The schedules of the recurrence."""
    model, feeds = model_of(op, arrays, **attributes)
    compiled = compile(model, device)
    for got, want in zip(compiled(**feeds).values(), session(model).run(None, feeds), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)
    return [kernel.schedule for kernel in compiled.explain(**feeds).kernels if "to a team" in kernel.schedule]


def check_drawn(device, draw):
    op, direction = (
        draw(st.sampled_from(list(GATES))),
        draw(st.sampled_from(["forward", "reverse", "bidirectional"])),
    )
    directions = 1 + (direction == "bidirectional")
    arrays = operands(op, *(draw(st.integers(1, most)) for most in (4, 5, 9)), directions)
    arrays[3:] = [array if draw(st.booleans()) else None for array in arrays[3:]]
    attributes = {"clip": 0.7} if draw(st.booleans()) else {}
    if op != "RNN":
        attributes["input_forget" if op == "LSTM" else "linear_before_reset"] = draw(st.integers(0, 1))
    if draw(st.booleans()):
        # For an RNN, onnxruntime gives each direction an alpha and a beta, whether it needs them or not.
        usable = [name for name, count in PARAMETERS.items() if op != "RNN" or count == 2]
        names = [draw(st.sampled_from(usable)) for _ in range(FUNCTIONS[op] * directions)]
        alphas, betas = (
            [0.2 + k / 16 for k, name in enumerate(names) if PARAMETERS[name] > n] for n in (0, 1)
        )
        attributes |= {"activations": names, "activation_alpha": alphas, "activation_beta": betas}
    check(device, op, arrays, direction=direction, **attributes)


@settings(max_examples=60)
@given(data=st.data())
def test_options_in_numpy(data):
    check_drawn("cpu", data.draw)


@settings(max_examples=5)
@given(data=st.data())
def test_options_in_kernels(kernel_device, data):
    check_drawn(kernel_device, data.draw)


SMALL = {"multiprocessors": 4, "shared_bytes_per_block": 2048, "blocks_per_cluster": 1}
SCHEDULES = {
    "tiles in a block": ("GRU", 37, 6, {"multiprocessors": 1}, "in shared memory, 16 samples"),
    "cluster": ("LSTM", 2, 100, {}, "of a cluster, 1 samples"),
    "tiles in a cluster": ("GRU", 19, 84, {"multiprocessors": 4}, "of a cluster, 16 samples"),
    "steps": ("LSTM", 5, 36, SMALL, "one step, 4 samples"),
    "phases": ("GRU", 17, 35, SMALL, "one step, 16 samples"),
}


@pytest.mark.parametrize(("op", "batch", "hidden", "limits", "words"), SCHEDULES.values(), ids=SCHEDULES)
def test_each_schedule(kernel_device, op, batch, hidden, limits, words):
    assert words in check(limited(kernel_device, **limits), op, operands(op, 3, batch, hidden))[0]


def test_the_batch_may_come_first(device):
    """onnxruntime has no such layout."""
    arrays = operands("LSTM", 4, 3, 6)
    model, feeds = model_of("LSTM", arrays)
    every, *last = session(model).run(None, feeds)
    swapped = [array.swapaxes(0, 1) if k in (0, 5, 6) else array for k, array in enumerate(arrays)]
    model, feeds = model_of("LSTM", swapped, layout=1)
    wanted = every.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in last)
    for got, want in zip(compile(model, device)(**feeds).values(), wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)


def test_a_length_beyond_the_steps_is_an_error(device):
    arrays = operands("RNN", 3, 2, 4)
    arrays[4] += 1
    model, feeds = model_of("RNN", arrays)
    with pytest.raises(InputError, match="out of range"):
        compile(model, device)(**feeds)


@pytest.mark.parametrize(
    ("op", "batch", "limits", "words"),
    [
        ("LSTM", 2, {}, "all steps"),
        ("LSTM", 35, {"multiprocessors": 1}, "tensor cores"),
        ("GRU", 9, {"multiprocessors": 1}, "tensor cores"),
    ],
)
def test_half_precision_with_64_bit_indices(kernel_device, monkeypatch, op, batch, limits, words):
    """The NumPy device keeps its states in float32 too."""
    monkeypatch.setattr(variants, "_WIDE", 0)
    model, feeds = model_of(op, [array.astype(np.float16) for array in operands(op, 3, batch, 40)[:3]])
    compiled = compile(model, limited(kernel_device, **limits))
    got, want = compiled(**feeds), compile(model, "cpu")(**feeds)
    assert words in str(compiled.explain(**feeds))
    for name in want:
        np.testing.assert_allclose(got[name], want[name], atol=2e-3)


@needs_corpus
def test_an_exported_model(device):
    model = onnx.load(SHARED / "models" / "lstm-legacy.onnx")
    compiled = compile(model, device)
    for shape in (1, 1), (3, 9):
        feeds = {"input_ids": np.random.default_rng(4).integers(96, size=shape)}
        for got, want in zip(compiled(**feeds).values(), session(model).run(None, feeds), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5)
