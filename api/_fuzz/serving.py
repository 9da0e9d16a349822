"""The process in which cases run. Requests and replies are pickles on its standard streams."""

import faulthandler
import os
import pickle
import signal
import sys
import traceback
import warnings
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from dimfuse.codegen.compiler import Nvrtc
from dimfuse.shapes.errors import DeviceError

from .case import Case
from .targets import Ticket

_FRAMES_SHOWN = 6


class Verdict(NamedTuple):
    reached: tuple[str, ...] = ()
    kind: str | None = None  # Of the failure, if any. Shrinking keeps it, so as not to slip to another fault.
    message: str = ""
    part: Case | None = None  # A smaller case that fails too.
    is_fatal: bool = False  # After an illegal access, a process cannot use its GPU again.


def verdict_on(case: Case) -> Verdict:
    try:
        return Verdict(tuple(case.check()))
    except Exception as error:
        return _failed(error)


def _failed(error: Exception) -> Verdict:
    name, frames = type(error).__name__, traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if frame.filename.endswith(".py")][-1]
    if isinstance(error, AssertionError) and not (last.line or "").startswith("assert "):  # An oracle's.
        return Verdict(kind=name, message=str(error).strip(), part=getattr(error, "part", None))
    lines = [*traceback.format_list(frames[-_FRAMES_SHOWN:]), *traceback.format_exception_only(error)]
    return Verdict(
        kind=f"{name} in {last.name} of {Path(last.filename).name}",
        message="".join(lines).rstrip(),
        is_fatal=isinstance(error, DeviceError),
    )


def serve() -> None:
    """A ticket is answered with its case, a case with its verdict, and None with None."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a library prints must not land among them.
    warnings.simplefilter("ignore")
    with suppress(DeviceError):  # Building kernels takes most of a GPU's cases, and nvcc is far slower.
        os.environ.setdefault("DIMFUSE_COMPILER", Nvrtc().name)
    faulthandler.enable()
    for deadly in (signal.SIGTERM, signal.SIGPROF):  # Sent at a hang, which the stack then places.
        faulthandler.register(deadly, chain=True)
    while True:
        try:
            request = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        reply: object
        try:
            reply = request.draw() if isinstance(request, Ticket) else request and verdict_on(request)
        except Exception as error:
            reply = _failed(error)
        replies.write(pickle.dumps(reply))
        replies.flush()
