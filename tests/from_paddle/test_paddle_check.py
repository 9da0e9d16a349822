"""`dimfuse check` on programs that Paddle exported. It runs them in Paddle."""

from importlib.util import find_spec

import pytest

from dimfuse import DimfuseError, infer
from dimfuse._check import run_check
from dimfuse.shapes.from_paddle.registry import _RULES, rule_for
from support.paddle_recordings import unpacked

pytestmark = pytest.mark.skipif(find_spec("paddle") is None, reason="paddlepaddle is not installed")


@pytest.mark.parametrize("name", ["add_n", "if_nested_on_data"])
def test_formulas_agree_with_paddle(tmp_path, capsys, name):
    run_check(infer(unpacked(tmp_path) / f"{name}.json"), {}, {})
    assert "No difference" in capsys.readouterr().out


def test_a_wrong_formula_is_found(tmp_path, monkeypatch):
    def flat(node, terms):
        return node.emit("reshape", terms[0], shape=[terms[0].type.size])

    path = unpacked(tmp_path) / "add_n.json"
    infer(path)  # The rules are imported on first use.
    monkeypatch.setitem(_RULES, "add_n", rule_for("add_n")._replace(translate=flat))
    with pytest.raises(DimfuseError, match="Paddle differs"):
        run_check(infer(path), {}, {})
