"""Writes docs/supported-ops.md from the registries: `python tests/support/op_tables.py`. It needs torch."""

import textwrap
from pathlib import Path

import numpy as np

from dimfuse.lowering.gradients.registry import NO_GRADIENT
from dimfuse.shapes.discovery import import_all
from dimfuse.shapes.from_numpy.recording import _IMPLEMENTATIONS
from dimfuse.shapes.from_onnx import registry as onnx_rules
from dimfuse.shapes.from_onnx.flow.registry import handled_ops
from dimfuse.shapes.from_paddle import ops as paddle_ops
from dimfuse.shapes.from_paddle import registry as paddle_rules
from dimfuse.shapes.registry import op_names

PAGE = Path(__file__).resolve().parents[2] / "docs" / "supported-ops.md"

# A rule tells only as it runs that its result is opaque. onnx's node tests check the first list.
_STANDARD = """
    Adagrad Adam BitCast CastMap CategoryMapper DFT DequantizePacked Det DictVectorizer FeatureVectorizer
    FlexAttention Gradient GroupedMatMul ImageDecoder Imputer LabelEncoder LinearAttention LinearClassifier
    LinearRegressor MaxRoiPool MelWeightMatrix Momentum Normalizer OneHotEncoder Pack RegexFullMatch STFT
    SVMClassifier SVMRegressor StringConcat StringNormalizer StringSplit TfIdfVectorizer TreeEnsemble
    TreeEnsembleClassifier TreeEnsembleRegressor Unpack ZipMap
"""
_MICROSOFT = """
    BiasDropout BiasSoftmax CausalConvWithState DecoderMaskedMultiHeadAttention DecoderMaskedSelfAttention
    FusedMatMulActivation GatedAdd GatedDeltaNet GatedRMSNorm GatedRelativePositionBias GemmFloat8
    GemmaRotaryEmbedding LinearAttention LinearAttentionGate LongformerAttention MRotaryEmbedding
    MatMulBlockQuantizedFp4Weight MatMulBlockQuantizedFp8Weight MoE PackedAttention PackedMultiHeadAttention
    PagedAttention QMoE QOrderedAttention QOrderedGelu QOrderedLayerNormalization QOrderedMatMul
    RelativePositionBias RemovePadding RestorePadding SparseAttention VarlenCausalConvWithState
"""
STANDARD_SHAPES_ONLY, MICROSOFT_SHAPES_ONLY = {*_STANDARD.split()}, {*_MICROSOFT.split()}

HEAD = """\
# Supported ops

An op that *runs* has exact shapes, and runs on the GPU and on the CPU. One with *shapes only* serves `infer`;
`compile` refuses a model whose outputs need it. [A custom op](custom-ops.md) adds one that is missing.

`python tests/support/op_tables.py` writes this page from the registries.
"""


def onnx_ops(*domains):
    """Those of `domains`, or else of the standard's own."""
    ruled = *onnx_rules.translated_ops(), *handled_ops()
    return {op for domain, op in ruled if (domain in domains if domains else not domain.startswith("com."))}


def onnx_section():
    return _section(
        "ONNX",
        f"The standard ops at opsets {onnx_rules.OLDEST_OPSET} to {onnx_rules.NEWEST_OPSET}, with"
        " `ai.onnx.ml` and the preview domains."
        " Some [forms of them](onnx-ops.md#forms-that-do-not-run) do not run.",
        {"Run": onnx_ops() - STANDARD_SHAPES_ONLY, "Shapes only": STANDARD_SHAPES_ONLY},
    )


def microsoft_section():
    return _section(
        "ONNX: com.microsoft",
        "What onnxruntime's optimiser, quantiser and GenAI builder write."
        " [Their limits](onnx-ops.md#commicrosoft).",
        {
            "Run": onnx_ops("com.microsoft") - MICROSOFT_SHAPES_ONLY,
            "Shapes only": MICROSOFT_SHAPES_ONLY,
            "Shapes only, in com.microsoft.nchwc": onnx_ops("com.microsoft.nchwc"),
        },
    )


def paddle_section():
    import_all(paddle_ops)
    ops = {*paddle_rules.translated_ops()}
    modules = {op: paddle_rules.rule_for(op).translate.__module__ for op in ops}
    shapes_only = {op for op in ops if modules[op].endswith(".shapes_only")}
    return _section(
        "Paddle",
        "An op in place, such as `add_`, is listed under its plain name. `if` and `while` run too."
        " [Their limits](paddle.md#limits).",
        {"Run": ops - shapes_only, "Shapes only": shapes_only},
    )


def torch_section():
    from dimfuse.shapes.from_torch import decompositions as rewritten
    from dimfuse.shapes.from_torch.call import TRANSLATIONS

    def names(overloads):
        return {x.removeprefix("aten::").partition(".")[0] for x in overloads}

    # By name, since what torch makes of these lists depends on its version.
    by_torch = f"{rewritten._POINTWISE} {rewritten._LAYERS} {rewritten._REDUCTIONS} {rewritten._ARRANGEMENTS}"
    by_us = names(op.name() for op in (*rewritten.LOSSES, *rewritten.DISTRIBUTIONS))
    return _section(
        "torch",
        "The ATen ops that [the back end](torch.md#how-a-graph-runs) compiles. Any other runs in torch, and"
        " so do some forms of these. torch itself breaks many more into them, such as `linear`.",
        {
            "Translated": names(x for x in TRANSLATIONS if x.startswith(("aten::", "prims::"))),
            "Decomposed into those": {*by_torch.split(), *by_us},
            "Backward ops that are decomposed, by their forward op": rewritten._GRADIENTS.split(),
        },
    )


def numpy_section():
    def names(module):
        traced = {*map(id, _IMPLEMENTATIONS)}  # Not all that a module holds can be hashed.
        return {name for name, x in vars(module).items() if name[0] != "_" and id(x) in traced}

    return _section(
        "NumPy",
        "What [`jit`](jit.md#what-is-traced) traces, beside operators, indexing, the usual methods of arrays"
        " and [`dimfuse.ops`](ops.md).",
        {"Functions": names(np), "In linalg": names(np.linalg), "Methods of ufuncs": names(np.ufunc)},
    )


def core_section():
    return _section(
        "Core",
        "What every front end translates to, and what a device plug-in is asked to run."
        " [Their meaning](core-ops.md).",
        {"With a gradient": op_names() - {*NO_GRADIENT}, "Without": op_names() & {*NO_GRADIENT}},
    )


SECTIONS = onnx_section, microsoft_section, paddle_section, torch_section, numpy_section, core_section


def _section(title, introduction, lists):
    paragraphs = [f"## {title}", _filled(introduction)]
    for label, ops in lists.items():
        paragraphs.append(f"**{label}** ({len(ops)})\n\n```text\n{_filled(' '.join(sorted(ops)))}\n```")
    return "\n\n".join(paragraphs) + "\n"


def _filled(text):
    return textwrap.fill(text, 110, break_on_hyphens=False, break_long_words=False)


if __name__ == "__main__":
    PAGE.write_text("\n".join([HEAD, *(section() for section in SECTIONS)]), encoding="utf-8")
