"""Models with flow, against onnxruntime."""

import numpy as np
import pytest

from dimfuse import InputError, compile
from support.onnx_models import session


def assert_runs_alike(model, device, calls, tolerance=1e-5):
    """Each call gives onnxruntime's results, or is refused by both. It returns the compiled model."""
    ours, theirs, ran = compile(model, device), session(model), 0
    for feeds in calls:
        try:
            expected = theirs.run(None, feeds)
        except Exception:  # onnxruntime's errors have no common base.
            with pytest.raises(InputError):
                ours(**feeds)
            continue
        ran += 1
        for (name, got), want in zip(ours(**feeds).items(), expected, strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape), name
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, err_msg=name)
    assert ran
    return ours
