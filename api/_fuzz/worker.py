"""A process that runs cases, and whose crash or hang is a verdict like any other."""

import os
import pickle
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dimfuse.shapes.errors import DimfuseError

from .case import Case
from .serving import Verdict
from .targets import Ticket

_START = f"from {__package__}.serving import serve; serve()"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_LIFETIME = 300  # Seconds. Then a new process takes over, without the kernels that have piled up.
_TIME_TO_START = 300
_POLL = 0.05
_LINES_SHOWN = 14


class OutOfTimeError(Exception):
    """The answer is no longer wanted."""


class Worker:
    """Started when first needed, and again after a case has brought it down. Use it in `closing`."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._process: Any = None
        self._cleanup = ExitStack()
        self.served: set[str] = set()  # The targets that this process has drawn cases of.

    def get_ready(self, gives_up: Callable[[float], bool]) -> None:
        """Wait for a process to start, if one must. `gives_up` is told the seconds that have passed."""
        if self._process is not None and time.monotonic() - self._born > _LIFETIME:
            self.close()
        if self._process is None and (lost := self._ask(None, gives_up)):
            raise DimfuseError(f"a worker cannot start: {lost.kind}\n{lost.message}")

    def draw(self, ticket: Ticket, gives_up: Callable[[float], bool]) -> Case | Verdict:
        """A verdict if drawing fails."""
        self.served.add(ticket.target)
        drawn: Case | Verdict = self._ask(ticket, gives_up)
        return drawn

    def check(self, case: Case, gives_up: Callable[[float], bool]) -> Verdict:
        verdict: Verdict = self._ask(case, gives_up)
        return verdict

    def close(self) -> None:
        """End the process with the compilers that it has started, and remove their files."""
        process, self._process, self.served = self._process, None, set()
        if process is not None:
            with suppress(BrokenPipeError), self._cleanup, process, suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

    def _ask(self, request: object, gives_up: Callable[[float], bool]) -> Any:
        if gives_up(0):
            raise OutOfTimeError
        process, asked = self._process or self._start(), time.monotonic()
        patience = _TIME_TO_START if request is None else self._patience
        try:
            process.stdin.write(pickle.dumps(request))
            process.stdin.flush()
            while not select.select([process.stdout], [], [], _POLL)[0]:
                if (waited := time.monotonic() - asked) > patience:
                    process.terminate()
                    return self._lost(f"no answer in {patience:g} s")
                if gives_up(waited):
                    self.close()
                    raise OutOfTimeError
            reply = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            return self._lost(_cause_of(process.wait()))
        if isinstance(reply, Verdict) and reply.is_fatal:
            self.close()
        return reply

    def _lost(self, cause: str) -> Verdict:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=2)  # For it to print its stack.
        log = self._log.read_text(errors="replace")
        self.close()
        stack = log[max(log.rfind("Current thread"), 0) :].splitlines()
        return Verdict(kind=cause, message="\n".join(stack[:_LINES_SHOWN]))

    def _start(self) -> Any:
        folder = self._cleanup.enter_context(
            TemporaryDirectory(prefix="dimfuse-fuzz-", ignore_cleanup_errors=True)
        )
        self._log, self._born = Path(folder, "log"), time.monotonic()
        own = {"DIMFUSE_CACHE_DIR": folder, "TMPDIR": folder, "PYTHONHASHSEED": "0"}
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**os.environ, **_ONE_THREAD, **own},
                process_group=0,
            )
        return self._process


def _cause_of(status: int) -> str:
    if status == -signal.SIGPROF:
        return "it used up its processor time"
    how = f"by {signal.Signals(-status).name}" if -status in signal.Signals.__members__.values() else ""
    return f"the worker was ended {how or f'with status {status}'}"
