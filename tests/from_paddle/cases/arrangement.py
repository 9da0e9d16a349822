"""Creation, views, slices, gathers, scatters and selections."""

import numpy as np
import paddle as pd
import paddle.nn.functional as fn
from paddle import _C_ops as ops
from paddle.static import setitem

size = pd.shape


def arrays(x):
    array, (zero, one) = pd.tensor.create_array("float32"), (pd.full([1], k, "int64") for k in (0, 1))
    for item, position in (x, zero), (x * 2, one), (x * 3, zero):
        pd.tensor.array_write(item, position, array)
    before = pd.tensor.array_read(array, zero), ops.array_to_tensor(array, 1, False)
    return before, ops.array_pop(array, -1), pd.tensor.array_length(array)


def define(case, **_):
    case(
        "fills",
        "f[a,b]",
        lambda x: [
            pd.full(size(x), 2.5),
            pd.zeros([size(x)[0], 3], "int32"),
            pd.full_like(x, -np.inf),
            x.numel(),
            pd.ones_like(x, "bool"),
            pd.full([2], 2**40, "int64"),
            size(x),
            pd.is_empty(x),
            ops.shape(x),
            pd.assign(np.arange(6, dtype="float32").reshape(2, 3)),
            pd.to_tensor([True, False]),
            pd.to_tensor(2**62 + 1),
        ],
    )
    case(
        "ranges",
        "f[a,b]",
        lambda x: [
            pd.arange(size(x)[0]),
            pd.arange(size(x)[1], -2, -2, "int32"),
            pd.arange(0, size(x)[1], dtype="float32"),
            pd.arange(0.5, 3, 0.75),
            pd.linspace(-1, 2, size(x)[1].astype("int32")),
            pd.linspace(0, 9, 4, "int64"),
        ],
    )
    case(
        "matrices",
        "f[a,b] f[c]",
        lambda x, v: [
            pd.eye(size(x)[0], size(x)[1]),
            pd.eye(3),
            pd.tril(x),
            pd.triu(x, 1),
            pd.diag(x),
            pd.diag(v, -1, 5.0),
            pd.diagonal(x, 1),
            pd.meshgrid(v, x[0]),
        ],
    )
    case(
        "blanks", "f[a,b]", lambda x: [size(pd.empty(size(x))), size(pd.empty_like(x)), ops.fill(x * 2, 3.0)]
    )
    case("copies", "f[a,b]", lambda x: [ops.share_data(x * 2), ops.reverse(x, [0]), ops.memcpy(x, 0)])
    case(
        "diag_embed", "f[a,3]", lambda x: [pd.diag_embed(x), pd.diag_embed(x, -1, 2, 0), pd.diag_embed(x, 2)]
    )
    case("bincount", "i[a]:0:6 f[a]", lambda x, w: [pd.bincount(x), pd.bincount(x, w, 4)])
    case("arrays", "f[a,b]", arrays)
    case("masks", "i[a,b]:0:4", lambda i: [fn.one_hot(i, 4), fn.sequence_mask(i, 5), fn.sequence_mask(i + 1)])

    case(
        "reshape",
        "f[a,b,6]",
        lambda x: [
            x.reshape([0, 0, 2, 3]),
            x.reshape([-1, 3]),
            x.reshape([size(x)[1], size(x)[0], 6]),
            x.reshape([size(x)[0] * 2, -1]),
            x.flatten(),
            x.flatten(1),
            x.flatten(0, -2),
            x.sum().flatten(),
        ],
    )
    case(
        "squeeze",
        "f[a+1,1,b+1,1]",
        lambda x: [
            x.squeeze(),
            x.squeeze(1),
            x.squeeze([0, -1]),
            x.unsqueeze([0, 2]),
            x.unsqueeze([-1, -1, 0]),
        ],
    )
    case(
        "repeats",
        "f[a,1,c] f[d,a,b,c] i[a]:0:3",
        lambda x, y, n: [
            x.expand([2, -1, 3, -1]),
            x.expand_as(y),
            x.tile([2, 1]),
            x.tile([2, 1, size(y)[0], 1]),
            x.repeat_interleave(2, 2),
            x.repeat_interleave(3),
            x.repeat_interleave(n + 1, 0),
            pd.broadcast_tensors([x, y]),
        ],
    )
    case(
        "orders",
        "f[a,b,c]",
        lambda x: [
            x.transpose([2, 0, 1]),
            x.flip([0, -1]),
            x.roll(2),
            x.roll([1, -4], [0, 2]),
            x.roll(size(x)[0], 1),
        ],
    )
    case(
        "joins",
        "f[a,b] f[c,b]",
        lambda x, y: [pd.concat([x, y, x]), pd.stack([x, x], -1), pd.concat([x], -1)],
    )
    case(
        "splits",
        "f[a+2,3,2*b]",
        lambda x: [
            pd.split(x, 2, -1),
            pd.split(x, [1, -1, 1]),
            pd.unbind(x, 1),
            pd.unstack(x, -2),
            pd.chunk(x, 3, 1),
        ],
    )

    case(
        "slices",
        "f[a+1,b+1,c]",
        lambda x: [
            x[0],
            x[-1],
            x[:, -2],
            x[1:],
            x[:-1, :2],
            x[..., None, -3:],
            x[size(x)[0] - 1],
            x[:, : size(x)[2]],
            x[-1, 0, -1],
            pd.slice(x, [0, 2], [-9, 1], [9, 3]),
            pd.crop(x, [1, 2, -1], [1, 0, 0]),
        ],
    )
    case(
        "strided_slices",
        "f[a+3,b+3]",
        lambda x: [
            x[::2],
            x[::-1],
            x[1::3, ::-2],
            x[2:0:-1],
            x[-1:-3:-1],
            x[0, ::2],
            x[-1, ::-1],
            x[:-9:-1],
            x[9::-2],
            *(pd.strided_slice(x, [1], [start], [end], [-1]) for start, end in ((2, -1), (-1, -2), (3, -99))),
        ],
    )
    case(
        "set_value",
        "f[a+2,b+2] f[b+2]",
        lambda x, v: [
            setitem(x.clone(), key, value)
            for key, value in (
                (0, 1.5),
                (-1, v),
                (np.s_[1:, :-1], 0.0),
                (np.s_[::2], v),
                (np.s_[:, 1], x[:, 0]),
                (np.s_[::-1], x),
                (np.s_[..., None, 0], 2.0),
                (np.s_[0, :2], np.float32([4, 5])),
                (np.s_[size(x)[0] - 2], v),
            )
        ],
    )
    case(
        "advanced_indices",
        "f[a,b,c] i[d]:0:a i[d]:-b:b",
        lambda x, i, j: [
            x[i],
            x[i, j],
            x[:, j],
            x[x > 0],
            x[x[:, 0, 0] > -9],
            setitem(x.clone(), x > 0, 0.0),
            setitem(x.clone(), (i, j), 1.0),
            pd.index_put(x, (i, j), x[i, j], True),
            pd.index_add(x, i, 0, x[i]),
        ],
    )
    case(
        "gathers",
        "f[7,b] i[c]:0:7 i[7,d]:0:b",
        lambda x, i, j: [
            pd.gather(x, i),
            pd.gather(x, i[:, None]),
            pd.gather(x, j[0, 0], 1),
            pd.index_select(x, j[0], -1),
            ops.embedding(i[None], x, -1, False),
            ops.embedding(i, x, 0, False),
            pd.gather_nd(x, pd.stack([i, i * 0], 1)),
            pd.index_sample(x, j),
            pd.take_along_axis(x, j, 1, False),
            pd.multiplex([x, -x], (j[:, 0, None] % 2).astype("int32")),
        ],
    )
    case("take_along_axis", "f[3,b] i[1,4]:0:b", lambda x, j: pd.take_along_axis(x, j, 1))
    case(
        "scatters",
        "f[a,b] i[c]:0:a f[c,b]",
        lambda x, i, u: [
            pd.scatter(x, i, u),
            pd.scatter(x, i, u, False),
            pd.scatter_nd_add(x, i[:, None], u),
        ],
    )
    case(
        "put_along_axis",
        "f[a,b] i[a,c]:0:b f[a,c]",
        lambda x, i, u: [
            ops.put_along_axis(x, i, u, 1, "mean", True),
            *(
                ops.put_along_axis(x, i, u, 1, reduction, includes)
                for reduction in ("assign", "add", "mul", "amax", "amin")
                for includes in (True, False)
            ),
        ],
    )
    case(
        "searchsorted",
        "f[a,b] f[a,c]",
        lambda x, v: [
            pd.searchsorted(x.sort(), v),
            pd.searchsorted(x[0].sort(), x, True, True),
        ],
    )

    case(
        "sorts",
        "f[a,b+1] i[a,b] f[]",
        lambda x, i, s: [
            x.sort(0),
            x.argsort(descending=True),
            i.argsort(stable=True),
            i.argsort(0, True, True),
            s.argsort(),
            x.topk(2),
            x.topk(1, 0, False),
            x.topk(size(x)[1] - 1),
            x.kthvalue(2),
            x.kthvalue(1, 0, True),
        ],
    )
    case(
        "selections",
        "f[a,b] i[a,b]",
        lambda x, i: [
            pd.nonzero(i),
            pd.masked_select(x, i[0] > 0),
            pd.unique(i, True, True, True),
            pd.unique(i, axis=0),
        ],
    )
