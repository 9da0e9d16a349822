"""Running torch programs through the back end, beside eager torch."""

import pytest

torch = pytest.importorskip("torch")

from dimfuse.runtime.arrays import TORCH  # noqa: E402
from support.programs import assert_same  # noqa: E402


def to_torch(array, place="cpu"):
    """The same elements and strides."""
    tensor = TORCH.from_host(array, None)
    return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=place).copy_(tensor)


def compile_afresh(function, device=None):
    torch._dynamo.reset()
    options = None if device is None else {"device": device}
    return torch.compile(function, backend="dimfuse", dynamic=True, fullgraph=True, options=options)


def assert_same_tensors(got, want, place=None):
    """As `assert_same`, and on `place`, which is by default the device of `want`."""
    if isinstance(want, tuple | list):
        assert len(got) == len(want)
        for part, wanted in zip(got, want, strict=True):
            assert_same_tensors(part, wanted, place)
        return
    assert got.device.type == (place or want.device.type)
    assert_same(TORCH.to_host(got), TORCH.to_host(want))
