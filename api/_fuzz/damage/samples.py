"""The user's own models, as more to damage."""

from collections.abc import Sequence
from pathlib import Path

from dimfuse.shapes.errors import DimfuseError

MOST_BYTES = 4 * 2**20
"""A case holds its files whole, and has seconds to read them."""
_SUFFIXES = (".onnx", ".json")


def samples_in(paths: Sequence[Path]) -> tuple[Path, ...]:
    found = []
    for path in paths:
        if not path.exists():
            raise DimfuseError(f"the sample {path} does not exist")
        files = sorted(path.rglob("*")) if path.is_dir() else [path]
        usable = [
            x for x in files if x.suffix in _SUFFIXES and x.is_file() and x.stat().st_size <= MOST_BYTES
        ]
        if not usable:
            raise DimfuseError(f"{path} holds no .onnx file or Paddle .json program of at most 4 MiB")
        found += usable
    return tuple(path.absolute() for path in found)
