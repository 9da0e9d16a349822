"""The model that the notebooks study."""

import numpy as np
import onnx.parser
from onnx import ModelProto, numpy_helper

_LAYERS, _WIDTH, _HEADS = 6, 384, 12


def minilm() -> str | ModelProto:
    """The path of all-MiniLM-L6-v2, or a model of its architecture if it cannot be downloaded."""
    try:
        from huggingface_hub import hf_hub_download

        return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except (ImportError, OSError) as error:
        print(f"No download ({type(error).__name__}), so this is MiniLM with random weights.")
        return random_minilm()


def random_minilm() -> ModelProto:
    random, weights = np.random.default_rng(0), []

    def weight(*shape: int) -> str:
        values = (random.random(shape, np.float32) - 0.5) / 10
        weights.append(numpy_helper.from_array(values, f"weight{len(weights)}"))
        return weights[-1].name

    def linear(y: str, x: str, inputs: int = _WIDTH, outputs: int = _WIDTH) -> str:
        return (
            f"{y}_product = MatMul({x}, {weight(inputs, outputs)}) {y} = Add({y}_product, {weight(outputs)})"
        )

    def normed_sum(y: str, a: str, b: str) -> str:
        gain, shift = weight(_WIDTH), weight(_WIDTH)
        return f"{y}_sum = Add({a}, {b}) {y} = LayerNormalization({y}_sum, {gain}, {shift})"

    def heads(y: str, x: str, order: list[int]) -> str:
        split = f"{y}_split = Reshape({y}_flat, split_heads)"
        return f"{linear(f'{y}_flat', x)} {split} {y} = Transpose<perm = {order}>({y}_split)"

    def layer(n: int) -> str:
        return f"""
            {heads(f"q{n}", f"x{n}", [0, 2, 1, 3])}
            {heads(f"k{n}", f"x{n}", [0, 2, 3, 1])}
            {heads(f"v{n}", f"x{n}", [0, 2, 1, 3])}
            scores{n} = MatMul(q{n}, k{n})
            scaled{n} = Mul(scores{n}, scale)
            masked{n} = Add(scaled{n}, penalty)
            attention{n} = Softmax(masked{n})
            mixed{n} = MatMul(attention{n}, v{n})
            turned{n} = Transpose<perm = [0, 2, 1, 3]>(mixed{n})
            context{n} = Reshape(turned{n}, join_heads)
            {linear(f"attended{n}", f"context{n}")}
            {normed_sum(f"y{n}", f"attended{n}", f"x{n}")}
            {linear(f"up{n}", f"y{n}", outputs=4 * _WIDTH)}
            activated{n} = Gelu(up{n})
            {linear(f"down{n}", f"activated{n}", inputs=4 * _WIDTH)}
            {normed_sum(f"x{n + 1}", f"down{n}", f"y{n}")}"""

    tokens = "int64[batch_size, sequence_length]"
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 20]>
        minilm ({tokens} input_ids, {tokens} attention_mask, {tokens} token_type_ids) => (last_hidden_state)
        <
            int64[1] start = {{0}}, int64[2] middle = {{1, 2}}, int64[3] join_heads = {{0, 0, {_WIDTH}}},
            int64[4] split_heads = {{0, 0, {_HEADS}, {_WIDTH // _HEADS}}},
            float one = {{1}}, float large = {{10000}}, float scale = {{{(_WIDTH // _HEADS) ** -0.5}}}
        > {{
            words = Gather({weight(30522, _WIDTH)}, input_ids)
            kinds = Gather({weight(2, _WIDTH)}, token_type_ids)
            embedded = Add(words, kinds)
            length = Shape<start = 1>(input_ids)
            positions = Slice({weight(512, _WIDTH)}, start, length)
            {normed_sum("x0", "embedded", "positions")}
            mask = Unsqueeze(attention_mask, middle)
            kept = Cast<to = 1>(mask)
            dropped = Sub(kept, one)
            penalty = Mul(dropped, large)
            {"".join(map(layer, range(_LAYERS)))}
            last_hidden_state = Identity(x{_LAYERS})
        }}""")
    model.graph.initializer.extend(weights)
    return model
