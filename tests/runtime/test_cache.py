"""The kernel cache under concurrent writers and damage."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from dimfuse.codegen.cache import KernelCache

CUBIN = bytes(range(256)) * 1000


def fetch(cache, key=("kernel",)):
    """Whether the entry had to be built."""
    builds = []
    assert cache.fetch(key, lambda: builds.append(1) or CUBIN) == CUBIN
    return bool(builds)


def test_an_entry_is_built_once_for_each_key(tmp_path):
    keys = [("a", "b"), ("ab",), ("a", "b", ""), ("../\udc80",)]
    assert all(fetch(KernelCache(tmp_path), key) for key in keys)
    assert not any(fetch(KernelCache(tmp_path), key) for key in keys)


def test_the_environment_names_the_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DIMFUSE_CACHE_DIR", str(tmp_path / "new" / "folder"))
    fetch(KernelCache())
    assert not fetch(KernelCache(tmp_path / "new" / "folder"))


WRITER = """
import sys
from dimfuse.codegen.cache import KernelCache
cubin = bytes(range(256)) * 1000
def build():
    print("building", flush=True)
    sys.stdin.read()
    return cubin
assert all(KernelCache().fetch(["kernel"], build) == cubin for _ in range(50))
"""


def test_eight_processes_fill_one_entry_at_once(tmp_path):
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = {**os.environ, "DIMFUSE_CACHE_DIR": str(tmp_path)}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER], env=environment, **options) for _ in range(8)]
    started = [writer.stdout.readline() for writer in writers]  # All have missed, and none has written.
    for writer in writers:
        writer.stdin.close()
    for writer in writers:
        with writer:
            assert (writer.stdout.read(), writer.wait()) == ("", 0)  # None saw a half-written entry.
    assert started == ["building\n"] * 8
    cache = KernelCache(tmp_path)
    assert len(list(cache.folder.iterdir())) == 1
    assert not fetch(cache)


DAMAGE = {
    "cut to half": lambda entry: entry[: len(entry) // 2],
    "emptied": lambda entry: b"",
    "one bit flipped": lambda entry: entry[:-1] + bytes([entry[-1] ^ 1]),
    "lengthened": lambda entry: entry + b"\0",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_rebuilt(tmp_path, damage):
    fetch(cache := KernelCache(tmp_path))
    (path,) = cache.folder.iterdir()
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert [fetch(cache), fetch(cache)] == [True, False]


def test_another_kernels_entry_is_not_trusted(tmp_path):
    cache = KernelCache(tmp_path)
    cache.fetch(["other"], lambda: b"other")
    (other,) = cache.folder.iterdir()
    fetch(cache)
    (ours,) = set(cache.folder.iterdir()) - {other}
    other.replace(ours)
    assert fetch(cache)


@pytest.mark.parametrize("step", ["mkdir", "write_bytes", "replace"])
def test_a_read_only_folder_is_still_read(tmp_path, monkeypatch, step):
    def refuse(*_, **__):
        raise PermissionError  # Permissions themselves would not stop root, who runs most containers.

    fetch(cache := KernelCache(tmp_path))
    monkeypatch.setattr(Path, step, refuse)
    assert [fetch(cache), fetch(cache, ["new"]), fetch(cache, ["new"])] == [False, True, True]
    assert len(list(cache.folder.iterdir())) == 1


def test_a_file_in_place_of_the_folder_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    assert fetch(KernelCache(tmp_path / "file"))
