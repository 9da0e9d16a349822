"""`Model.map`, as a user calls it."""

from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_equal

from dimfuse import InputError, compile
from support.onnx_models import parse

LOOK_UP = "(float[n] table, int64[m] ids) => (float[] y) { picked = Gather(table, ids) y = Neg(picked) }"
TABLE = np.arange(100, dtype=np.float32)
GOOD = [{"table": TABLE, "ids": np.arange(size)[::-1]} for size in (8, 8, 0, 64, 8)]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"table": TABLE, "ids": np.arange(8) + 93}, "Gather"),
        ({"table": TABLE, "ids": TABLE}, "int64"),
        ({"table": TABLE}, "'ids' is missing"),
        ([TABLE], "must be a dict"),
    ],
)
def test_outputs_come_in_order_until_a_bad_batch(device, bad, message):
    model = compile(parse(LOOK_UP), device)
    wanted, outputs = [{"y": -TABLE[batch["ids"]]} for batch in GOOD], model.map([*GOOD, bad, *GOOD])
    assert_equal([*islice(outputs, len(GOOD))], wanted)
    with pytest.raises(InputError, match=message):
        next(outputs)
    assert list(outputs) == []
    assert_equal(list(model.map(iter(GOOD))), wanted)
