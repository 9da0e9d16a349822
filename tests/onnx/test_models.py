"""Whole models: their shapes, their results at many sizes from one compilation, and their kernels."""

from collections import Counter

import numpy as np
import pytest

from dimfuse import InputError, compile, infer
from dimfuse._cli.encoder import POSITIONS, encoder, encoder_inputs
from support.corpus import SHARED, needs_corpus
from support.corpus_models import with_weights
from support.onnx_models import session

SIZES = ((1, 1), (2, 7), (3, 64), (1, 129), (5, 31))
BERTS = ("minilm-published", "bert-dynamo")
LAYERS = {
    "LayerNormalization": "layer norm",
    "ReduceMean": "layer norm",
    "Gelu": "GELU",
    "Erf": "GELU",
    "Softmax": "softmax",
}
ARITHMETIC = {*LAYERS, "Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Where", "IsNaN"}
real_devices = pytest.mark.parametrize("device_name", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


def sentences(batch, seq):
    inputs = encoder_inputs(batch, seq)
    return {**inputs, "input_ids": inputs["input_ids"] % 64, "token_type_ids": inputs["input_ids"] % 2}


def assert_same_results(model, reference, inputs):
    results = model(**inputs)
    for name, expected in zip(results, reference.run(list(results), inputs), strict=True):
        np.testing.assert_allclose(results[name], expected, rtol=0, atol=1e-4, strict=True, err_msg=name)


@needs_corpus
def test_minilm_needs_no_weights_to_tell_its_shapes_and_limit():
    report = infer(SHARED / "models" / "minilm-published.onnx")
    assert str(report["last_hidden_state"]) == "float32[batch_size, sequence_length, 384]"
    assert [(x["expr"], x["source"]) for x in report.to_json()["constraints"]] == [
        ("sequence_length <= 512", "Add '/embeddings/Add_1'")
    ]
    assert not report.assumptions


@needs_corpus
@real_devices
@pytest.mark.parametrize("name", BERTS)
def test_one_compilation_agrees_with_onnxruntime_at_five_sizes(name, device_name):
    model, reference = compile(with_weights(name), device_name), session(with_weights(name))
    for size in SIZES:
        assert_same_results(model, reference, sentences(*size))
    with pytest.raises(
        InputError, match=r"Add .* requires sequence_length <= 512, but sequence_length = 513"
    ):
        model(**sentences(1, 513))


def test_the_small_encoder_agrees_with_onnxruntime(device):
    model, reference = compile(encoder(), device), session(encoder())
    for size in ((2, 7), (3, 5), (1, 1)):
        assert_same_results(model, reference, encoder_inputs(*size))
    assert model(**encoder_inputs(0, 3))["hidden"].shape == (0, 3, 64)
    with pytest.raises(InputError, match=f"Gather 'position_embedding' requires seq <= {POSITIONS}"):
        model(**encoder_inputs(1, POSITIONS + 1))


def layers(graph):
    """Each layer norm, GELU and softmax, as its ops and the arithmetic around it, up to the nearest products.

    Ops belong together if one feeds the other and both wait for the same matrix product.
    """
    waits_for, members, groups = {}, {}, []
    for position, node in enumerate(graph.node):
        latest = max((waits_for.get(name, -1) for name in node.input), default=-1)
        waits_for.update(
            dict.fromkeys(node.output, position if node.op_type in ("MatMul", "Gemm") else latest)
        )
        if node.op_type in ARITHMETIC:
            feeding = [members[name] for name in node.input if name in members and waits_for[name] == latest]
            group = {(node.op_type, node.name or node.output[0], node.output[0])}.union(*feeding)
            members.update((output, group) for *_, output in group)
            groups = [*(other for other in groups if not other <= group), group]
    return [
        (kind, {f"{op} {name!r}" for op, name, _ in group})
        for group in groups
        for kind in {LAYERS[op] for op, *_ in group if op in LAYERS}
    ]


@pytest.mark.parametrize("size", [(8, 77), (2, 128)], ids=str)
@pytest.mark.parametrize(
    ("name", "blocks"),
    [("encoder", 1), *(pytest.param(*row, marks=needs_corpus) for row in zip(BERTS, (6, 2), strict=True))],
)
def test_each_layer_with_the_arithmetic_around_it_is_one_kernel(name, blocks, size):
    proto = encoder() if name == "encoder" else with_weights(name)
    model = compile(proto, "cpu")
    kernels = model.explain(**dict(zip(model.sizes(), size, strict=True))).kernels
    found = layers(proto.graph)
    assert Counter(kind for kind, _ in found) == {
        "layer norm": 2 * blocks + 1,
        "GELU": blocks,
        "softmax": blocks,
    }
    for kind, ops in found:
        holders = [kernel for kernel in kernels if not ops.isdisjoint(kernel.ops)]
        assert len(ops) > 1
        assert len(holders) == 1, f"a {kind} is spread over:\n" + "\n".join(map(str, holders))
        assert ops <= set(holders[0].ops)
