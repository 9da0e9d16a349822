"""ONNX's Attention beside torch's scaled_dot_product_attention, in microseconds on the GPU.

torch runs once with the kernel of its own choice, and once without cuDNN.
"""

import onnx.parser
import torch
from report import options_parser, print_row, save
from timing import device_ms, normal, start
from torch.nn.attention import SDPBackend, sdpa_kernel

import dimfuse

WITHOUT_CUDNN = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]
TYPES = {"bfloat16": torch.bfloat16, "float": torch.float32}

# The type; the batch, query heads, key heads, queries, keys and width; and the mask.
CASES = [
    ("bfloat16", (32, 12, 12, 384, 384, 64), "none"),
    ("bfloat16", (32, 12, 12, 384, 384, 64), "given"),
    ("bfloat16", (1, 12, 12, 128, 128, 64), "none"),
    ("bfloat16", (32, 9, 3, 384, 384, 64), "causal"),
    ("bfloat16", (4, 32, 32, 4096, 4096, 128), "causal"),
    ("bfloat16", (2, 32, 8, 2048, 2048, 128), "given"),
    ("bfloat16", (8, 32, 8, 1, 4096, 128), "none"),
    ("bfloat16", (4, 8, 8, 2048, 2048, 256), "none"),
    ("float", (32, 12, 12, 384, 384, 64), "none"),
]


def model_of(dtype, heads, key_heads, width, mask):
    inputs = f"{dtype}[b, s, {heads * width}] q, " + ", ".join(
        f"{dtype}[b, t, {key_heads * width}] {name}" for name in "kv"
    )
    declared, used = (f", {dtype}[b, 1, s, t] mask", ", mask") if mask == "given" else ("", "")
    options = f"q_num_heads = {heads}, kv_num_heads = {key_heads}, is_causal = {int(mask == 'causal')}"
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 23]> attention ({inputs}{declared}) => (y)'
        f"{{ y = Attention<{options}>(q, k, v{used}) }}"
    )


def operands(dtype, batch, heads, key_heads, rows, keys, width, mask):
    """A mask that is given is a causal one, as a tensor."""
    shapes = {"q": (rows, heads * width), "k": (keys, key_heads * width), "v": (keys, key_heads * width)}
    tensors = {name: normal(batch, *shape, dtype=dtype) for name, shape in shapes.items()}
    if mask == "given":
        tensors["mask"] = normal(batch, 1, rows, keys, dtype=dtype).fill_(-torch.inf).triu(1)
    return tensors


def in_torch(tensors, width, causal, repeats):
    """A call of torch's function. Only its flash kernel and cuDNN's take fewer key heads."""
    q, k, v = (tensors[name].unflatten(2, (-1, width)).transpose(1, 2) for name in "qkv")
    if repeats and k.shape[1] < q.shape[1]:
        k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    return lambda: torch.nn.functional.scaled_dot_product_attention(
        q, k, v, tensors.get("mask"), is_causal=causal, enable_gqa=k.shape[1] < q.shape[1]
    )


def measure(dtype, sizes, mask):
    _, heads, key_heads, _, _, width = sizes
    model = dimfuse.compile(model_of(dtype, heads, key_heads, width, mask))
    tensors = operands(TYPES[dtype], *sizes, mask)
    theirs = in_torch(tensors, width, mask == "causal", repeats=mask == "given")
    wide = in_torch({name: x.float() for name, x in tensors.items()}, width, mask == "causal", repeats=True)()
    result = model(**tensors)["y"].unflatten(2, (-1, width)).transpose(1, 2)
    error, their_error = ((x - wide).norm() / wide.norm() for x in (result, theirs()))
    if not error <= max(2 * their_error, 1e-5):
        raise SystemExit(f"{dtype} {sizes} is off by {error:.2e}, and torch by {their_error:.2e}")
    times = {"dimfuse": device_ms(lambda: model(**tensors)), "torch": device_ms(theirs)}
    with sdpa_kernel(WITHOUT_CUDNN):
        return {**times, "no cuDNN": device_ms(theirs)}


def main():
    options = options_parser(__doc__).parse_args()
    measurements = {"machine": start()}
    print_row("", ["type", "mask", "dimfuse", "torch", "no cuDNN"])
    for dtype, sizes, mask in CASES:
        times = measurements[f"{dtype} {sizes} {mask}"] = measure(dtype, sizes, mask)
        print_row(str(sizes), [dtype, mask, *(1000 * ms for ms in times.values())])
    save(options.json, measurements)


if __name__ == "__main__":
    main()
