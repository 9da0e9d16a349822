"""Whole models: those of the corpus that can run, and some that are built of Paddle's layers."""

import paddle as pd
import paddle.nn.functional as fn
from paddle import nn


class Encoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.places, self.pool = nn.Embedding(20, 16), nn.Embedding(32, 16), nn.Linear(16, 3)
        self.layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 24, activation="gelu"), 2)

    def forward(self, ids):
        places = pd.cumsum(pd.ones_like(ids), 1) - 1
        mask = ((ids == 0).astype("float32") * -1e4).unsqueeze([1, 2])
        hidden = self.layers(self.words(ids) + self.places(places), mask)
        return hidden, self.pool(hidden[:, 0]).tanh()


class Decoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerDecoderLayer(16, 4, 24, normalize_before=True)

    def forward(self, x, memory):
        causal = pd.triu(pd.full([x.shape[1], x.shape[1]], float("-inf")), 1)
        hidden = self.layer(x, memory, causal)
        heads = hidden.reshape([0, 0, 2, 8])
        return hidden, fn.scaled_dot_product_attention(heads, heads, heads, is_causal=True, training=False)


class Greedy(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.cell, self.head = nn.Embedding(9, 6), nn.GRUCell(6, 8), nn.Linear(8, 9)

    def forward(self, state, steps):
        tokens = pd.zeros([state.shape[0], 1], "int64")
        for _ in range(steps):
            _, state = self.cell(self.words(tokens[:, -1]), state)
            tokens = pd.concat([tokens, self.head(state).argmax(-1, keepdim=True)], 1)
        return tokens, state


def define(case, layer, corpus):
    case("model_encoder", "i[a,3*b]:0:20", layer(lambda: Encoder()))
    case("model_decoder", "f[a,b,16] f[a,c,16]", layer(lambda: Decoder()))
    case("model_greedy", "f[a,8] i[]:b-1:b", layer(lambda: Greedy()))
    for name, inputs in {
        "llama_block": "f[a,b,32] f[a,4,c,8] f[a,4,c,8]",
        "lstm": "f[a,b,12]",
        "control_flow": "f[a,b] i[]:c-1:c",
        "ops_mix": "f[a,b] f[b] i[a,1]:0:b f[a,b]:0:1 f[]",
        "complex_ops": "f[a,b] f[b]",
    }.items():
        if corpus.is_dir():
            case(f"corpus_{name}", inputs, corpus / f"{name}.json")
