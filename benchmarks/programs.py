"""Six programs that the schedules were not tuned on, through torch.compile, as a share of the copy roofline.

Each is compiled once, with dynamic shapes. They have other axes and types than the usual ones, and odd sizes.
"""

from dataclasses import asdict

import timing
import torch
from report import options_parser, print_row, save
from torch.nn import functional

HALF, FLOAT, DOUBLE = torch.float16, torch.float32, torch.float64


def channel_layer_norm(x, weight, bias):
    return functional.layer_norm(x.movedim(1, -1), weight.shape, weight, bias).movedim(-1, 1).contiguous()


def batch_norm_relu(x, weight, bias):
    variance, mean = torch.var_mean(x, (0, 2, 3), correction=0, keepdim=True)
    return torch.relu((x - mean) * torch.rsqrt(variance + 1e-5) * weight[:, None, None] + bias[:, None, None])


def quantize_rows(x):
    scale = x.abs().amax(-1, keepdim=True).float() / 127
    return torch.round(x / scale).to(torch.int8), scale


def greedy_token(logits):
    best, token = logits.max(-1)
    return token, best.float() - torch.logsumexp(logits.float(), -1)


def normalize_images(pixels, mean, deviation):
    return ((pixels.to(mean.dtype) - mean) / deviation).permute(0, 3, 1, 2).contiguous()


def column_deviation(x):
    return x.std(0)


def per_channel(dtype):
    return lambda *shape: [timing.normal(*size, dtype=dtype) for size in (shape, shape[1:2], shape[1:2])]


def single(dtype):
    return lambda *shape: [timing.normal(*shape, dtype=dtype)]


def images(*shape):
    pixels = torch.randint(256, shape, dtype=torch.uint8, device=timing.DEVICE)
    return [pixels, *(timing.normal(shape[-1], dtype=HALF) + centre for centre in (120, 60))]


PROGRAMS = [  # The function, what makes its arguments, and the sizes.
    (channel_layer_norm, per_channel(HALF), [(129, 96, 56, 56), (127, 384, 29, 31), (9, 40, 331, 333)]),
    (batch_norm_relu, per_channel(FLOAT), [(65, 256, 28, 28), (63, 1001, 15, 15), (17, 48, 151, 149)]),
    (quantize_rows, single(HALF), [(12289, 5120), (9001, 11009), (600001, 96)]),
    (greedy_token, single(HALF), [(3001, 32000), (1023, 151937), (100003, 1001)]),
    (normalize_images, images, [(255, 224, 224, 3), (33, 719, 1279, 3), (61, 500, 375, 4)]),
    (column_deviation, single(DOUBLE), [(20001, 1000), (3001, 9973), (1000003, 21)]),
]


def main():
    options = options_parser(__doc__).parse_args()
    machine, comparisons, cases = timing.start(), [], []
    print_row("share of the roofline", ["eager", "inductor", "dimfuse"])
    for function, make, shapes in PROGRAMS:
        others = {
            name: torch.compile(function, backend=name, dynamic=True) for name in ("inductor", "dimfuse")
        }
        for shape in shapes:
            comparison = timing.compare(function, others, make(*shape))
            print_row(f"{function.__name__} {'x'.join(map(str, shape))}", comparison.shares.values())
            comparisons.append(comparison)
            cases.append({"function": function.__name__, "shape": shape, **asdict(comparison)})
    timing.print_summary(comparisons)
    save(options.json, {"machine": machine, "cases": cases})


if __name__ == "__main__":
    main()
