"""Whole models: their shapes, their results at many sizes from one compilation, and their kernels."""

import gzip
import json
from functools import cache

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from dimfuse._encoder import POSITIONS, encoder, encoder_inputs
from dimfuse.model import compile
from dimfuse.report import infer
from dimfuse.shapes import dims
from dimfuse.shapes.errors import InputError
from support.corpus import SHARED, needs_corpus
from support.onnx_models import session, shape_at, sizes_of

SIZES = ((1, 1), (2, 7), (3, 64), (1, 129), (5, 31))
BERTS = ("minilm-published", "bert-dynamo")
COMPLETE = (*BERTS, "deberta-legacy", "gpt2_past-legacy", "llama_kv-legacy", "t5_encoder-legacy")
CORPUS = sorted([*SHARED.glob("models/*.onnx"), *SHARED.glob("cases/*.onnx")])
real_devices = pytest.mark.parametrize("device_name", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])


@cache
def with_weights(name):
    """A model of the corpus, with random weights in place of those that it lacks."""
    model = onnx.load(SHARED / "models" / f"{name}.onnx", load_external_data=False)
    random = np.random.default_rng(0)
    for tensor in model.graph.initializer:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            noise = random.standard_normal(tuple(tensor.dims), np.float32) / 20
            tensor.CopyFrom(numpy_helper.from_array(noise + tensor.name.endswith("Norm.weight"), tensor.name))
    return model


def sentences(batch, seq):
    inputs = encoder_inputs(batch, seq)
    return {**inputs, "input_ids": inputs["input_ids"] % 64, "token_type_ids": inputs["input_ids"] % 2}


def recorded_runs(path):
    with gzip.open(path.with_suffix(".truth.json.gz"), "rt") as file:
        return json.load(file)


def assert_same_results(model, reference, inputs):
    results = model(**inputs)
    for name, expected in zip(results, reference.run(list(results), inputs), strict=True):
        np.testing.assert_allclose(results[name], expected, rtol=0, atol=1e-4, strict=True, err_msg=name)


@needs_corpus
@pytest.mark.parametrize("path", CORPUS, ids=lambda path: path.stem)
def test_no_formula_or_condition_contradicts_a_recorded_run(path):
    report, truth = infer(path), recorded_runs(path)
    assert not (path.stem in COMPLETE and report.unknown)
    for run in truth["runs"]:
        sizes = sizes_of(
            report, {name: np.broadcast_to(0, shape) for name, shape in run["input_shapes"].items()}
        )
        assert all(dims.holds(x.condition, sizes) for x in (*report.constraints, *report.assumptions))
        for name in run["shapes"].keys() - report.unknown.keys():
            assert shape_at(report[name], sizes) == tuple(run["shapes"][name]), name
            assert helper.np_dtype_to_tensor_dtype(report[name].dtype) == truth["dtypes"][name], name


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


@needs_corpus
@real_devices
@pytest.mark.parametrize("name", COMPLETE[len(BERTS) :])
def test_other_architectures_agree_with_onnxruntime(name, device_name):
    proto, random = with_weights(name), np.random.default_rng(0)
    model, reference, declared = compile(proto, device_name), session(proto), infer(proto).inputs
    for run in recorded_runs(SHARED / "models" / f"{name}.onnx")["runs"]:
        inputs = {}
        for key, shape in run["input_shapes"].items():
            values = np.ones(shape) if key == "attention_mask" else 8 * random.random(shape)
            inputs[key] = values.astype(declared[key].dtype)
        assert_same_results(model, reference, inputs)


def test_the_small_encoder_agrees_with_onnxruntime(device):
    model, reference = compile(encoder(), device), session(encoder())
    for size in ((2, 7), (3, 5), (1, 1)):
        assert_same_results(model, reference, encoder_inputs(*size))
    assert model(**encoder_inputs(0, 3))["hidden"].shape == (0, 3, 64)
    with pytest.raises(InputError, match=f"Gather 'position_embedding' requires seq <= {POSITIONS}"):
        model(**encoder_inputs(1, POSITIONS + 1))
