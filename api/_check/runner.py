"""onnxruntime or Paddle, kept in a process of its own because it aborts on some inputs."""

import pickle
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from threading import Timer
from typing import Any

from dimfuse.shapes.errors import DimfuseError

from .subject import Subject

_WORKER = Path(__file__).with_name("worker.py")
_ON_CUSTOM_OPS = "; it cannot use plug-ins, but dimfuse.testing.check_shape_rule checks a custom op by itself"
_PATIENCE = 600  # Seconds. On made-up inputs, a Loop may never end.


class RefusalError(Exception):
    """The oracle raised an error, or died."""


class Runner:
    """Runs one model. Use it in `contextlib.closing`."""

    def __init__(self, model: Subject) -> None:
        self._model, oracle = model, model.oracle
        if find_spec(oracle.module) is None:
            raise DimfuseError(f"the check needs {oracle.name}: pip install '{oracle.requirement}'")
        self.name, self.random_weights = oracle.name, model.random_weights
        self._process: subprocess.Popen[bytes] | None = None
        self.types: dict[str, str] = {}
        """The type of every result of the last run, as in ``tensor(float)``."""
        self.version = ""
        self._start()

    @property
    def misjudges_empty(self) -> bool:
        """Whether this version refuses some empty tensors, or gives them wrong shapes."""
        return tuple(map(int, re.findall(r"\d+", self.version))) < self._model.oracle.sound_since

    def shapes(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """The shape of every result: a tuple, a list of them for a sequence, or None if it is absent."""
        if self._process is None:
            self._start()
        shapes = self._ask("run", *self._model.run_arguments(feeds))
        self.types = self._ask("types")
        return {name: x for name, x in zip(self._model.results, shapes, strict=True) if name in self.types}

    def values(self, feeds: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
        """The arrays of some outputs."""
        self.shapes(feeds)
        return dict(zip(names, self._ask("values", names), strict=True))

    def close(self) -> None:
        if self._process is not None:
            with suppress(BrokenPipeError), self._process as process:
                process.kill()
            self._process = None

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", _WORKER, self._model.oracle.module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        try:
            self._ask("load", *self._model.load_arguments())
            self.version = self._ask("version")
        except RefusalError as error:
            self.close()
            hint = _ON_CUSTOM_OPS * ("is not a registered function/op" in str(error))
            raise DimfuseError(f"{self.name} cannot load the model: {error}{hint}") from None

    def _ask(self, method: str, *arguments: object) -> Any:
        process = self._process
        assert process is not None and process.stdin is not None and process.stdout is not None
        watchdog = Timer(_PATIENCE, process.kill)
        watchdog.start()
        try:
            pickle.dump((method, arguments), process.stdin)
            process.stdin.flush()
            result, error = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status, late = process.wait(), watchdog.finished.is_set()
            self.close()
            raise RefusalError(
                f"no answer in {_PATIENCE} s" if late else f"its process died with status {status}"
            ) from None
        finally:
            watchdog.cancel()
        if error is not None:
            raise RefusalError(_gist(error))
        return result


def _gist(message: str) -> str:
    """One short line, without the status codes and the C++ signatures."""
    message = " ".join(message.split())
    message = re.sub(r"^In user code: | \(at \S+\.(?:cc|h):\d+\)", "", message)
    message = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", message)
    message = re.sub(
        r"Non-zero status code returned while running (\w+) node\. Name:('.*?') Status Message:",
        r"\1 \2:",
        message,
    )
    message = re.sub(r"\S+\.(?:cc|h):\d+ (?:.*? was false\. )?", "", message)
    return message if len(message) <= 300 else f"{message[:150]} ... {message[-145:]}"
