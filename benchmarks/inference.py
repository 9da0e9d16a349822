"""The CPU time of shape inference, beside onnxruntime's symbolic_shape_infer and onnx-shape-inference.

Each time is the median over fresh processes, of one call on a model that is already in memory. Imports
are left out. External weights that are missing are filled with zeros, since one peer needs them.
The peers get their most lenient settings. Install them with: pip install onnxruntime onnx-shape-inference
"""

import gc
import itertools
import json
import logging
import math
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from report import options_parser, print_row, save

SCALING_NODES = (10_000, 30_000, 100_000)


def with_dimfuse(model):
    from dimfuse import infer

    return lambda: infer(model)


def with_onnxruntime(model):
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    return lambda: SymbolicShapeInference.infer_shapes(model, auto_merge=True)


def with_onnx_shape_inference(model):
    import onnx_ir
    import onnx_shape_inference

    # It imports its rules during the first call, and works on a form of its own. Neither is timed.
    onnx_shape_inference.infer_symbolic_shapes(onnx_ir.from_proto(chain_of_layers(0)))
    converted = onnx_ir.from_proto(model)
    return lambda: onnx_shape_inference.infer_symbolic_shapes(converted)


TOOLS = {"dimfuse": with_dimfuse, "ort": with_onnxruntime, "osi": with_onnx_shape_inference}


def chain_of_layers(layers, growing=False):
    """Ten nodes a layer, which split heads by computed sizes as exported transformers do.

    If it is `growing`, each layer pads the sequence, so that no node has the shapes of an earlier one.
    """
    stored = {
        "w": np.zeros((64, 64), np.float32),
        "front": np.array([0, 1]),
        "heads": np.array([4, 16]),
        "pads": np.array([0, 0, 0, 0, 1, 0]),
    }
    nodes = [helper.make_node("Identity", ["x"], ["0"])]
    for k in range(layers):
        x, (a, b, c, d, e, f, g, h, i), y = str(k), (f"{k}{step}" for step in "abcdefghi"), str(k + 1)
        nodes += [
            helper.make_node("MatMul", [x, "w"], [a]),
            helper.make_node("Shape", [a], [b]),
            helper.make_node("Gather", [b, "front"], [c]),
            helper.make_node("Concat", [c, "heads"], [d], axis=0),
            helper.make_node("Reshape", [a, d], [e]),
            helper.make_node("Transpose", [e], [f], perm=[0, 2, 1, 3]),
            helper.make_node("Softmax", [f], [g]),
            helper.make_node("Transpose", [g], [h], perm=[0, 2, 1, 3]),
            helper.make_node("Reshape", [h, b], [i]),
            helper.make_node("Pad", [i, "pads"], [y]) if growing else helper.make_node("Add", [i, x], [y]),
        ]
    graph = helper.make_graph(
        nodes,
        "chain",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", "seq", 64])],
        [helper.make_tensor_value_info(str(layers), onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in stored.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)])


def with_weights(path):
    model = onnx.load(path, load_external_data=False)
    for tensor in filter(onnx.external_data_helper.uses_external_data, model.graph.initializer):
        if (path.parent / onnx.external_data_helper.ExternalDataInfo(tensor).location).exists():
            onnx.external_data_helper.load_external_data_for_tensor(tensor, str(path.parent))
        else:
            zeros = np.zeros(tensor.dims, helper.tensor_dtype_to_np_dtype(tensor.data_type))
            tensor.CopyFrom(numpy_helper.from_array(zeros, tensor.name))
    return model


def measure_here(tool, path):
    """Prints the seconds of one call, and the megabytes by which it raised the peak of memory."""
    logging.disable()
    call = TOOLS[tool](with_weights(Path(path)))
    gc.collect()
    memory, start = resident_bytes(), time.process_time()
    call()
    seconds = time.process_time() - start
    print(json.dumps({"seconds": seconds, "megabytes": (peak_bytes() - memory) / 1e6}))


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def peak_bytes():
    """Unlike `getrusage`, this does not inherit the peak of the parent process."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def measure(tool, path, repeats):
    """None if the tool does not finish the model."""
    command = [sys.executable, Path(__file__).resolve(), "--measure", tool, path.resolve()]
    environment, runs = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}, []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder:  # One peer leaves files behind when it fails.
            done = subprocess.run(command, capture_output=True, text=True, cwd=folder, env=environment)
        if "ModuleNotFoundError" in done.stderr or (done.returncode and tool == "dimfuse"):
            sys.exit(f"{tool} on {path}: {done.stderr}")
        if done.returncode:
            return None
        runs.append(json.loads(done.stdout.splitlines()[-1]))
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def compare(folder, tools, repeats):
    print_row("CPU ms", ["nodes", *tools])
    rows = {}
    for path in sorted(folder.glob("*.onnx")):
        row = rows[path.stem] = {"nodes": len(onnx.load(path, load_external_data=False).graph.node)}
        row |= {tool: (result := measure(tool, path, repeats)) and result["seconds"] for tool in tools}
        print_row(path.stem, [row["nodes"], *(1e3 * row[tool] if row[tool] else "fails" for tool in tools)])
    for peer in tools[1:]:
        finished = {name: row for name, row in rows.items() if row[peer]}
        ours, theirs = (math.fsum(row[tool] for row in finished.values()) for tool in ("dimfuse", peer))
        slower = [name for name, row in finished.items() if row["nodes"] > 100 and row["dimfuse"] > row[peer]]
        print(
            f"{peer} finishes {len(finished)} graphs in {theirs:.2f} s; dimfuse takes {ours:.2f} s for them"
        )
        print(f"  {theirs / ours:.1f} times as fast; of over 100 nodes, slower on {slower}")
    return rows


def scale(repeats):
    print_row("nodes", ["CPU s", "us/node", "MB", "kB/node"])
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for kind, nodes in itertools.product(("repeating", "growing"), SCALING_NODES):
            onnx.save(chain_of_layers(nodes // 10, kind == "growing"), path := Path(folder, "chain.onnx"))
            row = rows[label := f"{nodes}, {kind}"] = measure("dimfuse", path, repeats)
            seconds, megabytes = row["seconds"], row["megabytes"]
            print_row(label, [seconds, 1e6 * seconds / nodes, megabytes, 1e3 * megabytes / nodes])
    return rows


def main():
    parser = options_parser(__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="time each .onnx file in it")
    parser.add_argument("--scaling", action="store_true", help="time graphs of 10000 to 100000 nodes")
    parser.add_argument("--no-peers", action="store_true", help="time only dimfuse")
    parser.add_argument("--repeats", type=int, default=3, help="processes for each measurement")
    parser.add_argument("--measure", nargs=2, metavar=("TOOL", "MODEL"), help="measure once, in this process")
    options = parser.parse_args()
    if options.measure:
        return measure_here(*options.measure)
    if not options.folder and not options.scaling:
        parser.error("give a folder of models, --scaling, or both")
    tools = ["dimfuse"] if options.no_peers else list(TOOLS)
    measurements = {
        "models": options.folder and compare(options.folder, tools, options.repeats),
        "scaling": scale(options.repeats) if options.scaling else None,
    }
    return save(options.json, measurements)


if __name__ == "__main__":
    main()
