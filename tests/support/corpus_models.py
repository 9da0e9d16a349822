"""The models of the corpus, ready to run, with inputs of the sizes that were recorded for them."""

import gzip
import json
from functools import cache

import numpy as np
import onnx
from onnx import helper, numpy_helper

from support.corpus import SHARED

RUNNABLE = sorted(path.stem for path in SHARED.glob("models/*.onnx") if path.stem != "piper-published")
"""The voice lacks weights that decide its sizes."""
WEIGHTED = [name for name in RUNNABLE if not name.startswith("minilm")]
"""Those whose files have all their weights."""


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


def recorded_inputs(name):
    """Random inputs for each recorded run."""
    with gzip.open(SHARED / "models" / f"{name}.truth.json.gz", "rt") as file:
        runs = json.load(file)["runs"]
    types = {x.name: x.type.tensor_type.elem_type for x in with_weights(name).graph.input}
    random = np.random.default_rng(0)
    for run in runs:
        yield {
            key: _input(key, helper.tensor_dtype_to_np_dtype(types[key]), shape, random)
            for key, shape in run["input_shapes"].items()
        }


def _input(name, dtype, shape, random):
    if dtype.kind == "f":
        return random.standard_normal(shape).astype(dtype)
    if name == "attention_mask":
        return np.ones(shape, dtype)
    return random.integers(2 if name == "token_type_ids" else 8, size=shape).astype(dtype)
