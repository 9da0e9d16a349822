"""The process that runs onnxruntime. Requests and replies are pickles on its standard streams."""

import os
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime


class _Server:
    def load(self, model: bytes, folder: str) -> dict[str, str]:
        """The type of each output, as in ``tensor(float)``."""
        options = onnxruntime.SessionOptions()
        # Some of its rewrites change which sizes a model accepts.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        onnxruntime.set_seed(0)
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return {output.name: output.type for output in self._session.get_outputs()}

    def run(
        self,
        feeds: Mapping[str, Any],
        raw_types: Mapping[str, int],
        probes: Sequence[str],
        others: Sequence[str],
    ) -> list[Any]:
        """The elements of `probes`, which are shapes, and then the shapes of `others`."""
        raw = onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type
        inputs = {name: raw(x, raw_types[name]) if name in raw_types else x for name, x in feeds.items()}
        results = self._session.run([*probes, *others], inputs)
        return [tuple(x.tolist()) for x in results[: len(probes)]] + [*map(_shape, results[len(probes) :])]


def _shape(value: object) -> object:
    """A tuple for a tensor, a list for a sequence, and None for an absent value or a map."""
    if isinstance(value, list):
        return list(map(_shape, value))
    return value.shape if isinstance(value, np.ndarray) else None


def _serve() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What the library prints must not land among them.
    server = _Server()
    methods: dict[str, Callable[..., object]] = {"load": server.load, "run": server.run}
    while True:
        try:
            method, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        reply: tuple[object, str | None]
        try:
            reply = methods[method](*arguments), None
        except Exception as error:  # onnxruntime's errors have no common base.
            reply = None, str(error) or type(error).__name__
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
