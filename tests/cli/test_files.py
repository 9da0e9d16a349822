"""Files as people have them, and the files that `infer -o` makes of them."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper, serialization

from dimfuse._cli.encoder import encoder, encoder_inputs
from dimfuse.shapes.from_onnx.tensors import store_at
from support.onnx_models import parse

DOUBLED = "(float[n] x) => (float[] y) { z = Relu(x) y = Concat<axis = 0>(z, x) }"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 90387606\n"


def shapes(dimfuse, path):
    status, out, err = dimfuse(f"infer {path} --json")
    assert (status, err) == (0, "")
    return {name: x["shape"] for name, x in json.loads(out)["values"].items()}


def run_checked(path, **inputs):
    """The first output of a file that the checker accepts, and onnxruntime with all its optimisations."""
    onnx.checker.check_model(path, full_check=True)
    return pytest.importorskip("onnxruntime").InferenceSession(path).run(None, inputs)[0]


def nested_ifs(depth):
    body = "y0 = Identity(x)"
    for k in range(depth):
        branches = (
            f"then_branch = t () => (y{k}) {{ {body} }}, else_branch = e () => (e{k}) {{ e{k} = Neg(x) }}"
        )
        body = f"y{k + 1} = If<{branches}>(c)"
    return f'<ir_version: 10, opset_import: ["": 20]> g (float[n] x, bool c) => (y{depth}) {{ {body} }}'


def with_location(location):
    model = parse("(float[n] x) => (float[] y) { y = Relu(x) }")
    store_at(
        model.graph.initializer.add(name="unused", data_type=TensorProto.FLOAT, dims=[9999]), location, 0
    )
    return model.SerializeToString()


NO_MODELS = {
    "empty": (b"", "it is empty"),
    "cut": (encoder().SerializeToString()[:5000], "cut short"),
    "cut after the graph": (encoder().SerializeToString()[:-6], "cut short"),
    "html": (b"\n<!DOCTYPE html><html>", "HTML page"),
    "xml": (b'<?xml version="1.0"?><Error>AccessDenied</Error>', "XML document"),
    "pointer": (POINTER, "Git LFS pointer"),
    "zip": (b"PK\x03\x04" + bytes(40), "ZIP archive"),
    "gzip": (gzip.compress(b"model"), "gzip"),
    "prose": (b"Entry not found", "another format"),
    "a tensor": (numpy_helper.from_array(np.ones(3)).SerializeToString(), "not an ONNX model"),
    "other json": (b'{"error": "Invalid credentials"}', "it is JSON, but not a model"),
    "cut json": (b'{"graph": {"node', "its text cannot be parsed"),
    "cut text": (nested_ifs(1)[:90].encode(), "its text cannot be parsed"),
    "huge number": (b"<ir_version: " + b"9" * 40 + b">", "its text cannot be parsed"),
    "deep text": (nested_ifs(2000).encode(), "nested more than 200 deep"),
    "deep json": (b'{"graph":' + b"[" * 100_000, "its text cannot be parsed"),
    "cycle": (parse("(float[n] x) => (float[] y) { y = Relu(z) z = Relu(y) }").SerializeToString(), "cycle"),
    "outside": (with_location("../weights"), "outside the model's folder"),
    "absolute": (with_location("/weights"), "outside the model's folder"),
}


@pytest.mark.parametrize("command", ["infer", "check"])
@pytest.mark.parametrize("kind", NO_MODELS)
def test_a_bad_file_gets_one_line_and_status_1(dimfuse, command, kind):
    content, message = NO_MODELS[kind]
    Path("bad.onnx").write_bytes(content)
    status, out, err = dimfuse(f"{command} bad.onnx")
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert len(err) < 400


def test_subgraphs_that_protobuf_cannot_read_are_named_as_the_cause(dimfuse):
    model = parse(DOUBLED)
    graph = model.graph
    for _ in range(40):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch").g
    graph.name = "innermost"
    Path("deep.onnx").write_bytes(model.SerializeToString())
    status, _, err = dimfuse("infer deep.onnx")
    assert (status, "nested more deeply" in err) == (1, True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", ["onnxtxt", "textproto", "json"])
def test_text_is_read_whatever_the_file_is_called(dimfuse, form, encoding):
    text = serialization.registry.get(form).serialize_proto(parse(DOUBLED)).decode()
    comment = "" if form == "json" else "# A comment\n"
    Path("text.onnx").write_text(f"\n{comment}{text}", encoding, newline="\r\n")
    assert shapes(dimfuse, "text.onnx") == {"z": ["n"], "y": ["2*n"]}


def test_the_extension_chooses_the_format_that_is_written(dimfuse):
    onnx.save(parse(DOUBLED), "small.onnx")
    assert dimfuse("infer small.onnx -o out.onnxtxt")[0] == 0
    assert '"2*n"' in Path("out.onnxtxt").read_text()
    assert shapes(dimfuse, "out.onnxtxt")["y"] == ["2*n"]


@pytest.mark.parametrize(
    "text",
    [
        "(float[n] x) => (float[] y) { y = Concat<axis = 0>(z, x) z = Relu(x) }",
        "(float[n] x) => (int64[7, 7] y) <bool[2] z, bool gone> { z = Relu(x) y = Concat<axis = 0>(z, x) }",
        "(float[n] x) => (float[] y) <seq(float[3]) z> { z = Relu(x) y = Concat<axis = 0>(z, x) }",
        "(float[n] x, int64[1] twice) => (float[] y) <int64[1] twice = {2}> { y = Tile(x, twice) }",
        *(
            DOUBLED.replace("[n]", f"[{dim}]")
            for dim in ("-1", "?", '"?"', '"seq-len"', '"a + 1"', '"E"', '"长"')
        ),
        """(float[n] x) => (float[] y) <bool c = {1}> {
            y = If<then_branch = t () => (float[?] b) { b = Concat<axis = 0>(a, z) a = Relu(x) },
                   else_branch = e () => (float[?] d) { d = Concat<axis = 0>(x, x) }>(c)
            z = Relu(x)
        }""",
        """(float[n] x) => (float[] y) {
            parts = SequenceConstruct(x, x) held = Optional(parts) again = OptionalGetElement(held)
            y = ConcatFromSequence<axis = 0>(again)
        }""",
    ],
    ids=[
        "unsorted",
        "false value_info",
        "false kind",
        "initializer as input",
        *(f"dim {k}" for k in range(7)),
        "unsorted branch",
        "containers",
    ],
)
def test_an_untidy_model_is_written_as_a_valid_one(dimfuse, text):
    onnx.save(parse(text), "untidy.onnx")
    assert dimfuse("infer untidy.onnx -o out.onnx")[0] == 0
    assert run_checked("out.onnx", x=np.ones(3, np.float32)).shape == (6,)
    graph = onnx.load("out.onnx").graph
    (name,), (formula,) = (
        [dim.dim_param for dim in x[0].type.tensor_type.shape.dim] for x in (graph.input, graph.output)
    )
    assert formula == (f"2*{name}" if name.isidentifier() else f"2*({name})")
    assert shapes(dimfuse, "out.onnx") == shapes(dimfuse, "untidy.onnx")


@pytest.fixture
def split(dimfuse):
    """The encoder, with a file for each weight."""
    Path("source").mkdir()
    Path("elsewhere").mkdir()
    onnx.save(encoder(), "source/split.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    return {path: path.read_bytes() for path in Path("source").iterdir()}


@pytest.mark.parametrize("target", ["source/out.onnx", "elsewhere/out.onnx"])
def test_external_data_follows_the_written_model(dimfuse, split, target):
    assert dimfuse(f"infer source/split.onnx -o {target}")[::2] == (0, "")
    assert run_checked(target, **encoder_inputs(2, 5)).shape == (2, 5, 64)
    weights = ([x.raw_data for x in model.graph.initializer] for model in (onnx.load(target), encoder()))
    assert next(weights) == next(weights)
    assert all(path.read_bytes() == content for path, content in split.items())
    assert Path(f"{target}.data").exists() == target.startswith("elsewhere")


@pytest.mark.parametrize("fault", ["missing", "a Git LFS pointer", "cut short"])
def test_absent_weights_cost_no_shape(dimfuse, split, fault):
    expected = shapes(dimfuse, "source/split.onnx")
    for path in split.keys() - {Path("source/split.onnx")}:
        path.unlink() if fault == "missing" else path.write_bytes(POINTER if "LFS" in fault else b"0")
    assert shapes(dimfuse, "source/split.onnx") == expected
    status, _, err = dimfuse("infer source/split.onnx -o elsewhere/out.onnx")
    assert (status, "written without its external data" in err, fault in err) == (0, True, True)
    assert [path.name for path in Path("elsewhere").iterdir()] == ["out.onnx"]


def test_a_shape_in_external_data_moves_inside_where_onnxruntime_can_read_it(dimfuse):
    model = parse("(float[n] x) => (float[] y) { y = Reshape(x, shape) }")
    model.graph.initializer.append(numpy_helper.from_array(np.array([-1, 2]), "shape"))
    onnx.save(model, "split.onnx", save_as_external_data=True, size_threshold=0)
    assert dimfuse("infer split.onnx -o out.onnx")[::2] == (0, "")
    assert run_checked("out.onnx", x=np.ones(6, np.float32)).shape == (3, 2)


def test_packed_weights_are_copied_at_their_packed_size(dimfuse):
    model = parse("(float scale) => (float[] y) { y = DequantizeLinear(w, scale) }", 21)
    model.graph.initializer.append(helper.make_tensor("w", TensorProto.UINT4, [1, 3], b"\x21\x03", raw=True))
    Path("source").mkdir()
    onnx.save(model, "source/packed.onnx", save_as_external_data=True, size_threshold=0)
    assert dimfuse("infer source/packed.onnx -o out.onnx")[::2] == (0, "")
    assert run_checked("out.onnx", scale=np.array(2, np.float32)).tolist() == [[2, 4, 6]]


@pytest.mark.skipif(sys.platform != "linux", reason="it needs sparse files and /proc")
def test_a_model_of_8_gb_is_inferred_and_written_without_reading_its_weights(dimfuse):
    model = parse("(int64[n] ids) => (float[] y) { rows = Gather(table, ids) y = Reshape(rows, shape) }")
    store_at(
        model.graph.initializer.add(name="table", data_type=TensorProto.FLOAT, dims=[2**21, 1024]), "data", 0
    )
    store_at(model.graph.initializer.add(name="shape", data_type=TensorProto.INT64, dims=[2]), "data", 2**33)
    Path("large.onnx").write_bytes(model.SerializeToString())
    with Path("data").open("wb") as file:
        file.seek(2**33)
        file.write(np.array([-1, 64]).tobytes())
    script = """if True:
        import atexit, dimfuse._cli.app
        atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
        dimfuse._cli.app.main("infer large.onnx -o out.onnx".split())
    """
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "float32[16*n, 64]" in out
    assert int(out.split()[-1]) < 500_000  # In kB.
    onnx.checker.check_model("out.onnx")
    status, _, err = dimfuse("infer data")
    assert (status, "larger than 2 GB" in err) == (1, True)
    Path("data").unlink()


@pytest.mark.parametrize(
    "line",
    [
        "view model.onnx -o model.onnx",
        "run model.onnx --inputs in.npz -o ./model.onnx",
        "run model.onnx --inputs in.npz -o in.npz",
    ],
)
def test_a_result_does_not_overwrite_its_input(dimfuse, line):
    before = (target := Path(line.split()[-1])).read_bytes()
    status, _, err = dimfuse(line)
    assert (status, "would overwrite the input" in err, target.read_bytes()) == (1, True, before)
