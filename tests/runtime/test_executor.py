"""Calls on host arrays: staging, streams, results that stay on the device, and several calls in flight."""

import functools
import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_equal

from dimfuse.lowering.arena import GRANULE
from dimfuse.runtime.arrays import NUMPY, Home
from dimfuse.runtime.cuda.packing import chunks, pack
from dimfuse.runtime.cuda.stream_plans import ALONE, OVERLAPPED, Instruction, Op, Stream, with_events
from dimfuse.runtime.device_array import DeviceArray
from dimfuse.runtime.overlap import IN_FLIGHT, overlapped
from dimfuse.shapes.errors import DeviceError, InputError
from support.chains import BAD, Chain
from support.simulated_driver import simulated_gpu

CHAIN = Chain((1, None, None, 1, None, None, None, 0), taps=frozenset({0}))
LARGE = 1_200_000  # Elements: several chunks, and results that are lent.


def batch(size, seed=0):
    return list(np.random.default_rng(seed).integers(0, 1000, (2, size), np.int32))


def bad_batch(size):
    return [np.full(size, BAD, np.int32)] * 2


def runners(gpu, **options):
    by_size = functools.cache(lambda size: gpu.bind(CHAIN.plan(size), batch(size), **options))
    return lambda arrays: by_size(arrays[0].shape[0])


@given(st.lists(st.integers(0, 2000), max_size=6), st.sampled_from([256, 512, 4096]))
def test_chunks_bring_each_part_to_its_offset(sizes, most):
    parts = [np.random.default_rng(k).bytes(nbytes) for k, nbytes in enumerate(sizes)]
    *offsets, total = pack(sizes)
    block = bytearray(total)
    for chunk in chunks(sizes, most):
        buffer = bytearray(most)
        for part, source, target, nbytes in chunk.moves:
            buffer[target : target + nbytes] = parts[part][source : source + nbytes]
        assert len(buffer) == most >= chunk.nbytes
        block[chunk.start : chunk.start + chunk.nbytes] = buffer[: chunk.nbytes]
    assert len(block) == total
    assert [block[at : at + len(part)] for at, part in zip(offsets, parts, strict=True)] == parts
    assert not any(offset % GRANULE for offset in offsets)


@given(st.lists(st.sampled_from(Stream), min_size=1, max_size=6))
def test_events_order_all_the_work_and_only_cross_streams(streams):
    seen, recorded, launched = dict.fromkeys(Stream, 0), None, 0  # How many launches each stream follows.
    for op, stream in with_events([Instruction(Op.LAUNCH, stream) for stream in streams]):
        if op is Op.RECORD:
            recorded = seen[stream]
        elif op is Op.WAIT:
            assert recorded > seen[stream]
            seen[stream] = recorded
        else:
            assert seen[stream] == launched
            seen[stream] = launched = launched + 1
    assert launched == len(streams)


def test_only_overlapped_calls_use_several_streams():
    assert {stream for _, stream in ALONE} == {Stream.COMPUTE}
    assert {stream for _, stream in OVERLAPPED} == set(Stream)


def test_a_small_call_takes_one_copy_each_way_and_one_wait(simulated):
    run = runners(simulated)(arrays := batch(100))
    run(arrays)
    simulated.driver.calls.clear()
    assert_equal(run(arrays), CHAIN.expected(arrays))
    names = (
        "cuMemcpyHtoDAsync",
        "cuMemcpyDtoHAsync",
        "cuStreamSynchronize",
        "cuEventCreate",
        "cuMemHostRegister",
    )
    assert [simulated.driver.calls[name] for name in names] == [1, 1, 1, 0, 0]


@settings(max_examples=40)
@given(st.integers(0, 999), st.lists(st.sampled_from([1, 64, 300, 1000]), max_size=14), st.booleans())
def test_overlapped_calls_are_right_in_any_order_of_the_streams(seed, sizes, keeps):
    with simulated_gpu(seed) as gpu, pytest.MonkeyPatch.context() as patch:
        patch.setattr("dimfuse.runtime.cuda.staging.CHUNK_BYTES", 1024)
        patch.setattr("dimfuse.runtime.cuda.staging.SMALLEST_LENT", 1024)
        calls = [batch(size, k) for k, size in enumerate(sizes)]
        results = list(overlapped(runners(gpu, kept=[0] * keeps), calls))
        assert_equal([[*map(np.asarray, each)] for each in results], [*map(CHAIN.expected, calls)])


def test_large_results_that_are_held_are_never_overwritten(any_gpu):
    calls = [batch(LARGE + k % 2, k) for k in range(5)]
    runner_for = runners(any_gpu)
    results = [*overlapped(runner_for, calls[:4]), runner_for(calls[4])(calls[4])]
    assert_equal(results, [*map(CHAIN.expected, calls)])
    assert all(result.flags.writeable for each in results for result in each)


def test_pinned_memory_is_bounded_whatever_callers_hold(simulated):
    from dimfuse.runtime.pinned import PinnedBuffers

    simulated.pinned = PinnedBuffers(simulated.device, most=6 * 2**20, most_lent=2 * 2**20)
    calls = [batch(size, k) for k, size in enumerate([70_000, 100_000, 900_000, 200_000] * 3)]
    results = []
    for each in overlapped(runners(simulated), calls):
        results.append(each)
        assert sum(simulated.driver.pinned.values()) == simulated.pinned.nbytes <= 6 * 2**20
    assert_equal(results, [*map(CHAIN.expected, calls)])


def test_the_source_may_reuse_its_arrays(any_gpu):
    def refilled(arrays):
        for seed in range(6):
            arrays[0][:], arrays[1][:] = batch(500, seed)
            yield arrays

    results = list(overlapped(runners(any_gpu), refilled(batch(500))))
    assert_equal(results, [CHAIN.expected(batch(500, seed)) for seed in range(6)])


@pytest.mark.parametrize("good", range(5))
@pytest.mark.parametrize("error", [InputError, ZeroDivisionError], ids=["kernel", "source"])
def test_an_error_comes_after_the_results_of_earlier_batches(any_gpu, good, error):
    def calls():
        yield from (batch(50, seed) for seed in range(good))
        yield bad_batch(50) if error is InputError else 1 / 0
        yield from (bad_batch(50), batch(50))

    runner_for = runners(any_gpu)
    results = overlapped(runner_for, calls())
    assert_equal([*islice(results, good)], [CHAIN.expected(batch(50, seed)) for seed in range(good)])
    with pytest.raises(error, match=r"^(a bad value|division by zero)$"):
        next(results)
    assert_equal(runner_for(batch(50))(batch(50)), CHAIN.expected(batch(50)))


def test_runners_that_cannot_overlap_keep_their_turn(any_gpu):
    on_gpu = runners(any_gpu)
    calls = [batch(size) for size in (5, 6, 7, 8, 7, 7, 5)]
    results = overlapped(lambda arrays: CHAIN.expected if len(arrays[0]) == 7 else on_gpu(arrays), calls)
    assert_equal(list(results), [*map(CHAIN.expected, calls)])


def test_an_endless_source_is_read_lazily_and_abandoning_it_leaks_nothing(simulated, monkeypatch):
    monkeypatch.setenv("DIMFUSE_GRAPHS", "0")
    seeds, runner_for, driver = count(), runners(simulated), simulated.driver
    runner_for(batch(50))
    before = dict(driver.allocated)
    results = overlapped(runner_for, (batch(50, seed) for seed in seeds))
    assert_equal(next(results), CHAIN.expected(batch(50)))
    assert next(seeds) == IN_FLIGHT
    del results
    assert (driver.allocated, driver.events) == (before, {})


def test_fewer_calls_are_in_flight_where_memory_is_short():
    with simulated_gpu(capacity=9 * 40_000) as gpu:  # A call needs 6 arrays, and the constant is one.
        calls = [batch(10_000, seed) for seed in range(5)]
        assert_equal(list(overlapped(runners(gpu), calls)), [*map(CHAIN.expected, calls)])


def test_running_out_of_memory_drops_graphs_first_and_does_no_harm():
    with simulated_gpu(capacity=10 * 40_000) as gpu:
        runner_for = runners(gpu)
        for _ in range(3):
            runner_for(batch(4200))(batch(4200))
        assert len(gpu.graphs) == 1
        assert_equal(runner_for(batch(12_000))(batch(12_000)), CHAIN.expected(batch(12_000)))
        assert len(gpu.graphs) == 0
        with pytest.raises(DeviceError, match=r"^the GPU is out of memory: cannot allocate \d+ bytes$"):
            runner_for(batch(20_000))(batch(20_000))
        assert_equal(runner_for(batch(4200))(batch(4200)), CHAIN.expected(batch(4200)))


def test_a_large_call_holds_just_what_the_largest_has_needed(simulated, monkeypatch):
    monkeypatch.setattr("dimfuse.runtime.cuda.flights.LARGE_CALL", 1000)
    runner_for, sizes, driver = runners(simulated), (640, 1280, 64, 1280, 1920), simulated.driver
    calls = [batch(size, seed) for seed, size in enumerate(sizes)]
    runs, constants = [*map(runner_for, calls)], set(driver.allocated)
    for k, (run, arrays) in enumerate(zip(runs, calls, strict=True)):
        assert_equal(run(arrays), CHAIN.expected(arrays))
        held = [nbytes for address, nbytes in driver.allocated.items() if address not in constants]
        assert held == [6 * 4 * max(sizes[: k + 1]) + GRANULE]  # Six arrays, and the fault flag.
    simulated.pool.release()
    assert set(driver.allocated) == constants


def test_kept_results_feed_later_calls(any_gpu):
    x, state = batch(300)
    cache = any_gpu.resident(Home(NUMPY, None)).receive(state)
    run = any_gpu.bind(CHAIN.plan(300), [x, cache], kept=[1])
    for _ in range(6):
        (tapped, cache), (wanted, state) = run([x, cache]), CHAIN.expected([x, state])
        assert (type(tapped), type(cache)) == (np.ndarray, DeviceArray)
        assert_equal(tapped, wanted)
    assert_equal(cache.numpy(), state)
    assert repr(cache) == "<dimfuse.DeviceArray int32[300] on cuda:0>"
    with pytest.raises(TypeError, match="numpy"):
        pickle.dumps(cache)


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_other_libraries_read_a_device_array_in_place(library):
    from dimfuse.runtime.cuda import open_gpu

    (_, kept), module = runners(open_gpu(), kept=[1])(batch(9))(batch(9)), pytest.importorskip(library)
    shared = module.asarray(kept) if library == "cupy" else module.as_tensor(kept, device="cuda")
    assert shared.__cuda_array_interface__["data"][0] == kept.address
    assert shared.tolist() == CHAIN.expected(batch(9))[1].tolist()


def test_the_fault_of_a_resident_call_is_raised_when_the_host_waits(any_gpu):
    run = runners(any_gpu, home=any_gpu.resident(Home(NUMPY, None)))(batch(40))
    with pytest.raises(InputError, match=r"^a bad value$"):
        run(bad_batch(40))[0].numpy()
    last = any_gpu.bind(CHAIN.plan(40), run(batch(40)))
    with pytest.raises(InputError, match=r"^a bad value"):
        last(run(bad_batch(40)))
    assert_equal(last(run(batch(40))), CHAIN.expected(CHAIN.expected(batch(40))))


def test_threads_get_their_own_results_and_faults(any_gpu):
    runner_for = runners(any_gpu)

    def work(seed):
        calls = [batch(20 + k % 3, seed + k) for k in range(12)]
        assert_equal([runner_for(arrays)(arrays) for arrays in calls], [*map(CHAIN.expected, calls)])
        with pytest.raises(InputError, match=r"^a bad value$"):
            runner_for(calls[0])(bad_batch(20))
        assert_equal(list(overlapped(runner_for, calls)), [*map(CHAIN.expected, calls)])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))
