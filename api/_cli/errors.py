"""How commands show errors and warnings: on stderr, and without a traceback."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from dimfuse._text import printable
from dimfuse.shapes.errors import DimfuseError


@contextmanager
def reporting_errors() -> Iterator[None]:
    """An error that a user can cause ends the process with status 1."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _complain("warning", message)
        try:
            yield
        except (DimfuseError, OSError) as error:
            _complain("error", error)
            sys.exit(1)
        except MemoryError as error:
            _complain("error", f"out of memory. {error}".strip())
            sys.exit(1)


def _complain(kind: str, message: object) -> None:
    print(f"dimfuse: {kind}:", "\n".join(map(printable, str(message).split("\n"))), file=sys.stderr)
