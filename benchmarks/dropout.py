"""Forward plus backward of dropout through torch.compile: device time in microseconds, as in training.py."""

import timing
import torch
from report import options_parser, print_row, save
from suites.common import MATRICES
from training import device_us, step_of

P = 0.1


def dropout(x):
    return torch.nn.functional.dropout(x, P)


def check(name, result, gradient):
    """Of ones, with ones for a cotangent."""
    if not torch.equal(result, gradient) or abs((result == 0).double().mean() - P) > 1e-3:
        raise SystemExit(f"{name} drops the wrong elements")


def main():
    options = options_parser(__doc__).parse_args()
    machine, cases = timing.start(), []
    torch.set_grad_enabled(True)
    steps = {
        "eager": step_of(dropout),
        "dimfuse": step_of(torch.compile(dropout, backend="dimfuse", dynamic=True)),
    }
    print_row("device time", [*steps, "two copies"])
    for shape in MATRICES:
        x, cotangent = timing.normal(*shape), [timing.normal(*shape)]
        for name, step in steps.items():
            check(name, *step([torch.ones_like(x)], torch.ones_like(x)))
        us = {name: device_us(lambda s=step, c=cotangent, x=x: s(c, x)) for name, step in steps.items()}
        us["copies"] = 2e3 * timing.copy_ms(2 * x.nbytes)
        print_row("x".join(map(str, shape)), map(round, us.values()))
        cases.append({"shape": shape, "us": us})
    save(options.json, {"machine": machine, "cases": cases})


if __name__ == "__main__":
    main()
