"""Scans, sorts, scatters and recurrent layers beside eager torch, in microseconds on the device."""

import numpy as np
import timing
import torch
from onnx import TensorProto, helper, numpy_helper

import dimfuse

STEPS = 100


def normal(*shape, dtype=torch.float32):
    return timing.normal(*shape, dtype=dtype)


def assign(x, values, index):
    x = x.copy()
    x[index] = values
    return x


def add_at(x, values, index):
    x = x.copy()
    np.add.at(x, index, values)
    return x


def scans():
    for axis, shapes in (1, [(2**18, 128), (8192, 4096), (8, 2**22), (1, 2**26)]), (0, [(4096, 8192)]):
        ours = dimfuse.jit(lambda x, axis=axis: np.cumsum(x, axis))
        for shape in shapes:
            yield (
                f"cumsum, axis {axis} of {shape}",
                ours,
                lambda x, axis=axis: x.cumsum(axis),
                [normal(*shape)],
            )


def sorts():
    ours = dimfuse.jit(np.argsort)
    for shape in (2**17, 64), (2048, 4096), (32, 150000), (1, 2**24):
        yield f"argsort of {shape}", ours, lambda x: x.argsort(stable=True), [normal(*shape)]
    ours = dimfuse.jit(lambda x, like: np.take_along_axis(x, np.argsort(-x)[:, : like.shape[0]], 1))
    for k, shape in (2, (2**18, 8)), (50, (1, 150000)), (50, (512, 150000)), (300, (1, 25000)):
        yield (
            f"top {k} of {shape}",
            ours,
            lambda x, like: x.topk(len(like)).values,
            [normal(*shape), normal(k)],
        )


def scatters():
    put, add = dimfuse.jit(assign), dimfuse.jit(add_at)
    for rows, count, width in (50000, 32768, 768), (2**22, 2**20, 1):
        x, values, what = normal(rows, width), normal(count, width), f"{count} rows of {width} into {rows}"
        distinct = torch.randperm(rows, device=timing.DEVICE)[:count]  # Else torch's result would vary.
        yield (
            f"assign {what}",
            put,
            lambda x, values, index: x.index_put((index,), values),
            [x, values, distinct],
        )
        index = torch.randint(rows, (count,), device=timing.DEVICE)
        yield f"add {what}", add, lambda x, values, index: x.index_add(0, index, values), [x, values, index]


def as_onnx(lstm):
    def gates(parameter):
        return torch.cat([parameter.chunk(4)[k] for k in (0, 3, 1, 2)])[None].cpu().numpy()

    bias = np.concatenate([gates(lstm.bias_ih_l0), gates(lstm.bias_hh_l0)], 1)
    weights = {"W": gates(lstm.weight_ih_l0), "R": gates(lstm.weight_hh_l0), "B": bias}
    element = TensorProto.FLOAT16 if bias.dtype == np.float16 else TensorProto.FLOAT
    graph = helper.make_graph(
        [helper.make_node("LSTM", ["x", *weights], ["y"], hidden_size=lstm.hidden_size)],
        "lstm",
        [helper.make_tensor_value_info("x", element, ["steps", "batch", lstm.input_size])],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)])


def recurrences():
    torch.backends.cudnn.allow_tf32 = False
    for hidden, dtype in (
        (64, torch.float32),
        (256, torch.float32),
        (1024, torch.float32),
        (1024, torch.float16),
    ):
        lstm = torch.nn.LSTM(hidden, hidden).to(timing.DEVICE, dtype)
        model = dimfuse.compile(as_onnx(lstm))
        for batch in 1, 64:
            yield (
                f"LSTM of {hidden}, batch {batch}, {dtype}",
                lambda x, model=model: model(x=x)["y"][:, 0],
                lambda x, lstm=lstm: lstm(x)[0],
                [normal(STEPS, batch, hidden, dtype=dtype)],
            )


def main():
    timing.start()
    print(f"{'':48}{'dimfuse':>10}{'torch':>10}")
    for family in scans, sorts, scatters, recurrences:
        for name, ours, theirs, arguments in family():
            got, want = (function(*arguments).double() for function in (ours, theirs))
            allowed = 2e-3 if arguments[0].dtype == torch.float16 else 1e-4
            if not (error := ((got - want).norm() / want.norm()).item()) <= allowed:
                raise SystemExit(f"{name} differs from torch by {error:.2e}")
            times = (timing.device_ms(lambda f=f, given=arguments: f(*given)) for f in (ours, theirs))
            print(f"{name:48}" + "".join(f"{1000 * ms:10.0f}" for ms in times), flush=True)


if __name__ == "__main__":
    main()
