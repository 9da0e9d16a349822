"""torch's scans, sorts and scatters through the back end, against eager torch."""

import pytest

from support.torch_programs import assert_same_tensors, compile_afresh, torch


def assigned(x, index):
    y = x.clone()
    y[index[:, 0]] = x[0]
    y[:, index[0]] = 2
    y[x > 3] = -1
    return y.index_put((index, index[:, :1]), x[:, :3], accumulate=True)


PROGRAMS = {
    "scans": lambda x, index: (
        x.cumsum(0),
        (x / 9).cumprod(-1),
        x.logcumsumexp(1),
        (x > 0).cumsum(1),
        x[0, 0].cumsum(0),
    ),
    "sorts": lambda x, index: (
        *x.sort(0),
        *index.sort(stable=True, descending=True),
        x.argsort(),
        *x[0, 0].sort(),
    ),
    "top-k": lambda x, index: (*x.topk(2), *x.topk(index.shape[1], 0, largest=False)),
    "scatter": lambda x, index: (x.scatter(1, index, x * 2), x.scatter(0, index, 0.5)),
    "index_copy": lambda x, index: (x.index_copy(1, index[0], -x[:, :3]), x.index_copy(0, index[1], -x[:3])),
    "index_add": lambda x, index: x.index_add(0, index[:, 0], x.flip(1), alpha=2),
    "index_put": assigned,
}


@pytest.mark.parametrize("place", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", PROGRAMS)
def test_op(name, place):
    from dimfuse import explain

    torch.manual_seed(0)
    x, index = torch.randperm(35).reshape(5, 7) / 4 - 4, torch.rand(5, 5).argsort()[:, :3]
    compiled, arguments = compile_afresh(PROGRAMS[name]), (x.to(place), index.to(place))
    assert_same_tensors(compiled(*arguments), PROGRAMS[name](x, index), place)
    assert not explain(compiled, *arguments).left_to_torch
