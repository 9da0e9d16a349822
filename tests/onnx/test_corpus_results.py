"""Every model of the corpus runs, in its own precision and in half, and decoders keep their caches."""

import numpy as np
import pytest

from dimfuse import DeviceArray, compile
from support.corpus import needs_corpus
from support.corpus_models import RUNNABLE, recorded_inputs, with_weights
from support.onnx_models import session

pytestmark = needs_corpus
real_devices = pytest.mark.parametrize("device_name", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
ROUNDING = {None: 2**-23, "float16": 2**-10, "bfloat16": 2**-7}


def assert_close(got, want, dtype):
    """Within 1e-4, or within a few roundings to `dtype` of the whole result."""
    if dtype is None or want.dtype.kind != "f":
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-4, strict=True)
    else:
        assert got.shape == want.shape
        assert np.linalg.norm(got.astype(np.float32) - want) <= 8 * ROUNDING[dtype] * np.linalg.norm(want)


def assert_runs(name, device, dtype=None):
    model, reference = compile(with_weights(name), device, dtype=dtype), session(with_weights(name))
    for inputs in recorded_inputs(name):
        results = model(**inputs)
        for got, want in zip(results.values(), reference.run(list(results), inputs), strict=True):
            assert got.dtype == want.dtype
            assert_close(got, want, dtype)


@real_devices
@pytest.mark.parametrize("name", RUNNABLE)
def test_results_are_onnxruntimes_at_the_recorded_sizes(name, device_name):
    assert_runs(name, device_name)


@real_devices
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", [name for name in RUNNABLE if not name.startswith(("detection", "minilm"))])
def test_half_precision_stays_close(name, dtype, device_name):
    assert_runs(name, device_name, dtype)


@real_devices
@pytest.mark.parametrize("dtype", [None, "float16"])
@pytest.mark.parametrize("name", ["llama_kv-dynamo", "llama_kv-legacy", "gpt2_past-legacy", "genai-handmade"])
def test_a_cache_stays_on_the_device_from_token_to_token(name, dtype, device_name):
    proto = with_weights(name)
    logits, *presents = (output.name for output in proto.graph.output)
    model, reference = compile(proto, device_name, dtype=dtype, keep_on_device=presents), session(proto)
    pasts = [name for name in model.inputs if name.startswith("past")]
    ours = {name: x[:1, :, :0] for name, x in next(recorded_inputs(name)).items() if name in pasts}
    theirs, seen = dict(ours), 0
    for count in (5, 1, 1, 1):
        positions = np.arange(seen, seen := seen + count)[None]
        fresh = {
            "input_ids": positions % 7,
            "position_ids": positions,
            "attention_mask": np.ones((1, seen), int),
        }
        fresh = {name: x for name, x in fresh.items() if name in model.inputs}
        results, (expected, *caches) = model(**fresh, **ours), reference.run(None, fresh | theirs)
        ours = {past: results[present] for past, present in zip(pasts, presents, strict=True)}
        theirs = dict(zip(pasts, caches, strict=True))
        assert type(results[logits]) is np.ndarray
        assert_close(results[logits], expected, dtype)
    for cache, expected in zip(ours.values(), caches, strict=True):
        assert type(cache) is (DeviceArray if device_name == "cuda" else np.ndarray)
        assert cache.dtype == (dtype or np.float32)
        assert_close(np.asarray(cache), expected, dtype)
