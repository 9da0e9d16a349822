from collections import defaultdict

import pytest

from dimfuse._custom import registration
from dimfuse.shapes.custom import TORCH_OPS
from dimfuse.shapes.discovery import import_all
from dimfuse.shapes.from_onnx import registry as onnx_registry
from dimfuse.shapes.from_paddle import ops as paddle_ops
from dimfuse.shapes.from_paddle import registry as paddle_registry


@pytest.fixture(autouse=True)
def _own_registries(monkeypatch):
    """What a test defines is forgotten after it."""
    import_all(paddle_ops)
    onnx_rules = defaultdict(list, {key: list(rules) for key, rules in onnx_registry._RULES.items()})
    monkeypatch.setattr(onnx_registry, "_RULES", onnx_rules)
    monkeypatch.setattr(paddle_registry, "_RULES", dict(paddle_registry._RULES))
    monkeypatch.setattr(registration, "_DEFINED", {})
    before = dict(TORCH_OPS)
    yield
    TORCH_OPS.clear()
    TORCH_OPS.update(before)
