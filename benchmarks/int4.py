"""The product of a few rows with 4-bit weights, beside cuBLAS in bfloat16 and torch's own int4 kernel.

python benchmarks/int4.py
"""

import torch
from report import print_row
from timing import device_ms, normal, require_agreement, start

import dimfuse
from dimfuse.quantize import Int4Matrix

GROUP = 128
SIZES = [(1, 8192, 8192), (1, 4096, 4096), (1, 4096, 14336), (1, 14336, 4096)]
SIZES += [(rows, 8192, 8192) for rows in (8, 16, 32, 64, 128, 512)]


def torch_int4(k, n):
    """It has its own layout, so it gets random levels."""
    levels = torch.randint(256, (n, k // 2), dtype=torch.uint8, device="cuda")
    packed, factors = torch._convert_weight_to_int4pack(levels, 8), normal(k // GROUP, n, 2)
    return lambda x: torch._weight_int4pack_mm(x, packed, GROUP, factors)


def measure(product, rows, k, n):
    x, matrix = normal(rows, k), Int4Matrix.quantize(normal(k, n), GROUP)
    weights = matrix.dequantize()
    require_agreement(product(x, matrix), x @ weights, x.double() @ weights.double(), f"{rows} x {k} x {n}")
    cublas = min(device_ms(lambda w=w: x @ w) for w in (weights.contiguous(), weights.T.contiguous().T))
    ours, peer = device_ms(lambda: product(x, matrix)), torch_int4(k, n)
    return 1e3 * ours, 1e3 * cublas, 1e3 * device_ms(lambda: peer(x)), cublas / ours


def main():
    start()
    product = dimfuse.jit(lambda x, matrix: x @ matrix)
    print_row("rows x k x n, in us", ["dimfuse", "cuBLAS", "torch int4", "ratio"])
    for size in SIZES:
        print_row(" x ".join(map(str, size)), measure(product, *size))


if __name__ == "__main__":
    main()
