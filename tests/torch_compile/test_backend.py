"""What the back end keeps of torch's behaviour besides values: strides, aliasing, mutation and streams."""

import operator
import traceback

import pytest

import dimfuse
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.runtime.numpy_executor import NumpyExecutor
from support.torch_programs import assert_same_tensors, compile_afresh, torch

F = torch.nn.functional


def random(*shape, place="cpu", dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(place, dtype)


def rope(q, cos, sin):
    low, high = q.chunk(2, dim=-1)
    return q * cos + torch.cat([-high, low], -1) * sin


def test_one_graph_serves_every_size(place, stitched):
    compiled = compile_afresh(rope)
    for batch, length, width in (3, 5, 8), (2, 9, 4), (7, 2, 130):
        inputs = random(batch, length, width, place=place), *random(2, length, width, place=place).unbind()
        inputs = [x.clone() for x in inputs]
        assert_same_tensors(compiled(*inputs), rope(*inputs))
    assert len(stitched.graphs) == 1
    assert not stitched.left


def test_floats_and_integers_vary_without_a_new_graph(place, stitched):
    def function(x, scale, shift):
        return x * scale + shift

    compiled, x = compile_afresh(function), random(3, 4, place=place)
    for scale, shift in (0.5, 2), (-1.25, 7), (3.0, 4):
        assert_same_tensors(compiled(x, scale, shift), function(x, scale, shift))
    assert len(stitched.graphs) == 1


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.dropout, self.scale = torch.nn.LayerNorm(4), torch.nn.Dropout(0.0), 0.5

    def forward(self, x, shift):
        return self.dropout(self.norm(x)) * self.scale + shift


@pytest.mark.parametrize("learns", [False, True])
def test_a_modules_floats_are_constants_until_they_vary(place, learns):
    from dimfuse import torch_backend

    floats = []

    def counting(graph, inputs):
        floats.append(None)  # It stays if Dynamo starts again.
        compiled = torch_backend.backend(graph, inputs)
        floats[-1] = sum(node.target == "item" for node in graph.graph.nodes)
        return compiled

    torch._dynamo.reset()
    module, x = Scaled().to(place).requires_grad_(learns), random(3, 4, place=place)
    compiled = torch.compile(module, backend=counting, dynamic=True)
    for module.scale, shift in (0.5, 1.5), (0.5, 2.5), (0.25, 3.5), (0.125, 4.5), (3.0, 5.5):
        assert_same_tensors(compiled(x, shift), module(x, shift))
    assert floats == [1, 2]
    module.norm.eps = 0.5
    assert_same_tensors(compiled(x, 1.5), module(x, 1.5))


def test_inference_computes_no_statistics_and_training_computes_them_once(stitched):
    def reductions(graph):
        return sorted(node.op for node in graph.nodes if "axes" in node.attributes)

    compiled = compile_afresh(lambda x: F.layer_norm(x, x.shape[-1:]))
    compiled(random(3, 4))
    compiled(random(3, 4).requires_grad_())
    assert [reductions(graph) for graph in stitched.graphs[:2]] == [["layer_norm"], ["mean", "variance"]]


@pytest.mark.parametrize("read", [1, 2], ids=["inference", "training"])
def test_the_rms_norm_that_torch_emits_only_for_cuda_tensors(read):
    from dimfuse.shapes.from_torch import stitch

    x, weight = random(3, 4), random(4)
    scale = (x.square().mean(-1, keepdim=True) + 0.5).rsqrt()
    want = x * scale * weight, scale
    graph = torch.fx.Graph()
    inputs = graph.placeholder("x"), graph.placeholder("weight")
    norm = graph.call_function(torch.ops.aten._fused_rms_norm.default, (inputs[0], [4], inputs[1], 0.5))
    parts = [graph.call_function(operator.getitem, (norm, k)) for k in range(read)]
    graph.output(parts)
    for node, example in zip(graph.nodes, (x, weight, want, *want), strict=False):
        node.meta["val"] = example

    def compile_segment(segment, place):
        return lambda *arrays: Dispatcher(lambda _: segment, "cpu")(arrays)[1]

    stitched = stitch(torch.fx.GraphModule({}, graph), compile_segment)
    assert not stitched.left_to_torch
    assert_same_tensors(stitched.run(x, weight), want[:read])


def test_numbers_and_sums_are_not_rounded_to_half_precision(place):
    def function(x, labels):
        return x * 1e-8 * 1e5, x / 100000, x.std(), F.cross_entropy(x, labels)

    x = torch.tensor([[600.0, -600.0]] * 100, dtype=torch.float16, device=place)
    labels = torch.ones(100, dtype=torch.int64, device=place)
    want = [result.half() for result in function(x.double(), labels)]
    torch.testing.assert_close(compile_afresh(function)(x, labels), want, rtol=5e-3, atol=0)


def test_results_have_the_strides_of_eager_torch(place):
    def function(x):
        return x + 1, x.mT * 2, x.contiguous() - 1, x[:, ::2].relu(), (x * 3)[1:, :, 1], x.sum(0)

    x = random(2, 3, 4, 5, place=place).contiguous(memory_format=torch.channels_last)
    got, want = compile_afresh(function)(x), function(x)
    assert_same_tensors(got, want)
    assert [part.stride() for part in got] == [part.stride() for part in want]


def test_views_alias_and_copies_do_not(place):
    def function(x):
        y = x + 1
        return x[0], y, y.T, y.clone(), x.clone()

    x = random(3, 4, place=place)
    row, y, view, *copies = (part.untyped_storage().data_ptr() for part in compile_afresh(function)(x))
    assert (row, view) == (x.data_ptr(), y)
    assert len({row, y, *copies}) == 4


def test_an_op_that_we_lack_runs_in_torch_between_segments(place, stitched):
    def function(x):
        return (x.abs() + 1).cummax(1).values.log() * x.exp()

    x = random(3, 5, place=place)
    assert_same_tensors(compile_afresh(function)(x), function(x))
    assert stitched.left == ["aten.cummax"]
    assert len(stitched.graphs) == 2


def test_sizes_that_depend_on_values_are_left_to_torch(place):
    def function(x):
        return (x * 2)[x > 0].exp().sum() + x

    x = random(4, 5, place=place)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        assert_same_tensors(compile_afresh(function)(x), function(x))


def test_an_option_that_varies_is_left_to_torch(stitched):
    compiled, x = compile_afresh(lambda x, correction: x.var(correction=correction)), random(9)
    for correction in 2, 3:
        assert_same_tensors(compiled(x, correction), x.var(correction=correction))
    assert set(stitched.left) == {"aten.var.correction"}


def test_a_size_is_not_read_from_a_tensor_that_need_not_be_stored(stitched):
    def function(x):
        y = (x + 1)[::2].repeat(3)
        return y.sum(), torch.rand(y.shape[0]).shape, torch.randperm(y.shape[0])

    total, shape, ordered = compile_afresh(function)(torch.ones(7))
    assert (total, shape, sorted(ordered.tolist())) == (24, (12,), list(range(12)))
    assert [len(graph.outputs) for graph in stitched.graphs] == [1]


@pytest.mark.parametrize(
    ("function", "shape"),
    [(lambda x: x.copy_(x.flip(0)), (2**22,)), (lambda x: x.copy_(x.mT * 2), (50000, 7, 7))],
    ids=["flip", "transpose"],
)
def test_a_write_in_place_does_not_race_its_reads(function, shape, place):
    compiled = compile_afresh(function)
    x = torch.arange(torch.Size(shape).numel(), dtype=torch.int32, device=place).reshape(shape).clone()
    for _ in range(5):
        want = function(x.clone())
        assert compiled(x) is x
        assert torch.equal(x, want)


def test_arguments_that_alias_see_each_others_writes(place):
    def function(a, b):
        a.add_(1)
        return 2 * b

    compiled = compile_afresh(function)
    x, y = torch.zeros(1000, device=place), torch.zeros(1000, device=place)
    assert compiled(y, x).eq(0).all()
    assert compiled(x, x).eq(2).all()
    assert x.eq(1).all()
    assert y.eq(1).all()


@pytest.mark.parametrize("overlaps", [(True, False), (False, True)])
def test_a_write_reaches_an_overlapping_argument_whichever_call_came_first(overlaps, place):
    def function(a, b):
        a.add_(1)
        return 2 * b

    torch._dynamo.reset()
    compiled = torch.compile(function, backend="dimfuse", dynamic=False)
    for overlap in overlaps:
        x, y = torch.zeros(4, device=place), torch.zeros(4, device=place)
        assert compiled(x[:3], (x if overlap else y)[1:]).tolist() == ([2, 2, 0] if overlap else [0, 0, 0])
        assert x.tolist() == [1, 1, 1, 0]


def test_buffers_are_updated(place):
    compiled, eager = (torch.nn.BatchNorm1d(3, device=place) for _ in range(2))
    x = random(5, 3, place=place)
    assert_same_tensors(compile_afresh(compiled)(x), eager(x))
    assert_same_tensors(list(compiled.buffers()), list(eager.buffers()))


def test_a_change_of_grad_mode_outlasts_the_call():
    def function(x):
        torch.set_grad_enabled(False)
        return x + 1

    with torch.enable_grad():
        compile_afresh(function)(random(3))
        assert not torch.is_grad_enabled()


def test_results_that_need_no_gradient_have_none():
    def function(x):
        with torch.no_grad():
            return x * 2, x.cummax(0).values

    x = random(3).requires_grad_()
    for program in function, lambda x: function(x)[:1]:
        assert not any(result.requires_grad for result in compile_afresh(program)(x))


@pytest.mark.parametrize(("function", "wrapped"), [(lambda x: x + 1, False), (lambda x: x.add_(1), True)])
def test_calls_go_around_a_wrapper_that_has_nothing_to_do(function, wrapped):
    callers = []

    class Watched(NumpyExecutor):
        def prepare(self, call):
            callers.extend(frame.filename for frame in traceback.extract_stack())
            return super().prepare(call)

    assert compile_afresh(function, Watched())(torch.zeros(3)).eq(1).all()
    assert any("_aot_autograd" in caller for caller in callers) == wrapped


def test_autocast_chooses_the_types(place):
    def function(x, w):
        return F.linear(x, w).relu(), x + 1

    x, w = random(3, 4, place=place), random(5, 4, place=place)
    with torch.autocast(place, torch.bfloat16):
        assert_same_tensors(compile_afresh(function)(x, w), function(x, w))


def test_products_in_tf32_are_left_to_torch(stitched):
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        compile_afresh(lambda x: (x @ x).relu())(random(3, 3))
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False
    assert stitched.left == ["aten.mm"]


def test_an_index_out_of_range_is_an_error():
    with pytest.raises(dimfuse.InputError, match=r"aten\.embedding .*test_backend\.py.*index 5"):
        compile_afresh(lambda ids, table: F.embedding(ids, table))(torch.tensor([1, 5]), random(4, 3))


@pytest.mark.parametrize("setting", [{"options": {"fast": True}}, {"mode": "max-autotune"}])
def test_unknown_settings_are_refused(setting):
    torch._dynamo.reset()
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match="two options, 'device' and 'passes'"):
        torch.compile(lambda x: x + 1, backend="dimfuse", **setting)(random(3))


def test_explain_lists_segments_and_what_is_left():
    def function(x):
        return (x + 1).cummax(1).values.softmax(-1)

    torch._dynamo.reset()
    for program in function, function, torch.compile(function, backend="dimfuse"):
        report = dimfuse.explain(program, random(3, 8))
        assert [len(segment.kernels) for segment in report.segments] == [1, 1]
        assert [source.op for source in report.left_to_torch] == ["aten.cummax"]
    assert "Left to torch:\n  aten.cummax (" in str(report)


@pytest.mark.gpu
def test_kernels_run_on_the_current_stream():
    compiled = compile_afresh(lambda x: (x * 2).sum(-1))
    x = torch.zeros(2048, 4096, device="cuda")
    compiled(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for value in range(1, 4):
            torch.cuda._sleep(20_000_000)  # A kernel on another stream would now read the old values.
            assert compiled(x.fill_(value)).eq(value * 2 * 4096).all()


@pytest.mark.gpu
def test_a_cpu_scalar_meets_cuda_tensors(stitched):
    x, scale = random(3, 4, place="cuda"), torch.tensor(1.5)
    assert_same_tensors(compile_afresh(lambda x, scale: x * scale)(x, scale), x * scale)
    assert not stitched.left
