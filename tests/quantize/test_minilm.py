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


def cosines(model, reference, feeds):
    """Between the sentence embeddings, which are the means of the tokens' states."""
    states = model(**feeds)["last_hidden_state"], session(onnx.load(reference)).run(None, feeds)[0]
    ours, theirs = ((x * feeds["attention_mask"][..., None]).sum(1) for x in states)
    return (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)


def test_the_quantised_file_agrees_with_onnxruntime(real_device, feeds):
    """Once one tie breaks the other way, all later roundings differ. Most short inputs meet no tie."""
    path = downloaded("onnx/model_quantized.onnx")
    model, reference = dimfuse.compile(path, real_device), session(onnx.load(path))
    assert cosines(model, path, feeds).mean() > 0.99
    errors = []
    for row in range(len(SENTENCES)):
        short = {name: x[row : row + 1, :3] for name, x in feeds.items()}
        errors.append(np.abs(model(**short)["last_hidden_state"] - reference.run(None, short)[0]).max())
    assert np.median(errors) < 1e-5


def test_our_pass_keeps_the_embeddings(real_device, feeds):
    path = downloaded("onnx/model.onnx")
    model = dimfuse.compile(path, real_device, passes=[dimfuse.quantize.int8()])
    assert len(model.explain().passes[0].matches) == 36
    assert 0.99 < cosines(model, path, feeds).min() < 0.99999
