"""all-MiniLM-L6-v2 on real sentences. These tests skip where it cannot be downloaded."""

import numpy as np
import onnx
import pytest

import dimfuse
from support.onnx_models import session

SENTENCES = [
    "The ferry to the island leaves every forty minutes in summer.",
    "Fusing two kernels saves a round trip to memory.",
    "Could you tell me where the nearest pharmacy is?",
    "Quarterly revenue fell by 3.5%, although exports to Brazil nearly doubled.",
    "No.",
    "She had never seen snow before, so she stood at the window all morning and forgot about her breakfast.",
]


def downloaded(name):
    hub = pytest.importorskip("huggingface_hub")
    try:
        return hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", name)
    except Exception as error:  # The hub's client and its HTTP library each have classes of their own.
        pytest.skip(f"{name} cannot be downloaded: {error}")


@pytest.fixture(scope="module")
def feeds():
    tokenizer = pytest.importorskip("tokenizers").Tokenizer.from_file(downloaded("tokenizer.json"))
    tokenizer.enable_padding()
    encoded = tokenizer.encode_batch(SENTENCES)
    ids, mask = (np.array([getattr(x, field) for x in encoded]) for field in ("ids", "attention_mask"))
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def real_device(request):
    return request.param


def least_cosine(model, reference, feeds):
    """Between the sentence embeddings, which are the means of the tokens' states."""
    states = model(**feeds)["last_hidden_state"], session(onnx.load(reference)).run(None, feeds)[0]
    ours, theirs = ((x * feeds["attention_mask"][..., None]).sum(1) for x in states)
    return min(a @ b / np.linalg.norm(a) / np.linalg.norm(b) for a, b in zip(ours, theirs, strict=True))


def test_the_quantised_file_agrees_with_onnxruntime(real_device, feeds):
    """Once one tie breaks the other way, the later roundings of both differ too."""
    path = downloaded("onnx/model_quantized.onnx")
    assert least_cosine(dimfuse.compile(path, real_device), path, feeds) > 0.99


def test_our_pass_keeps_the_embeddings(real_device, feeds):
    path = downloaded("onnx/model.onnx")
    model = dimfuse.compile(path, real_device, passes=[dimfuse.quantize.int8()])
    assert len(model.explain().passes[0].matches) == 36
    assert 0.99 < least_cosine(model, path, feeds) < 0.99999
