"""Real models with recorded shapes. They are not part of the repository, so their tests may skip."""

import os
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("DIMFUSE_CORPUS", Path(__file__).resolve().parents[3] / "shared"))
needs_corpus = pytest.mark.skipif(
    not (SHARED / "models").is_dir(), reason="no model corpus; set DIMFUSE_CORPUS to its folder"
)
