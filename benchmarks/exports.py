"""Exports small architectures with both of torch's ONNX exporters, and runs `dimfuse check` on each file.

The weights are random. It needs: pip install torch transformers onnxscript onnxruntime
"""

import contextlib
import io
import logging
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
import transformers
from report import options_parser, save
from transformers import AutoConfig, AutoModel

SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
TEXT = {**SMALL, "vocab_size": 100, "max_position_embeddings": 130}
DECODER = {**TEXT, "num_key_value_heads": 2, "use_cache": False}
ENCODER_DECODER = {
    **dict.fromkeys(["encoder_layers", "decoder_layers"], 1),
    **dict.fromkeys(["encoder_attention_heads", "decoder_attention_heads"], 4),
    **dict.fromkeys(["d_model", "encoder_ffn_dim", "decoder_ffn_dim"], 32),
}


class Input(NamedTuple):
    example: torch.Tensor
    dims: dict[int, str]


def tokens(length=9, name="seq"):
    return Input(torch.full((2, length), 5), {0: "batch", 1: name})


def mask(length=9, name="seq"):
    return Input(torch.ones(2, length, dtype=torch.int64), {0: "batch", 1: name})


def image(height=64, width=96):
    return {"pixel_values": Input(torch.randn(2, 3, height, width), {0: "batch", 2: "height", 3: "width"})}


class Architecture(NamedTuple):
    config: dict
    inputs: dict[str, Input]
    kind: Callable = AutoModel


SENTENCES = {"input_ids": tokens(), "attention_mask": mask()}
ARCHITECTURES = {
    "bart": Architecture(
        {**ENCODER_DECODER, "vocab_size": 100, "max_position_embeddings": 130, "use_cache": False},
        {**SENTENCES, "decoder_input_ids": tokens(6, "target")},
    ),
    "bloom": Architecture(
        {"hidden_size": 32, "n_layer": 2, "n_head": 4, "vocab_size": 100, "use_cache": False},
        SENTENCES,
    ),
    "convnext": Architecture({"hidden_sizes": [8, 12, 16, 20], "depths": [1, 1, 1, 1]}, image()),
    "dinov2": Architecture({**SMALL, "image_size": 56, "patch_size": 14}, image(70, 98)),
    "mobilenet_v2": Architecture({"depth_multiplier": 0.25, "finegrained_output": False}, image()),
    "mpnet": Architecture(TEXT, SENTENCES),
    "segformer": Architecture(
        {
            "hidden_sizes": [8, 16, 16, 32],
            "depths": [1, 1, 1, 1],
            "num_attention_heads": [1, 2, 2, 4],
            "decoder_hidden_size": 16,
        },
        image(128, 160),
        transformers.AutoModelForSemanticSegmentation,
    ),
    "swin": Architecture(
        {"embed_dim": 8, "depths": [2, 1], "num_heads": [1, 2], "window_size": 4}, image(72, 104)
    ),
    "wavlm": Architecture(
        {
            **SMALL,
            "conv_dim": [16] * 3,
            "conv_kernel": [10, 3, 3],
            "conv_stride": [5, 2, 2],
            "num_conv_pos_embeddings": 8,
            "num_conv_pos_embedding_groups": 2,
        },
        {"input_values": Input(torch.randn(2, 400), {0: "batch", 1: "samples"})},
    ),
    "modernbert": Architecture(
        {**TEXT, "local_attention": 8, "global_attn_every_n_layers": 2, "pad_token_id": 0},
        SENTENCES,
    ),
    "detr": Architecture(
        {
            **ENCODER_DECODER,
            "num_queries": 10,
            "backbone_config": transformers.ResNetConfig(
                embedding_size=8, hidden_sizes=[16, 16, 32, 32], depths=[1] * 4, out_features=["stage4"]
            ),
        },
        image(96, 128),
    ),
    "efficientnet": Architecture(
        {"width_coefficient": 0.25, "depth_coefficient": 0.3, "hidden_dim": 320, "initializer_range": 0.5},
        image(),
    ),
    "gemma2": Architecture({**DECODER, "head_dim": 16, "sliding_window": 6}, SENTENCES),
    "mixtral": Architecture(
        {**DECODER, "num_local_experts": 4, "experts_implementation": "batched_mm"}, SENTENCES
    ),
    "t5": Architecture(
        {
            "d_model": 32,
            "d_kv": 8,
            "d_ff": 48,
            "num_layers": 1,
            "num_heads": 4,
            "vocab_size": 100,
            "use_cache": False,
        },
        {**SENTENCES, "decoder_input_ids": tokens(6, "target")},
    ),
    "whisper": Architecture(
        {
            **ENCODER_DECODER,
            **dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 0),
            "vocab_size": 100,
            "num_mel_bins": 16,
            "max_source_positions": 50,
            "use_cache": False,
        },
        {
            "input_features": Input(torch.randn(2, 16, 100), {0: "batch"}),
            "decoder_input_ids": tokens(6, "target"),
        },
    ),
    "yolos": Architecture({**SMALL, "image_size": [64, 64], "num_detection_tokens": 5}, image()),
}


class FirstOutput(torch.nn.Module):
    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def export(name, dynamo, path):
    config, inputs, kind = ARCHITECTURES[name]
    torch.manual_seed(0)
    model = FirstOutput(kind.from_config(AutoConfig.for_model(name, **config)), list(inputs)).eval()
    if dynamo:
        dynamic = {"dynamic_shapes": (tuple(x.dims for x in inputs.values()),)}
    else:
        dynamic = {"dynamic_axes": {key: x.dims for key, x in inputs.items()}, "opset_version": 17}
    examples = tuple(x.example for x in inputs.values())
    with contextlib.redirect_stdout(io.StringIO()), torch.no_grad():
        torch.onnx.export(
            model, examples, path, input_names=list(inputs), output_names=["output"], dynamo=dynamo, **dynamic
        )


def main():
    parser = options_parser(__doc__)
    parser.add_argument("folder", type=Path, help="for the models; those that are there already are kept")
    parser.add_argument("names", nargs="*", default=list(ARCHITECTURES), help="some of the architectures")
    parser.add_argument("--no-check", action="store_true", help="only export")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    results = {}
    for name in options.names:
        for exporter in ("dynamo", "legacy"):
            path = options.folder / f"{name}-{exporter}.onnx"
            try:
                if not path.exists():
                    export(name, exporter == "dynamo", path)
            except Exception as error:  # The exporters' errors have no common base.
                print(f"{path.stem}: torch cannot export it: {str(error)[:300]}", flush=True)
                continue
            if not options.no_check:
                command = [sys.executable, "-m", "dimfuse", "check", path]
                done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
                results[path.stem] = {"status": done.returncode, "output": done.stdout.splitlines()}
                shown = done.stdout if done.returncode else done.stdout.splitlines()[-1]
                print(f"{path.stem}: {shown}", flush=True)
    save(options.json, results)
    sys.exit(any(result["status"] for result in results.values()))


if __name__ == "__main__":
    main()
