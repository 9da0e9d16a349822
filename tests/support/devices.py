"""Fixtures for the devices that programs are tested on."""

import getpass
import os
import tempfile

import pytest

from dimfuse.runtime.cuda import open_gpu
from dimfuse.runtime.imitation import ImitationDevice, missing_tools
from dimfuse.shapes.errors import DeviceError

_CUDA = pytest.param("cuda", marks=pytest.mark.gpu)


def imitation_device(*args, **kwargs):
    """An `ImitationDevice`, or a skip where it cannot run."""
    if reason := missing_tools():
        pytest.skip(reason)
    return ImitationDevice(*args, **kwargs)


@pytest.fixture(scope="session", params=["cpu", "imitation", _CUDA])
def device(request):
    """Each device, as the `device=` of a compiled function."""
    return imitation_device() if request.param == "imitation" else request.param


@pytest.fixture(scope="session", params=["imitation", _CUDA])
def kernel_device(request):
    """Each device that runs generated kernels."""
    return imitation_device() if request.param == "imitation" else request.param


@pytest.fixture(scope="session", autouse=True)
def _private_kernel_cache(tmp_path_factory):
    """Keeps tests, and the programs that they start, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        folder = os.environ.get("DIMFUSE_TEST_CACHE")
        lasting = f"{tempfile.gettempdir()}/dimfuse-tests-{getpass.getuser()}"  # Later runs reuse it.
        patch.setenv("DIMFUSE_CACHE_DIR", folder or str(tmp_path_factory.mktemp("kernels")))
        patch.setenv("DIMFUSE_IMITATION_CACHE", folder or lasting)
        yield


@pytest.hookimpl(trylast=True)  # After deselection, so that a run without GPU tests never opens one.
def pytest_collection_modifyitems(items):
    on_gpu = [item for item in items if item.get_closest_marker("gpu")]
    if not on_gpu:
        return
    try:
        open_gpu()
    except DeviceError as error:
        for item in on_gpu:
            item.add_marker(pytest.mark.skip(reason=str(error)))
