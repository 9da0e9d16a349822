"""Whole models loaded from ONNX, against eager torch in the same precision. The weights are random.

A time is the median wall time of one synchronised call, with inputs and results on the GPU. float32 is true
float32 on both sides: TF32 is off. "new size" is how much longer the first call at a size takes than later
ones, at worst over ten sizes, after `warm_up`. It needs: pip install torch torchvision transformers
"""

import copy
import io
import random
import statistics
import warnings
from collections.abc import Callable
from typing import NamedTuple

import onnx
import torch
import torchvision
import transformers
from report import options_parser, print_row, save
from timing import DEVICE, median_ms, require_agreement, start, wall_ms

import dimfuse


class Bert(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = transformers.BertModel(transformers.BertConfig(), add_pooling_layer=False)

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids, attention_mask).last_hidden_state


def sentences(batch, seq):
    lengths = torch.randint(seq // 2 + 1, seq + 1, (batch, 1))
    return {
        "input_ids": torch.randint(30000, (batch, seq)),
        "attention_mask": (torch.arange(seq) < lengths).long(),
    }


def images(batch, height, width):
    return {"images": torch.randn(batch, 3, height, width)}


class Subject(NamedTuple):
    build: Callable
    inputs: Callable
    axes: dict[int, str]
    sizes: list[tuple[int, ...]]
    ranges: list[tuple[int, int]]


def vision(build):
    sizes, ranges = [(1, 224, 224), (32, 224, 224)], [(1, 32), (128, 384), (128, 384)]
    return Subject(build, images, {0: "batch", 2: "height", 3: "width"}, sizes, ranges)


SUBJECTS = {
    "bert-base": Subject(Bert, sentences, {0: "batch", 1: "seq"}, [(1, 128), (32, 128)], [(1, 32), (8, 512)]),
    "resnet-50": vision(torchvision.models.resnet50),
    "mobilenet-v2": vision(torchvision.models.mobilenet_v2),
    "convnext-tiny": vision(torchvision.models.convnext_tiny),
}


def exported(module, subject):
    inputs, file = subject.inputs(2, *subject.sizes[0][1:]), io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module, tuple(inputs.values()), file, input_names=list(inputs), output_names=["result"],
            dynamic_axes=dict.fromkeys(inputs, subject.axes), opset_version=18, dynamo=False,
        )  # fmt: skip
    return onnx.load_from_string(file.getvalue())


def on_gpu(inputs, dtype):
    return {name: x.to(DEVICE, dtype if x.is_floating_point() else None) for name, x in inputs.items()}


def compare(module, model, inputs, dtype):
    """Times of eager and of dimfuse, once their results agree."""
    exact = copy.deepcopy(module).to(DEVICE, torch.float64)(*on_gpu(inputs, torch.float64).values())
    eager, theirs, ours = (
        copy.deepcopy(module).to(DEVICE, dtype),
        on_gpu(inputs, dtype),
        on_gpu(inputs, torch.float32),
    )
    require_agreement(model(**ours)["result"], eager(*theirs.values()), exact)
    return median_ms(lambda: eager(*theirs.values())), median_ms(lambda: model(**ours))


def new_size_ms(model, subject):
    delays, draw = [], random.Random(0)
    for _ in range(10):
        inputs = on_gpu(subject.inputs(*(draw.randint(*span) for span in subject.ranges)), torch.float32)
        delays.append(wall_ms(lambda x=inputs: model(**x)) - median_ms(lambda x=inputs: model(**x), 3))
    return delays


def main():
    parser = options_parser(__doc__)
    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help=f"of {', '.join(SUBJECTS)}; all by default"
    )
    parser.add_argument("--dtype", action="append", choices=["float32", "float16", "bfloat16"])
    parser.add_argument("--new-sizes", action="store_true", help="also warm up, and time first calls")
    options = parser.parse_args()
    measurements = {"machine": start()}
    torch.backends.cudnn.allow_tf32 = False
    print_row("", ["eager ms", "dimfuse ms", "speed-up"])
    for name in options.models or SUBJECTS:
        subject = SUBJECTS[name]
        module = subject.build().eval()
        proto = exported(module, subject)
        for dtype in options.dtype or ["float32", "float16"]:
            model = dimfuse.compile(proto, "cuda", dtype=dtype)
            for size in subject.sizes:
                eager, ours = compare(module, model, subject.inputs(*size), getattr(torch, dtype))
                measurements[label := f"{name} {dtype} {size}"] = {"eager": eager, "dimfuse": ours}
                print_row(label, [eager, ours, eager / ours])
            if options.new_sizes:
                ranges = dict(zip(subject.axes.values(), subject.ranges, strict=True))
                seconds, delays = (
                    wall_ms(lambda m=model, r=ranges: m.warm_up(r)) / 1e3,
                    new_size_ms(model, subject),
                )
                measurements[f"{name} {dtype} new sizes"] = {"warm_up_s": seconds, "delays_ms": delays}
                median, worst = statistics.median(delays), max(delays)
                print(
                    f"warm_up: {seconds:.0f} s; new size: {median:.0f} ms, at worst {worst:.0f}", flush=True
                )
    save(options.json, measurements)


if __name__ == "__main__":
    main()
