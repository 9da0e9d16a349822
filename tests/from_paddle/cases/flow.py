"""Python's control flow, as `to_static` converts it."""

import paddle as pd


def if_on_sizes(x):
    if x.shape[0] > 1:
        x = pd.concat([x, x], 1)
    return x + 1


def if_nested_on_data(x):
    y = x
    if x.sum() > 0:
        if x.max() > 2:
            y = x[:1]
    else:
        y = -x
    return y


def if_with_early_return(x):
    if x.sum() > 0:
        return x * 2
    y = x.exp()
    return y + 1


def while_nested(x):
    total = pd.zeros([1])
    for row in range(x.shape[0]):
        for column in range(row):
            part = x[row] * x[column]
            total += part.sum()
    return total


def while_with_branch_variable(x):
    rows = pd.zeros([0, x.shape[1]])
    for row in x:
        if row.sum() > 0:
            kept = row.unsqueeze(0)
            rows = pd.concat([rows, kept])
    return rows


def if_with_local_variable(x):
    if x.shape[0] > 1:
        rest = x[1:]
        x = pd.concat([x, rest])
    return x


def if_on_a_count(x):
    rows = pd.nonzero(x[:, 0] > 0).flatten()
    return pd.gather(x, rows) if rows.shape[0] > 0 else pd.zeros([1, x.shape[1]])


def while_on_sizes(x):
    total = x[0]
    for row in range(x.shape[0]):
        total = total * 0.5 + x[row]
    return total


def while_on_data(x):
    turns = pd.zeros([], "int64")
    while x.abs().max() > 0.3:
        x, turns = x * 0.5, turns + 1
    return x, turns


def while_with_break(x):
    for row in range(x.shape[0]):
        if x[row].sum() > 1:
            break
        x = x + 0.25
    return x


def while_with_new_variable(x):
    for row in range(x.shape[0]):
        last = x * x[row]
    return last


def while_with_list(x):
    rows = []
    for row in range(x.shape[0]):
        rows.append(x[row] * 2)
    return pd.stack(rows), pd.concat(rows)


def while_with_writes(x):
    y = pd.zeros_like(x)
    for row in range(x.shape[0]):
        y[row] = x[row].cumsum(0)
    return y


def while_with_writes_on_data(x):
    y = x * 2
    before = y + 0.5
    for row in range(x.shape[0]):
        if x[row].sum() > 0:
            y[row, 0] = 7.0
    return before, y


class Model(pd.nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def define(case, layer, **_):
    for function in (
        if_on_sizes,
        while_nested,
        while_with_branch_variable,
        if_with_early_return,
        if_with_local_variable,
        if_on_a_count,
        if_nested_on_data,
        while_on_sizes,
        while_on_data,
        while_with_break,
        while_with_new_variable,
        while_with_list,
        while_with_writes,
        while_with_writes_on_data,
    ):
        case(function.__name__, "f[a,b]", layer(lambda function=function: Model(function)))
