"""Programs on a plug-in's device."""

import gc
import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from onnx import numpy_helper, parser

import dimfuse
from dimfuse import CpuFallbackWarning, DeviceArray, DeviceError, InputError, devices, jit, ops
from dimfuse._cli.encoder import encoder
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.runtime.numpy_device import NumpyDevice
from dimfuse.runtime.plugins.executor import PluginExecutor
from dimfuse.shapes.builder import GraphBuilder
from dimfuse.shapes.dims import as_dim
from dimfuse.shapes.ops.attention import Step, Zeros
from dimfuse.shapes.tensor import TensorType
from dimfuse.testing import assert_agrees, sample

without_fallbacks = pytest.mark.filterwarnings("error::dimfuse.CpuFallbackWarning")
X, WEIGHT = sample((5, 8)), sample((8, 8), seed=1)


@pytest.fixture
def watched(plug, toy):
    """The name of a toy, and the bytes that its copies have moved."""
    moved = Counter()

    def counting(method):
        def copy(self, *given):
            moved[method] += given[-2]
            getattr(toy.ToyDevice, method)(self, *given)

        return copy

    return plug(
        **{name: counting(name) for name in ("copy_to_device", "copy_to_host", "copy_from_peer")}
    ), moved


def only(*names):
    """A `kernel` method."""
    return lambda self, operation: NumpyDevice.kernel(self, operation) if operation.name in names else None


@pytest.fixture
def having(plug):
    """Gives the name of a device in the host's memory that has just these ops."""
    methods = {name: getattr(NumpyDevice, name) for name in devices.Device.__abstractmethods__}

    def start(self, index):
        self._ledger = NumpyDevice(index)._ledger

    return lambda *names: plug(devices.Device, **methods, __init__=start, kernel=only(*names))


def in_use(name):
    return devices.get(name).memory_stats().in_use


def step_model():
    model = parser.parse_model(
        """<ir_version: 10, opset_import: ["": 21]>
        step (float[n, 8] x, float[n, 8] state) => (float[n, 8] y, float[n, 8] next, float[n, 8] same) {
            turned = Transpose(weight)
            product = MatMul(x, turned)
            next = Add(product, state)
            y = Softmax(next)
            same = Identity(state)
        }"""
    )
    model.graph.initializer.append(numpy_helper.from_array(WEIGHT, "weight"))
    return model


@without_fallbacks
def test_weights_go_up_once_and_data_stays_between_kernels(watched):
    name, moved = watched
    model, reference = dimfuse.compile(step_model(), name), dimfuse.compile(step_model(), "cpu")
    for rows in 5, 3, 5:
        assert_agrees(model(x=X[:rows], state=X[:rows]), reference(x=X[:rows], state=X[:rows]))
    assert moved == {"copy_to_device": WEIGHT.nbytes + 2 * 13 * 32, "copy_to_host": 2 * 13 * 32}
    assert in_use(name) == WEIGHT.nbytes
    del model
    gc.collect()
    assert in_use(name) == 0


@without_fallbacks
def test_kept_results_stay_and_move_between_devices(watched):
    name, moved = watched
    first, second = (
        dimfuse.compile(step_model(), f"{name}:{k}", keep_on_device=["next", "same"]) for k in (9, 63)
    )
    state = first(x=X, state=X)["next"]
    assert (type(state), state.device, hasattr(state, "__cuda_array_interface__")) == (
        DeviceArray,
        f"{name}:9",
        False,
    )
    moved.clear()
    results = first(x=X, state=state)
    assert (moved["copy_to_device"], moved["copy_to_host"]) == (X.nbytes, X.nbytes)
    assert results["same"].address != state.address
    assert_agrees(results["same"].numpy(), X @ WEIGHT.T + X)
    last = second(x=X, state=results["next"])["next"]
    assert_agrees(last.numpy(), 3 * X @ WEIGHT.T + X)
    moved.clear()
    assert_agrees(jit(lambda x: x + x)(last), 6 * X @ WEIGHT.T + 2 * X)  # It runs where its argument is.
    assert moved == {"copy_to_host": X.nbytes}
    assert_agrees(jit(lambda x: x + x, device="cpu")(state), 2 * state.numpy())


@without_fallbacks
def test_map_keeps_order_and_frees_all(plug):
    model, reference = dimfuse.compile(step_model(), name := plug()), dimfuse.compile(step_model(), "cpu")

    def refilled():
        x = X.copy()
        for k in range(7):
            x[:] = X * k
            yield {"x": x[:k], "state": x[:k]}

    assert_agrees(list(model.map(refilled())), [reference(**batch) for batch in refilled()])
    abandoned = model.map(refilled())
    next(abandoned), next(abandoned)
    del abandoned
    assert in_use(name) == WEIGHT.nbytes


@without_fallbacks
def test_an_op_is_decomposed_before_it_falls_back(having):
    def function(x):
        return ops.softmax(x, axis=-1) - x

    parts = jit(function, device=having("max", "add", "mul", "exp", "sum", "div"))
    assert_agrees(parts(X), jit(function, device="cpu")(X))
    assert parts.explain(X).fallbacks == ()
    whole = jit(function, device=having("softmax", "sub", "exp"))
    assert [kernel.name for kernel in whole.explain(X).kernels] == ["softmax", "sub"]
    lacking = jit(function, device=having("max", "sub", "sum", "div")).explain(X)
    assert [x.name for x in lacking.fallbacks] == ["softmax"]
    assert "schedule:  CPU fallback: softmax(float32[5, 8]; axes=(1,))" in str(lacking)
    assert ":0: native kernels: 1, CPU fallbacks: 1\n" in str(lacking)


@without_fallbacks
def test_half_precision_uses_float32_kernels(having, plug):
    def kernel(self, operation):
        is_float32 = operation.output.dtype == np.float32
        return NumpyDevice.kernel(self, operation) if is_float32 or operation.name == "cast" else None

    function = jit(lambda x, w: np.exp(x @ w / 64), device=plug(type(devices.get(having())), kernel=kernel))
    x, w = X.astype(np.float16), WEIGHT.astype(np.float16)
    np.testing.assert_array_equal(function(x, w), jit(function.__wrapped__, device="cpu")(x, w))


@pytest.mark.parametrize("zeros", Zeros)
@pytest.mark.parametrize("band", [(None, None), (-1, 1), (None, -2)])
@without_fallbacks
def test_attention_is_made_of_products(having, zeros, band):
    arrays = [sample(shape, seed=k) for k, shape in enumerate([(2, 4, 8), (2, 5, 8), (2, 5, 3), (4, 5)])]
    arrays[3][1] = -np.inf
    builder = GraphBuilder()
    inputs = [
        builder.input(f"x{k}", TensorType(x.dtype, (*map(as_dim, x.shape),))) for k, x in enumerate(arrays)
    ]
    options = {
        "steps": (Step("add", X.dtype, (0, 1)),),
        "earliest": band[0],
        "latest": band[1],
        "zeros": zeros,
    }
    graph = builder.finish([builder.add("attention", *inputs, **options)])
    name = having("matmul", "transpose", "add", "softmax", "where", "max", "eq", "isnan")
    got, want = (Dispatcher(lambda _: graph, device)(arrays)[1] for device in (name, "cpu"))
    assert_agrees(got, want)


def test_one_warning_names_the_ops_of_all_segments(plug):
    def function(x):
        y = dimfuse.while_loop(lambda y: y.sum() < 1000, lambda y: y * 2 + np.abs(y), np.cos(x) + 1)
        return np.sort(y[y > 40])

    compiled = jit(function, device=(name := plug()))
    with pytest.warns(CpuFallbackWarning, match=f"{name}:0 has no kernel for abs, argsort, cos") as caught:
        for x in X, X[:3]:
            assert_agrees(compiled(x), jit(function, device="cpu")(x))
    assert len(caught) == 1
    assert {"abs", "cos"} < {x.name for x in compiled.explain(X).fallbacks}


@without_fallbacks
@pytest.mark.parametrize("methods", [{}, {"__init__": lambda *_: 1 / 0}], ids=["lacking", "broken"])
@pytest.mark.parametrize("function", [lambda x: np.cos(x), lambda x: np.cos(x)[x > 0]], ids=["plain", "flow"])
def test_a_forbidden_fallback_fails_every_call(plug, methods, function):
    compiled = jit(function, device=plug(**methods))
    for _ in range(2):
        with pytest.raises(CpuFallbackWarning):
            compiled(X)


@pytest.mark.filterwarnings("ignore::dimfuse.CpuFallbackWarning")
def test_gradients_and_a_whole_model(plug):
    def loss(x, w):
        return np.log(ops.softmax(np.tanh(x @ w) + w[0], axis=-1)).mean()

    ours, theirs = (jit(loss, device=device) for device in (plug(), "cpu"))
    assert_agrees(*(dimfuse.grad(f, argnums=(0, 1))(X, WEIGHT) for f in (ours, theirs)))
    assert_agrees(*(dimfuse.vjp(f, X, WEIGHT)[1](np.float32(2)) for f in (ours, theirs)))
    ours, theirs = (dimfuse.compile(encoder(), device) for device in (plug(), "cpu"))
    inputs = dict.fromkeys(ours.inputs, np.ones((2, 9), np.int64))
    assert_agrees(ours(**inputs), theirs(**inputs))


def test_equal_operations_share_one_kernel(plug, toy):
    asked = Counter()

    def kernel(self, operation):
        asked[operation] += 1
        return toy.ToyDevice.kernel(self, operation)

    assert_agrees(
        jit(lambda x: np.tanh(np.tanh(x)).max(0), device=plug(kernel=kernel))(X), np.tanh(np.tanh(X)).max(0)
    )
    assert {str(operation): count for operation, count in asked.items()} == {
        "tanh(float32[5, 8])": 1,
        "max(float32[5, 8]; axes=(0,), keepdims=False)": 1,
    }


def test_random_tensors_come_from_the_devices_generator(plug, toy):
    keys = []

    def random(self, target, count, seed, offset, stream):
        keys.append((count, seed, offset))
        toy.ToyDevice.random(self, target, count, seed, offset, stream)

    def function(x):
        return ops.random_uniform(x.shape, seed=-7, offset=3) + x

    with pytest.warns(CpuFallbackWarning, match="shift_right"):
        assert_agrees(jit(function, device=plug(random=random))(X), jit(function, device="cpu")(X))
    assert keys == [(40, 2**64 - 7, 3)]


def test_what_is_constant_at_one_size_only_is_not_remembered(plug):
    model = parser.parse_model(
        """<ir_version: 10, opset_import: ["": 21]>
        f (float[n] x, float[m] y) => (float total)
        <float[2] a = {1, 2}, float[2] b = {5, 7}, int64[1] zero = {0}> {
            n = Shape(x)
            m = Shape(y)
            first = Slice(a, zero, n)
            second = Slice(b, zero, m)
            both = Concat<axis=0>(first, second)
            total = ReduceSum<keepdims=0>(both)
        }"""
    )
    compiled, sizes = dimfuse.compile(model, plug()), [(2, 0), (0, 2), (0, 0), (1, 1)]
    assert [compiled(x=X[0, :n], y=X[0, :m])["total"] for n, m in sizes] == [3, 12, 0, 6]


def test_a_custom_op_with_a_cuda_kernel_is_decomposed_or_named(having):
    @dimfuse.custom_op
    def cubed(ctx, x):
        return x

    cubed.decomposition(lambda x: x * x * x)
    cubed.cuda("__global__ void cubed(const float* x, float* y) {}")(lambda x: None)
    function = jit(lambda x: cubed(x), device=having("mul"))
    assert_agrees(function(X), X**3)
    assert [step.name for step in function.explain(X).native] == ["mul", "mul"]
    with pytest.warns(CpuFallbackWarning, match="no kernel for cubed:"):
        assert_agrees(jit(lambda x: cubed(x), device=having())(X), X**3)


def failing(toy, how):
    def kernel(self, operation):
        return how if operation.name == "tanh" else toy.ToyDevice.kernel(self, operation)

    return {"kernel": kernel}


@pytest.mark.parametrize(
    ("how", "message"),
    [
        (lambda *_: 1 / 0, r"failed in the kernel of tanh\(float32\[5, 8\]\) for tanh .*ZeroDivisionError"),
        (lambda *_: X, "the kernel of tanh.* must write to its output and return None, but returned ndarray"),
        (lambda out, inputs, stream: stream.queue(divmod, 1, 0), "synchronize_stream: ZeroDivisionError"),
        ("fast", r"kernel\(tanh\) must return a function or None, not 'fast'"),
    ],
)
def test_a_faulty_kernel_gives_a_clear_error_and_leaks_nothing(plug, toy, how, message):
    name = plug(**failing(toy, how))
    with pytest.raises(DeviceError, match=message) as caught:
        jit(lambda x: np.tanh(x + x) * x, device=name)(X)
    assert (in_use(name), caught.tb is None) == (0, False)
    assert_agrees(jit(lambda x: x + x, device=name)(X), X + X)


def test_a_failing_free_is_a_warning(plug):
    name = plug(free=lambda *_: 1 / 0)
    with pytest.warns(RuntimeWarning, match=f"{name}:0 failed in free: ZeroDivisionError"):
        assert_agrees(jit(lambda x: x + x, device=name)(X), X + X)


def test_running_out_of_memory_does_no_harm(plug, toy):
    def allocate(self, nbytes, stream):
        if self.memory_stats().in_use + nbytes > 3 * X.nbytes:
            raise MemoryError("full")
        return toy.ToyDevice.allocate(self, nbytes, stream)

    function = jit(lambda x: np.exp(np.tanh(x * x) + x), device=(name := plug(allocate=allocate)))
    with pytest.raises(
        DeviceError, match=rf"^{name}:0 is out of memory in allocate\(256\): .*full"
    ) as caught:
        function(WEIGHT)
    assert (in_use(name), caught.tb is None) == (0, False)
    assert_agrees(function(X), np.exp(np.tanh(X * X) + X))


@pytest.mark.parametrize("where", ["in a method", "in a stream"])
def test_the_collector_never_frees_inside_a_plugins_code(plug, toy, where):
    garbage, log = [], []

    def collect():
        if garbage:
            log.append("collecting")
            garbage.clear()
            log.append("collected")

    def synchronize_stream(self, stream):
        stream.queue(collect) if where == "in a stream" else collect()
        stream.synchronize()

    def free(self, address, stream):
        log.append("free")
        toy.ToyDevice.free(self, address, stream)

    name = plug(synchronize_stream=synchronize_stream, free=free)
    model = dimfuse.compile(step_model(), name, keep_on_device=["next"])
    held = model(x=X, state=X)["next"]
    garbage.append(model(x=X, state=X)["next"])
    log.clear()
    held.numpy()
    assert log == ["collecting", "collected", "free"]


def test_threads_get_their_own_results_and_errors(plug):
    lookup = jit(lambda table, ids: table[ids] * table[0].sum(), device=(name := plug()))

    def work(k):
        if k % 3:
            assert_agrees(lookup(X, np.full(k, k % 5)), X[np.full(k, k % 5)] * X[0].sum())
        else:
            with pytest.raises(InputError, match="out of range"):
                lookup(X, np.full(3, 5))

    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(40)))
    assert in_use(name) == 0


_STEPS = {
    "T": lambda x, y: x.T.reshape(x.shape) + y,
    "reverse": lambda x, y: x[::-1] - y,
    "softmax": lambda x, y: ops.softmax(x, axis=-1) * y,
    "compare": lambda x, y: np.where(x > y, -x, 0.5),
    "join": lambda x, y: np.concatenate([x[:0], y[:1], x[1:]]),
    "ones": lambda x, y: np.ones_like(x) + x.sum(0),
    "count": lambda x, y: x + ops.arange(x.shape[1]).astype(x.dtype),
    "same": lambda x, y: y,
}
_OPS = [
    "add",
    "sub",
    "mul",
    "div",
    "exp",
    "max",
    "sum",
    "lt",
    "where",
    "slice",
    "concat",
    "transpose",
    "softmax",
]


@pytest.mark.filterwarnings("ignore::dimfuse.CpuFallbackWarning")
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from(sorted(_STEPS)), min_size=1, max_size=4),
    st.sets(st.sampled_from(_OPS)),
    st.tuples(st.integers(0, 3), st.integers(0, 3)),
)
def test_any_subset_of_kernels_gives_the_cpus_results(having, steps, kernels, shape):
    def function(x):
        y = x
        for step in steps:
            x, y = _STEPS[step](x, y), x
        return x, y, x

    x, name = sample(shape[::-1]).T, having(*kernels)
    got = jit(function, device=name)(x)
    assert_agrees(got, jit(function, device="cpu")(x))
    assert not np.shares_memory(got[0], got[2]) and not np.shares_memory(got[1], x)


@pytest.mark.gpu
def test_the_gpu_can_serve_as_a_plugin():
    executor = PluginExecutor(devices.get("cuda"), "gpu:0")
    model, reference = dimfuse.compile(step_model(), executor), dimfuse.compile(step_model(), "cpu")
    batches = [{"x": X * k, "state": X} for k in range(6)]
    assert_agrees(list(model.map(batches)), [reference(**batch) for batch in batches])
    executor.release()
