"""Compiled kernels on disk. The cache only saves time: whatever is wrong with it, the kernel is rebuilt."""

import hashlib
import os
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

import platformdirs

_FORMAT = "kernels-v1"
_SEAL_BYTES = hashlib.sha256().digest_size


class KernelCache:
    """A folder that any number of threads and processes may share, with no lock.

    An entry appears by a rename, so nobody reads one that is half written. It starts with a hash of its key
    and its contents, so one that was cut, changed or put under another name counts as missing.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        default = os.environ.get("DIMFUSE_CACHE_DIR") or platformdirs.user_cache_dir("dimfuse")
        self.folder = Path(folder or default).expanduser() / _FORMAT
        self.write_error: OSError | None = None
        """Why an entry could not be kept: a read-only or full disk."""

    def find(self, key: Sequence[str]) -> bytes | None:
        return _read(self._path(key))

    def fetch(self, key: Sequence[str], build: Callable[[], bytes]) -> bytes:
        """What `build` gives; `key` must hold all that this depends on."""
        contents = self.find(key)
        if contents is None:
            contents = build()
            try:
                _write(self._path(key), contents)
            except OSError as error:
                self.write_error = error
        return contents

    def _path(self, key: Sequence[str]) -> Path:
        return self.folder / f"{hashlib.sha256(ascii(tuple(key)).encode()).hexdigest()}.entry"


def _seal(path: Path, contents: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + contents).digest()


def _read(path: Path) -> bytes | None:
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    seal, contents = entry[:_SEAL_BYTES], entry[_SEAL_BYTES:]
    return contents if seal == _seal(path, contents) else None


def _write(path: Path, contents: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{uuid.uuid4().hex}.draft")
    try:
        draft.write_bytes(_seal(path, contents) + contents)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
