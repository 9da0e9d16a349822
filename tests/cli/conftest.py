import numpy as np
import onnx
import pytest

from dimfuse._cli.app import main
from dimfuse._cli.encoder import encoder, encoder_inputs


@pytest.fixture
def dimfuse(capsys, tmp_path, monkeypatch):
    """Runs a command in a folder that has a model and its inputs. Gives the status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    onnx.save(encoder(), "model.onnx")
    np.savez("in.npz", **encoder_inputs(2, 5))

    def run(line, *more):
        with pytest.raises(SystemExit) as exit:
            main([*line.split(), *more])
        return exit.value.code, *capsys.readouterr()

    return run
