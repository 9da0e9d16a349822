"""Runs the notebooks. As a script, it stores their new outputs: `python tests/support/notebooks.py`."""

import os
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).resolve().parents[2] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))


def read(path):
    return nbformat.read(path, as_version=4)


def outputs_of(cells):
    return [output for cell in cells for output in cell.get("outputs", ())]


def execute(notebook, **variables):
    """In a new kernel, with these environment variables. The first error is raised."""
    client = NotebookClient(notebook, record_timing=False, coalesce_streams=True, startup_timeout=600)
    client.km = client.create_kernel_manager()
    client.km.kernel_spec.argv[0] = sys.executable  # The kernel named python3 may be another environment's.
    with tempfile.TemporaryDirectory() as sockets:  # Unlike ports, no other test can take them.
        client.km.transport, client.km.ip = "ipc", f"{sockets}/kernel"
        client.execute(cwd=FOLDER, env=os.environ | variables, cleanup_kc=True)


def store(path):
    """Without progress bars and Python's version, which differ from one machine to the next."""
    execute(notebook := read(path))
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in sys.argv[1:] or NOTEBOOKS:
        store(path)
