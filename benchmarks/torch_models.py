"""Whole models through torch.compile(dynamic=True), against eager torch. They have random bfloat16 weights.

A time is the median wall time of one synchronised call. It needs: pip install torch transformers
"""

import copy

import torch
import transformers
from report import options_parser, print_row, save
from timing import DEVICE, median_ms, require_agreement, start, wall_ms

# The first size decides what torch specialises on, so it has no 1.
SIZES = [(8, 77), (1, 16), (1, 128), (32, 384)]


def small_llama():
    widths = {"vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536}
    counts = {"num_hidden_layers": 30, "num_attention_heads": 9, "num_key_value_heads": 3}
    return transformers.LlamaModel(transformers.LlamaConfig(**widths, **counts, use_cache=False))


MODELS = {"bert-base": lambda: transformers.BertModel(transformers.BertConfig()), "llama": small_llama}


def least_ms(model, tokens):
    """Of three medians, since other work on the host slows both sides."""
    return min(median_ms(lambda: model(tokens)) for _ in range(3))


def measure(name):
    eager = MODELS[name]().eval().to(DEVICE, torch.bfloat16)
    exact, ours = copy.deepcopy(eager).double(), torch.compile(eager, backend="dimfuse", dynamic=True)
    batches = {size: torch.randint(eager.config.vocab_size, size, device=DEVICE) for size in SIZES}
    first_calls_s = sum(wall_ms(lambda x=tokens: ours(x)) for tokens in batches.values()) / 1e3
    measurements = {f"{name} first_calls_s": first_calls_s}
    for size, tokens in batches.items():
        require_agreement(*(model(tokens).last_hidden_state for model in (ours, eager, exact)))
        theirs, mine = (least_ms(model, tokens) for model in (eager, ours))
        measurements[label := f"{name} {size}"] = {"eager": theirs, "dimfuse": mine}
        print_row(label, [theirs, mine, theirs / mine])
    print(f"first calls: {first_calls_s:.0f} s", flush=True)
    return measurements


def main():
    parser = options_parser(__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)}; all by default")
    options = parser.parse_args()
    measurements = {"machine": start()}
    print_row("", ["eager ms", "dimfuse ms", "speed-up"])
    for name in options.models or MODELS:
        measurements |= measure(name)
    save(options.json, measurements)


if __name__ == "__main__":
    main()
