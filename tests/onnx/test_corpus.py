"""Inference on real graphs and on stress cases, against recorded runs and against onnxruntime."""

import gzip
import json
import os
import random
import runpy
from functools import cache

import pytest

from dimfuse import infer
from dimfuse.shapes import dims
from dimfuse.shapes.from_onnx import load, translate
from support.corpus import SHARED, needs_corpus
from support.sweeps import disagreements, holds

pytestmark = needs_corpus

MODELS, CASES = (sorted((SHARED / folder).glob("*.onnx")) for folder in ("models", "cases"))
TRIALS = int(os.environ.get("DIMFUSE_TRIALS", "16"))


def for_each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


report_of = cache(infer)


@cache
def truth_of(path):
    return json.loads(gzip.decompress(path.with_suffix(".truth.json.gz").read_bytes()))


@cache
def score_of(path):
    return runpy.run_path(SHARED / "models" / "score.py")["score"](report_of(path).to_onnx(), truth_of(path))


def recorded_runs(path):
    """The size of each input dim, and the shape of each result."""
    for run in truth_of(path)["runs"]:
        inputs = report_of(path).inputs.items()
        pairs = (pair for name, x in inputs for pair in zip(x.shape, run["input_shapes"][name], strict=True))
        yield {dim: size for dim, size in pairs if dim.is_Symbol}, run["shapes"]


@for_each(MODELS + CASES)
def test_nothing_is_wrong_or_unknown(path):
    score = score_of(path)
    assert (score.wrong, score.wrong_dtype, report_of(path).unknown) == ({}, [], {})


def test_the_dynamic_tensors_that_do_not_depend_on_data_are_exact():
    exact = total = 0
    for path in MODELS:
        wanted = score_of(path).dynamic - set(truth_of(path)["data_dependent_tensors"])
        exact, total = exact + len(wanted.intersection(score_of(path).exact)), total + len(wanted)
    assert exact >= 0.995 * total > 0


@for_each(CASES)
def test_a_case_is_exact_or_bounded(path):
    report = report_of(path)
    assert bool(report.data_sizes) == truth_of(path)["data_dependent"]
    for sizes, shapes in recorded_runs(path):
        claims = [
            pair for name, real in shapes.items() for pair in zip(report[name].shape, real, strict=True)
        ]
        for size in report.data_sizes.values():
            sizes[size.symbol] = next(real for dim, real in claims if dim == size.symbol)
            assert dims.evaluate(size.low, sizes) <= sizes[size.symbol] <= dims.evaluate(size.high, sizes)
        assert [dims.evaluate(dim, sizes) for dim, _ in claims] == [real for _, real in claims]


@for_each(MODELS + CASES)
def test_the_conditions_hold_in_every_recorded_run(path):
    report = report_of(path)
    for sizes, _ in recorded_runs(path):
        assert holds(report.constraints, sizes)
        assert holds(report.assumptions, sizes)


@for_each(MODELS)
def test_output_dims_are_short(path):
    texts = [dims.to_text(dim) for x in report_of(path).outputs.values() for dim in x.shape]
    assert max(map(len, texts)) <= 60


@for_each(MODELS + CASES)
def test_constraints_are_short_and_none_follows_from_the_others(path):
    conditions = [x.condition for x in report_of(path).constraints]
    for condition in conditions:
        others = dims.Facts()
        for other in conditions:
            if other is not condition:
                others.assume(other)
        assert others.proves(condition) is None
        assert len(dims.to_text(condition)) <= 120


@for_each(MODELS + CASES)
def test_skipping_repeated_nodes_changes_nothing(path):
    def described(translation):
        simplify = translation.graph.facts.simplify
        types = {name: (x.dtype, *map(simplify, x.shape)) for name, x in translation.tensors.items()}
        # Only `infer` needs a turn: a compiled loop has a scan output without one.
        assumptions = [x for x in translation.assumptions if not x.reason.startswith("there is a turn")]
        return types, translation.constraints, assumptions

    assert described(translate(load(path), shapes_only=True)) == described(translate(load(path)))


def random_sizes(path, chance):
    """Small sizes, with one that may be large; an empty cache; a mask that about fits its tokens."""
    names = list(report_of(path).dims)
    sizes = {name: chance.choice([1, 2, 3, chance.randint(1, 12), chance.randint(1, 40)]) for name in names}
    if long := [name for name in names if name not in ("batch_size", "phonemes")]:
        sizes[chance.choice(long)] = chance.randint(1, chance.choice([8, 80, 80, 700]))
    if "batch_size" in sizes:
        sizes["batch_size"] = chance.randint(1, 3)
    if "past_sequence_length" in sizes:
        sizes["past_sequence_length"] *= chance.random() < 0.7
        (mask,) = set(names) - {"batch_size", "sequence_length", "past_sequence_length"}
        tokens = sizes["past_sequence_length"] + sizes["sequence_length"]
        sizes[mask] = max(chance.choice([tokens, tokens, tokens, tokens - 1, tokens + 1, sizes[mask]]), 1)
    return sizes


@for_each([path for path in MODELS if not load(path).external_tensors or "DIMFUSE_TRIALS" in os.environ])
def test_the_constraints_fail_exactly_when_onnxruntime_refuses(path):
    """Set DIMFUSE_TRIALS for more sizes, and to add the large models, which get random weights."""
    chance = random.Random(path.stem)
    found, ran, _ = disagreements(report_of(path), [random_sizes(path, chance) for _ in range(TRIALS)])
    assert not found
    assert ran
