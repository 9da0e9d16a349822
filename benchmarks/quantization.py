"""Models in 8 bits, beside the same in float32 and float16: accuracy, bytes of weights, and GPU time.

"minilm" is all-MiniLM-L6-v2, which is downloaded. The others have random weights. Accuracy is the least
cosine with the float32 result, of a sentence's embedding or of a row. "ONNX" is what onnxruntime's quantiser
makes. "products" times single products: of bytes beside torch._int_mm, and through int8() beside cuBLAS in
float16. Only a GPU is timed. It needs: pip install torch onnxruntime huggingface_hub tokenizers
"""

import logging
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import torch
from onnx import numpy_helper
from onnxruntime import quantization
from report import options_parser, print_row, save
from timing import device_ms, start

import dimfuse

SENTENCES = [
    "The ferry to the island leaves every forty minutes in summer.",
    "Fusing two kernels saves a round trip to memory.",
    "Could you tell me where the nearest pharmacy is?",
    "Quarterly revenue fell by 3.5%, although exports to Brazil nearly doubled.",
    "Preheat the oven, and whisk the eggs with a pinch of salt.",
    "The defendant was acquitted on all three counts.",
    "No.",
    "She had never seen snow before, so she stood at the window all morning and forgot about her breakfast.",
]

PRODUCTS = [(rows, 4096, 4096) for rows in (1, 32, 256, 4096)]
PRODUCTS += [(128, 384, 1536), (4096, 384, 1536), (4096, 768, 3072), (4096, 3072, 768)]
INT_MM_ROWS = 17
"""The fewest that torch._int_mm takes."""


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def minilm(folder):
    """The float file, the quantised one, inputs to compare results on, and inputs to time."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    download = partial(hf_hub_download, "Xenova/all-MiniLM-L6-v2")
    tokenizer = Tokenizer.from_file(download("tokenizer.json"))
    tokenizer.enable_padding()
    ids = np.array([x.ids for x in tokenizer.encode_batch(SENTENCES)])
    inputs = [
        {"input_ids": x, "attention_mask": np.sign(x), "token_type_ids": 0 * x}
        for x in (ids, np.resize(ids[-1], (1, 128)), np.resize(ids[-1], (32, 128)))
    ]
    return download("onnx/model.onnx"), download("onnx/model_quantized.onnx"), inputs[0], inputs[1:]


def mlp(width, folder):
    """A transformer's feed-forward block."""
    text = f"""(float[rows, {width}] x) => (float[rows, {width}] y) {{
        a = LayerNormalization(x, gain) b = MatMul(a, up) c = Add(b, bias) d = Gelu(c)
        e = MatMul(d, down) y = Add(e, x) }}"""
    weights = {"up": normal(width, 4 * width), "down": normal(4 * width, width)}
    weights = {name: w / np.float32(len(w) ** 0.5) for name, w in weights.items()}
    paths = saved(text, weights | {"gain": 1 + normal(width) / 9, "bias": normal(4 * width)}, folder)
    quantization.quantize_dynamic(*paths, per_channel=True)
    return *paths, {"x": normal(64, width)}, [{"x": normal(rows, width)} for rows in (1, 4096)]


def convolutions(folder):
    """A residual block of 256 channels, quantised statically."""
    text = """(float[n, 256, h, w] x) => (float[n, 256, h, w] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, first) b = Relu(a) c = Conv<pads = [1, 1, 1, 1]>(b, second)
        d = Add(c, x) y = Relu(d) }"""
    first = normal(256, 256, 3, 3) / 48
    paths, example = saved(text, {"first": first, "second": first[::-1]}, folder), {"x": normal(2, 256, 9, 9)}

    class Reader(quantization.CalibrationDataReader):
        batches = iter([example])

        def get_next(self):
            return next(self.batches, None)

    quantization.quantize_static(*paths, Reader(), per_channel=True)
    return *paths, example, [{"x": normal(batch, 256, 28, 28)} for batch in (1, 32)]


def parsed(text, weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 20]> model {text}')
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


def saved(text, weights, folder):
    onnx.save(parsed(text, weights), folder / "float.onnx")
    return folder / "float.onnx", folder / "quantized.onnx"


SUBJECTS = {
    "minilm": minilm,
    "mlp-768": partial(mlp, 768),
    "mlp-2048": partial(mlp, 2048),
    "conv": convolutions,
}


def forms(plain, quantized):
    passes = [dimfuse.quantize.int8()]
    for label, path, options in (
        ("", plain, {}),
        ("int8(), ", plain, {"passes": passes}),
        ("ONNX, ", quantized, {}),
    ):
        for dtype in ("float32", "float16"):
            yield label + dtype, dimfuse.compile(path, dtype=dtype, **options)


def embeddings(model, inputs):
    (y,) = model(**inputs).values()
    y = (y * inputs["attention_mask"][..., None]).sum(1) if "attention_mask" in inputs else y
    rows = y.reshape(len(y), -1).astype(np.float64)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def gpu_us(model, inputs):
    on_gpu = {name: torch.from_numpy(x).cuda() for name, x in inputs.items()}
    return 1e3 * device_ms(lambda: model(**on_gpu))


def measure(name, folder, has_gpu):
    plain, quantized, example, timed = SUBJECTS[name](folder)
    sizes = ["x".join(map(str, next(iter(inputs.values())).shape[:2])) for inputs in timed]
    print_row(name, ["cosine", "MiB", *(f"us {size}" for size in sizes * has_gpu)])
    exact = None
    for label, model in forms(plain, quantized):
        result = embeddings(model, example)
        exact = result if exact is None else exact
        cosine, weights = (result * exact).sum(1).min(), model.memory().weight_bytes
        times = [gpu_us(model, inputs) for inputs in timed * has_gpu]
        print_row(f"  {label}", [f"{cosine:.4f}", weights / 2**20, *times])
        yield f"{name} {label}", {"cosine": cosine, "weight_bytes": weights, "us": times}


def product_calls(rows, k, n):
    """By name. The weights are constants for us, and lie along the depth for torch, which it likes best."""
    x, w = normal(rows, k).astype(np.float16), normal(n, k).astype(np.float16).T
    a, b = (np.clip(40 * y, -127, 127).astype(np.int8) for y in (x, w))
    network = f"(int8[rows, {k}] a) => (int32[rows, {n}] y) {{ y = MatMulInteger(a, b) }}"
    of_bytes = dimfuse.compile(parsed(network, {"b": b}))
    through_pass = dimfuse.jit(lambda x: x @ w, passes=[dimfuse.quantize.int8()])
    gpu_x, gpu_w, gpu_a, gpu_b = (torch.from_numpy(y).cuda() for y in (x, w, a, b))
    if not torch.equal(of_bytes(a=gpu_a)["y"].double(), gpu_a.double() @ gpu_b.double()):
        raise SystemExit(f"the product of bytes is wrong at {rows} x {k} x {n}")
    padded = torch.nn.functional.pad(gpu_a, (0, 0, 0, max(INT_MM_ROWS - rows, 0)))
    return {
        "bytes": lambda: of_bytes(a=gpu_a),
        "_int_mm": lambda: torch._int_mm(padded, gpu_b),
        "int8()": lambda: through_pass(gpu_x),
        "cuBLAS": lambda: gpu_x @ gpu_w,
    }


def measure_products():
    for size in PRODUCTS:
        label = " x ".join(map(str, size))
        times = {name: 1e3 * device_ms(call) for name, call in product_calls(*size).items()}
        if size == PRODUCTS[0]:
            print_row("rows x k x n, in us", times)
        print_row(f"  {label}", times.values())
        yield label, times


def main():
    parser = options_parser(__doc__)
    names = [*SUBJECTS, "products"]
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(names)}; all by default")
    options, has_gpu = parser.parse_args(), torch.cuda.is_available()
    measurements = {"machine": start()} if has_gpu else {}
    logging.disable(logging.WARNING)  # The quantiser's advice.
    for name in options.names or names:
        if name in SUBJECTS:
            with tempfile.TemporaryDirectory() as folder:
                measurements.update(measure(name, Path(folder), has_gpu))
        elif name not in names:
            parser.error(f"there is no {name!r}")
        elif has_gpu:
            measurements.update(measure_products())
    save(options.json, measurements)


if __name__ == "__main__":
    main()
