"""The host's time for a warm call that launches one kernel: a softmax of 8 x 128, output included."""

import timing
import torch
from report import options_parser, print_row, save
from softmax import softmax, softmax_graph

import dimfuse
from dimfuse.runtime.dispatch import Dispatcher
from dimfuse.shapes.dtypes import BFLOAT16


def torch_softmax(x):
    return torch.softmax(x, -1)


def compiled(backend):
    torch.compiler.reset()  # Or each call would also pass the guards of the other back ends.
    return torch.compile(torch_softmax, backend=backend, dynamic=True)


def dispatcher_alone():
    graph = softmax_graph(BFLOAT16)
    dispatcher = Dispatcher(lambda _: graph)
    return lambda x: dispatcher((x,))[1]


WAYS = {
    "eager": lambda: torch_softmax,
    "dimfuse, dispatcher alone": dispatcher_alone,
    "dimfuse.jit": lambda: dimfuse.jit(softmax),
    "torch.compile, dimfuse": lambda: compiled("dimfuse"),
    "torch.compile, inductor": lambda: compiled("inductor"),
}


def main():
    options = options_parser(__doc__).parse_args()
    machine, x, times = timing.start(), timing.normal(8, 128), {}
    oracle = timing.Oracle(torch_softmax, [x])
    print_row("host time", ["us"])
    for name, make in WAYS.items():
        function = make()
        oracle.check(name, function(x))
        times[name] = timing.host_us(lambda function=function: function(x))
        print_row(name, [times[name]])
    save(options.json, {"machine": machine, "us": times})


if __name__ == "__main__":
    main()
