"""Replaying plans as CUDA graphs."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_equal

import dimfuse
from dimfuse.codegen.plan import InputSlot, MatmulStep, Matrices, Plan, ScratchSlot
from dimfuse.runtime.arrays import NUMPY, Home, describe
from dimfuse.runtime.cuda import open_gpu
from dimfuse.runtime.cuda.replay_policy import SHORTEST_GRAPH, split
from dimfuse.shapes.dtypes import INT32
from dimfuse.shapes.errors import InputError
from support.chains import BAD, MIX, Chain
from support.libraries import LIBRARIES
from support.plans import output
from support.simulated_driver import simulated_gpu

LAYERS = Chain((*range(1, 6), *[None] * 10))


def arrays_of(count, size=32, seed=0):
    return list(np.random.default_rng(seed).integers(0, 1000, (count, size), np.int32))


class Model:
    """A chain on device arrays, which does not wait."""

    def __init__(self, gpu, chain=LAYERS, size=32):
        self.chain, self.home = chain, gpu.resident(Home(NUMPY, None))
        self.hosts = arrays_of(6, size)
        self.arguments = [*map(self.home.receive, self.hosts)]
        if chain.number is not None:
            self.hosts[chain.number] = self.arguments[chain.number] = np.int32(1)
        self.run = gpu.bind(chain.plan(size), self.arguments, home=self.home)

    def move(self, position, seed):
        (new,) = arrays_of(1, len(self.hosts[0]), seed)
        self.hosts[position] = new[0] if position == self.chain.number else new
        self.arguments[position] = new[0] if position == self.chain.number else self.home.receive(new)

    def __call__(self):
        return self.run(self.arguments), self.chain.expected(self.hosts)


def check(results, expected):
    assert_equal([result.numpy() for result in results], expected)


def launches(gpu, call):
    gpu.driver.calls.clear()
    check(*call())
    return gpu.driver.calls["cuLaunchKernel"], gpu.driver.calls["cuGraphLaunch"]


@given(st.lists(st.booleans(), min_size=1, max_size=30))
def test_graphs_take_every_long_run_of_steps_that_are_not_loose(loose):
    pieces = split(loose)
    assert [step for piece in pieces for step in piece.steps] == list(range(len(loose)))
    windows = [range(k, k + SHORTEST_GRAPH) for k in range(len(loose) - SHORTEST_GRAPH + 1)]
    wanted = {step for window in windows if not any(loose[k] for k in window) for step in window}
    assert {step for piece in pieces if piece.as_graph for step in piece.steps} == wanted


operands = st.lists(st.none() | st.none() | st.integers(0, 5), min_size=6, max_size=20).map(tuple)
chains = st.builds(Chain, operands, st.frozensets(st.integers(0, 19), max_size=2), st.none() | st.just(5))
turns = st.tuples(st.integers(0, 1), st.lists(st.integers(0, 5), max_size=1), st.booleans())


@settings(max_examples=60)
@given(st.integers(0, 999), chains, st.lists(turns, min_size=8, max_size=30))
def test_results_are_right_whatever_moves_and_whatever_is_held(seed, chain, turns):
    with simulated_gpu(seed) as gpu:
        models, held = [Model(gpu, chain, size) for size in (32, 100)], []
        for k, (which, moving, holds) in enumerate(turns):
            for position in moving:
                models[which].move(position, k)
            held.append(models[which]())
            if not holds:
                check(*held.pop())
        for results, expected in held:
            check(results, expected)


cells = st.integers(0, 5)


@settings(max_examples=60)
@given(st.integers(0, 999), st.lists(st.tuples(cells, cells, cells), min_size=3, max_size=12))
def test_products_run_side_by_side_only_where_that_changes_nothing(seed, products):
    """Each product reads two of six cells of the arena and writes one, through slots of its own."""
    size, hosts = 64, arrays_of(6, 64)
    slots, steps, values = [ScratchSlot(256, 6 * 256)], [], list(hosts)

    def new(slot):
        slots.append(slot)
        return len(slots) - 1

    def cell(k):
        return new(ScratchSlot(256, 256 * k))

    for k in range(6):
        steps.append(MIX.step((*[new(InputSlot(k))] * 2, cell(k)), size))
        values[k] = 4 * hosts[k]
    for left, right, out in products:
        sides = {name: Matrices(cell(k), 0, 0, 0, False) for name, k in (("left", left), ("right", right))}
        steps.append(MatmulStep(dtype=INT32, batch=1, m=1, n=size, k=1, **sides, out=cell(out)))
        values[out] = 3 * values[left] + values[right]
    outputs = [new(output(size, dtype=INT32)) for _ in values]
    steps += [MIX.step((cell(k), cell(k), slot), size) for k, slot in enumerate(outputs)]
    plan = Plan(tuple(slots), tuple(steps), tuple(outputs), arena_bytes=7 * 256, workspace=0)
    with simulated_gpu(seed) as gpu, pytest.MonkeyPatch.context() as patch:
        patch.setattr("dimfuse.runtime.cuda.replay.WORKSPACE_BYTES", 256)
        run = gpu.bind(plan, hosts)
        assert_equal([run(hosts) for _ in range(5)], [[4 * value for value in values]] * 5)
        (first, second, *_), forks = products, gpu.driver.calls["cuStreamUpdateCaptureDependencies"]
        assert forks or first[2] in second or second[2] in first


def test_the_fourth_call_is_one_launch(simulated):
    model = Model(simulated)
    assert [launches(simulated, model) for _ in range(5)] == [(16, 0), (16, 0), (16, 1), (0, 1), (0, 1)]


def test_only_the_steps_that_take_a_moving_array_are_launched_directly(simulated):
    model, held = Model(simulated), []

    def call():
        held.append((model.arguments[0], model.move(0, len(held)), model()))
        return held[-1][-1]

    assert [launches(simulated, call) for _ in range(6)][3:] == [(2, 1)] * 3


def test_replay_resumes_after_all_the_weights_have_moved(simulated):
    model = Model(simulated, Chain((1, 2, 3, 4, 5) * 3))
    for seed in range(3):
        old = list(model.arguments)
        for position in range(len(old)):
            model.move(position, seed)
        assert [launches(simulated, model) for _ in range(60)][-1] == (0, 1)


def test_replay_can_be_turned_off(simulated, monkeypatch):
    monkeypatch.setenv("DIMFUSE_GRAPHS", "0")
    model = Model(simulated)
    assert {launches(simulated, model) for _ in range(6)} == {(16, 0)}


def test_plans_that_move_much_memory_are_not_replayed(simulated):
    from dimfuse.runtime.cuda.replay import is_launch_bound

    model = Model(simulated)
    arguments = [*map(describe, model.arguments)]
    assert [is_launch_bound(LAYERS.plan(32), arguments, cache) for cache in (100, 200)] == [False, True]


@pytest.mark.parametrize("bound", [{"most": 2}, {"most_bytes": 300_000}])
def test_the_cache_is_bounded_and_records_ever_more_rarely(simulated, bound):
    simulated.graphs.__init__(simulated.pool, **bound)
    models = [Model(simulated, size=size) for size in range(30, 35)]
    for _ in range(64):
        for model in models:
            check(*model())
            assert len(simulated.driver.graphs) <= 2
    assert len(simulated.graphs) == 2
    assert simulated.driver.calls["cuGraphInstantiate"] <= 6 * len(models)


def test_graphs_share_an_arena_and_end_with_their_functions(simulated):
    models = [Model(simulated, size=size) for size in (200, 100, 30)]
    simulated.driver.calls.clear()
    for model in models * 3:
        check(*model())
    assert (len(simulated.graphs), simulated.driver.calls["cuMemAlloc"]) == (3, 1)
    del models, model
    assert (simulated.driver.graphs, simulated.driver.allocated) == ({}, {})


def test_a_replay_reports_faults_and_stays_usable(any_gpu):
    arrays = arrays_of(6)
    run = any_gpu.bind(LAYERS.plan(32), arrays)
    for _ in range(3):
        assert_equal([run(arrays) for _ in range(3)], [LAYERS.expected(arrays)] * 3)
        with pytest.raises(InputError, match=r"^a bad value$"):
            run([np.full(32, BAD, np.int32), *arrays[1:]])
    assert len(any_gpu.graphs)


def test_threads_share_the_replay_of_one_stream(any_gpu):
    model = Model(any_gpu)

    def work(seed):
        (x,) = arrays_of(1, seed=seed)
        results = model.run([model.home.receive(x), *model.arguments[1:]])
        check(results, LAYERS.expected([x, *model.hosts[1:]]))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(200)))
    assert len(any_gpu.graphs)


@pytest.fixture
def torch():
    with LIBRARIES["torch"]():
        open_gpu().graphs.clear()
        yield sys.modules["torch"]


def layers(x, weights):
    for gate, weight in zip(weights[::2], weights[1::2], strict=True):
        x = np.tanh(x @ gate + 0.5 * (x @ weight))
    return x


def tensors(torch):
    torch.manual_seed(0)
    return torch.randn(8, 32, device="cuda"), [torch.randn(32, 32, device="cuda") / 6 for _ in range(8)]


def check_layers(got, x, weights):
    want = layers(x.double().cpu().numpy(), [weight.double().cpu().numpy() for weight in weights])
    np.testing.assert_allclose(got.cpu().numpy(), want, atol=1e-5)


@pytest.mark.gpu
def test_products_follow_weights_that_change_or_move(torch):
    function, (x, weights), held = dimfuse.jit(layers), tensors(torch), []
    for k in range(24):
        x = torch.randn_like(x)
        weights[3].neg_()
        if k % 8 == 7:
            weights[5] = weights[5].flip(0)
        held.append((function(x, weights), x, [weight.clone() for weight in weights]))
    assert len(open_gpu().graphs) == 1
    for case in held:
        check_layers(*case)


@pytest.mark.gpu
def test_each_of_the_users_streams_has_its_own_replay(torch):
    function, (x, weights) = dimfuse.jit(layers), tensors(torch)
    torch.cuda.synchronize()

    def work(k):
        with torch.cuda.stream(torch.cuda.Stream()):
            for turn in range(30):
                torch.cuda._sleep(100_000)
                own = x + k + turn
                check_layers(function(own, weights), own, weights)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert len(open_gpu().graphs) == 4


@pytest.mark.gpu
def test_a_replay_may_be_evicted_before_it_has_run(torch):
    function, (x, weights) = dimfuse.jit(layers), tensors(torch)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(5):
            function(x, weights)
        x.neg_()
        torch.cuda._sleep(100_000_000)
        result = function(x, weights)
        assert len(open_gpu().graphs) == 1
        open_gpu().graphs.clear()
        check_layers(result, x, weights)


@pytest.mark.gpu
def test_the_users_graph_outlives_ours(torch):
    function, (x, weights) = dimfuse.jit(layers), tensors(torch)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(5):
            function(x, weights)
    with torch.cuda.graph(graph, stream=stream):
        results = [function(x, weights) for _ in range(5)]
    open_gpu().pool.release()
    x.neg_()
    graph.replay()
    for result in results:
        check_layers(result, x, weights)


@pytest.mark.gpu
def test_another_thread_may_wait_for_the_gpu_while_we_record(torch):
    function, (x, weights), done = dimfuse.jit(layers), tensors(torch), threading.Event()
    function(x, weights)

    def keep_waiting():
        while not done.wait(1e-4):
            torch.cuda.synchronize()

    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(keep_waiting)
        try:
            results = [[function(x[:rows], weights) for _ in range(4)][-1] for rows in range(2, 9)]
        finally:
            done.set()
        waiting.result()
    assert len(open_gpu().graphs) == len(results)
    for result in results:
        check_layers(result, x[: len(result)], weights)


@pytest.mark.gpu
def test_torch_compile_replays_a_module_at_each_size(torch):
    torch.compiler.reset()
    pairs = [(torch.nn.Linear(32, 32), torch.nn.LayerNorm(32)) for _ in range(4)]
    module = torch.nn.Sequential(*sum(pairs, ())).cuda()
    compiled = torch.compile(module, backend="dimfuse", dynamic=True)
    with torch.no_grad():
        for turn, rows in enumerate([5, 9] * 8):
            module[2].weight.neg_()
            if turn == 9:
                module[4].bias.data = torch.randn(33, device="cuda")[1:]
            x = torch.randn(rows, 32, device="cuda")
            torch.testing.assert_close(compiled(x), module(x), atol=1e-4, rtol=1e-4)
    assert len(open_gpu().graphs) >= 2
