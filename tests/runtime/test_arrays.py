"""Reading the layouts of arguments."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.array_utils import byte_bounds

from dimfuse.runtime.arrays import common_home, describe, home_of, signature, to_host
from dimfuse.runtime.extent import extent
from dimfuse.shapes.dtypes import COMPUTABLE, FLOAT32
from dimfuse.shapes.errors import InputError

BASE = np.arange(7 * 7 * 7, dtype=np.float32).reshape(7, 7, 7)
views = st.builds(
    lambda slices, order: BASE[slices].transpose(order),
    st.tuples(*[st.slices(7)] * 3),
    st.permutations(range(3)),
)


@given(views)
def test_the_extent_holds_a_view_from_an_aligned_start(view):
    origin, nbytes = extent(describe(view))
    if not view.size:
        assert nbytes == 0
        return
    low, high = byte_bounds(view)
    start = view.ctypes.data - origin
    assert (start, start + nbytes) == (low - low % 16, high)


def test_each_layout_has_a_signature_of_its_own():
    x = np.zeros((8, 8), np.float32)
    arguments = [x, x.T, x.view(np.int32), x[:, :4], x[:, 1:5], x[:, ::2], np.float64(1), 1.0, 1, 2, True]
    assert len({signature([argument]) for argument in arguments}) == len(arguments)
    assert signature([x[:4], 1.0]) == signature([x[4:], 2.5])


def test_swapped_and_unaligned_arrays_are_copied():
    unaligned = np.zeros(17, np.uint8)[1:].view(np.float32)
    unaligned[:] = range(4)
    for array in (np.arange(4, dtype=FLOAT32.newbyteorder()), unaligned):
        host = to_host(array)
        assert (host.dtype, host.flags.aligned, host.tolist()) == (FLOAT32, True, [0, 1, 2, 3])
        assert describe(array) == describe(host)


@pytest.mark.parametrize("dtype", sorted(COMPUTABLE, key=str), ids=str)
def test_torch_tensors_pass_through_numpy_without_a_copy(dtype):
    torch = pytest.importorskip("torch")
    tensor = torch.arange(24).reshape(4, 6).to(getattr(torch, dtype.name)).T[1:, ::2]
    host = to_host(tensor)
    assert (host.dtype, host.ctypes.data) == (dtype, tensor.data_ptr())
    assert describe(tensor) == describe(host)
    back = common_home([host, 1.0, tensor]).receive(host)
    assert (back.dtype, back.tolist()) == (tensor.dtype, tensor.tolist())


@pytest.mark.parametrize(
    ("argument", "message"),
    [([1.0], "got list"), (np.ma.array([1.0]), "got MaskedArray"), (2**63, "does not fit in int64")],
)
def test_what_is_no_array_is_refused(argument, message):
    with pytest.raises(InputError, match=message):
        describe(argument)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: x.to_sparse(), "only dense"),
        (lambda x: x.to("meta"), "on meta"),
        (lambda x: x.to(pytest.importorskip("torch").float8_e5m2), "float8_e5m2 are not supported"),
        (lambda x: x.cfloat().conj(), "resolve_conj"),
        (lambda x: x.cfloat().conj().imag, "resolve_neg"),
    ],
)
def test_torch_tensors_that_kernels_cannot_read_are_refused(make, message):
    tensor = make(pytest.importorskip("torch").ones(3))
    with pytest.raises(InputError, match=message):
        signature([tensor]), describe(tensor)


@pytest.mark.gpu
def test_gpu_arrays_of_two_libraries_are_refused():
    tensor = pytest.importorskip("torch").ones(3, device="cuda")
    assert common_home([np.ones(3), tensor]) == home_of(tensor)
    with pytest.raises(InputError, match="torch on cuda:0 and CuPy on cuda:0"):
        common_home([tensor, pytest.importorskip("cupy").ones(3)])
