import pytest

from dimfuse.runtime.cuda import open_gpu
from support.simulated_driver import simulated_gpu


@pytest.fixture(params=["simulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def any_gpu(request):
    """The real GPU, and the simulated one."""
    if request.param == "cuda":
        yield open_gpu()
    else:
        with simulated_gpu() as gpu:
            yield gpu


@pytest.fixture
def simulated():
    with simulated_gpu() as gpu:
        yield gpu
