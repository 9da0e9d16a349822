"""Programs and weights that are damaged, absent or old."""

import json
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dimfuse
from dimfuse._fuzz.damage.paddle_writer import Program
from support.paddle_programs import perceptron
from support.paddle_recordings import unpacked

X = np.ones((2, 3, 4), np.float32)


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_every_format_version_is_read(tmp_path, version):
    path, expected = perceptron(tmp_path, version)
    np.testing.assert_allclose(dimfuse.compile(path, "cpu")(x=X)["y0"], expected(X), atol=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 4', '"version": 5', "format version 5, and dimfuse reads 1 to 4"),
        ('"magic": "pir"', '"magic": "zip"', "magic word"),
        ('"regions"', '"areas"', "'regions' is missing"),
        ('"I": [{"%": 1}, {"%": 2}]', '"I": [{"%": 1}, {"%": 9}]', "op 2 ('1.matmul'): it reads the value 9"),
        ('"I": [{"%": 1}, {"%": 2}]', '"I": [{"%": 1}]', "matmul '3' lacks its y"),
        ('"I": [{"%": 1}, {"%": 2}]', '"I": [{"%": 1}, {"%": 0}]', "matmul '3': its y must be a tensor"),
        ('"I": [{"%": 1}, {"%": 2}]', '"I": 7', "'I' must be a list"),
        ('"O": [{"%": 3}]', '"O": [{"%": 1}]', "the value 1 cannot be defined here"),
        ("[-1, -1, 4]", "[-1, 0.5, 4]", "a list of dims"),
        ('[0, 1, 1, "w"]', "[0, 1]", "three flags and a name"),
        ("}]}]}}", "", "cut short"),
        ('"args": []', '"args": ' + "[" * 100_000, "nested too deeply"),
    ],
    ids=lambda x: x[:30],
)
def test_a_damaged_program_is_explained(tmp_path, old, new, message):
    path, _ = perceptron(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(dimfuse.ModelError, match=re.escape(message)):
        dimfuse.infer(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "it ends inside 'w'"),
        (lambda data: b"", "it ends before 'b'"),
        (lambda data: data + b"more", "4 bytes follow the last parameter"),
        (lambda data: b"\1" + data[1:], "the header of 'b' cannot be read"),
        (lambda data: data[:21] + b"\2" + data[22:], "'b' is float32[200], but the file has int32[200]"),
    ],
)
def test_damaged_weights_are_explained_and_cost_no_shape(tmp_path, damage, message):
    path, _ = perceptron(tmp_path)
    weights = path.with_suffix(".pdiparams")
    weights.write_bytes(damage(weights.read_bytes()))
    assert str(dimfuse.infer(path)["y0"]) == "float32[batch, seq, 200]"
    with pytest.raises(dimfuse.ModelError, match=re.escape(message)):
        dimfuse.compile(path, "cpu")


@pytest.mark.parametrize("pointer", [None, b"version https://git-lfs.github.com/spec/v1\n"])
def test_only_running_needs_the_weights(tmp_path, pointer):
    path, _ = perceptron(tmp_path)
    (weights := path.with_suffix(".pdiparams")).unlink()
    if pointer:
        weights.write_bytes(pointer)
    model = dimfuse.compile(path, "cpu")
    assert "__global__" in model.cuda_source(batch=2, seq=3)
    assert model.memory(batch=2, seq=3).weight_bytes >= 4000
    with pytest.raises(
        dimfuse.ModelError, match="Git LFS" if pointer else r"model\.pdiparams, which is missing"
    ):
        model(x=X)


@pytest.mark.parametrize("name", ["model.pdmodel", "__model__"])
def test_an_old_program_is_told_how_to_convert(tmp_path, name):
    (tmp_path / name).write_bytes(bytes.fromhex("0a9b18080010ffffffffffffffffff011a18"))
    with pytest.raises(dimfuse.ModelError, match=r"(?s)format of Paddle 2.*translate_to_pir"):
        dimfuse.infer(tmp_path / name)


def test_weights_are_no_program(tmp_path):
    with pytest.raises(dimfuse.ModelError, match=r"it holds weights; .* model\.json"):
        dimfuse.infer(perceptron(tmp_path)[0].with_suffix(".pdiparams"))


def test_regions_may_not_nest_without_end(tmp_path):
    program = Program()
    test = program.input("test", [], "bool")

    def nest(depth):
        with program.region() as then:
            program.yields(nest(depth - 1) if depth else test)
        with program.region() as otherwise:
            program.yields(test)
        return program.op("if", test, regions=[then, otherwise])

    with pytest.raises(dimfuse.ModelError, match="nested more than"):
        dimfuse.infer(program.save(tmp_path, nest(60)))


def _places(entry):
    """Each container in a document, with each of its keys."""
    for key in entry if isinstance(entry, dict) else range(len(entry)) if isinstance(entry, list) else ():
        if key not in ("OA", "TT", "N"):
            yield entry, key
        yield from _places(entry[key]) if key != "OA" else ()


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return sorted(unpacked(tmp_path_factory.mktemp("programs")).glob("*.json"))


@settings(max_examples=150)
@given(
    random=st.randoms(use_true_random=True),
    new=st.sampled_from([None, -1, 0, 1, 2, 3, 99, 0.5, True, "x", [], {}, [0], "1.add", "1.while"]),
)
def test_any_damage_gives_a_report_or_one_of_our_errors(programs, random, new):
    source = random.choice(programs)
    document = json.loads(source.read_text())
    container, key = random.choice(list(_places(document["program"])))
    if new is None:
        del container[key]
    else:
        container[key] = new
    (path := source.with_suffix(".damaged")).write_text(json.dumps(document))
    with suppress(dimfuse.DimfuseError):
        assert dimfuse.infer(path).table().endswith(("exact", "data", "rounding"))
