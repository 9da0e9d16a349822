"""The process that runs an oracle. Requests and replies are pickles on its standard streams."""

import os
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np


class _OnnxServer:
    def version(self) -> str:
        return str(import_module("onnxruntime").__version__)

    def load(self, model: bytes, folder: str) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Some of its rewrites change which sizes a model accepts.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        onnxruntime.set_seed(0)
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def types(self) -> dict[str, str]:
        """That of each result of the last run, as in ``tensor(float)``."""
        return {output.name: output.type for output in self._session.get_outputs()}

    def run(
        self,
        feeds: Mapping[str, Any],
        raw_types: Mapping[str, int],
        probes: Sequence[str],
        others: Sequence[str],
    ) -> list[Any]:
        """The elements of `probes`, which are shapes, and then the shapes of `others`."""
        import onnxruntime

        raw = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type
        inputs = {name: raw(x, raw_types[name]) if name in raw_types else x for name, x in feeds.items()}
        self._inputs = inputs
        results = self._session.run([*probes, *others], inputs)
        return [tuple(x.tolist()) for x in results[: len(probes)]] + [*map(_shape, results[len(probes) :])]

    def values(self, names: Sequence[str]) -> list[Any]:
        """Some outputs, for the inputs of the last run."""
        return list(self._session.run(names, self._inputs))


class _PaddleServer:
    def version(self) -> str:
        return str(import_module("paddle").__version__)

    def load(self, path: str, weights: Mapping[str, Any], places: Mapping[str, tuple[int, int]]) -> None:
        paddle = import_module("paddle")
        paddle.enable_static()
        self._paddle, self._program = paddle, paddle.static.Program()
        paddle.base.core.deserialize_pir_program(path, self._program)
        block = self._program.global_block()
        ops, scope = block.ops, paddle.static.global_scope()
        for op in (op for op in ops if op.name() == "builtin.parameter"):
            scope.var(op.attrs()["parameter_name"]).get_tensor()  # Not all are stored, but all must exist.
        for name, weight in weights.items():
            scope.var(name).get_tensor().set(_for_paddle(weight), paddle.CPUPlace())
        self._values = {name: ops[op].result(place) for name, (op, place) in places.items()}
        for fetch in [op for op in ops if op.name() == "pd_op.fetch"]:
            block.remove_op(fetch)

    def types(self) -> dict[str, str]:
        """In ONNX's spelling. Kernels skip some side results and some empty ones, and those have none."""
        spellings = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float", "fp64": "double"}
        names = {name: x._dtype().name.lower() for name, x in self._results.items() if self._is_written(name)}
        return {name: f"tensor({spellings.get(x, x)})" for name, x in names.items()}

    def run(self, feeds: Mapping[str, Any]) -> list[Any]:
        inputs = {name: _for_paddle(x) for name, x in feeds.items()}
        # A used executor would show its last run's values for the results that a kernel skips.
        executor = self._paddle.static.Executor(self._paddle.CPUPlace())
        results = executor.run(self._program, inputs, list(self._values.values()), return_numpy=False)
        self._results = dict(zip(self._values, results, strict=True))
        return [tuple(x.shape()) for x in results]

    def values(self, names: Sequence[str]) -> list[Any]:
        return [np.array(self._results[name]) for name in names]

    def _is_written(self, name: str) -> bool:
        """For an empty result, some kernels leave the sizes at -1, and an `if` leaves the shape [0]."""
        x = self._results[name]
        is_blank = -1 in x.shape() or (x.shape() == [0] and self._values[name].ndim != 1)
        return bool(x._is_initialized()) and not is_blank


def _for_paddle(x: Any) -> Any:
    return x.view(np.uint16) if x.dtype.name == "bfloat16" else x


def _shape(value: object) -> object:
    """A tuple for a tensor, a list for a sequence, and None for an absent value or a map."""
    if isinstance(value, list):
        return list(map(_shape, value))
    return value.shape if isinstance(value, np.ndarray) else None


def _serve() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What the library prints must not land among them.
    server = _PaddleServer() if sys.argv[1] == "paddle" else _OnnxServer()
    methods: dict[str, Callable[..., object]] = {
        name: getattr(server, name) for name in ("load", "run", "types", "values", "version")
    }
    while True:
        try:
            method, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        reply: tuple[object, str | None]
        try:
            reply = methods[method](*arguments), None
        except Exception as error:  # The libraries' errors have no common base.
            reply = None, str(error) or type(error).__name__
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
