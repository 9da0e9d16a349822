"""Each op that computes, against onnxruntime."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper

from dimfuse import compile
from support.onnx_models import Computed, Fixed, assert_agrees, ints, one_node

random = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    return np.asarray(2 * random.standard_normal(shape), dtype)


def integers(*shape, dtype=np.int32, low=-9):
    return random.integers(low, 9, shape).astype(dtype)


def case(op, *operands, **options):
    return op, operands, options


X, ROW, IMAGES = floats(3, 4, 5), floats(5), floats(2, 6, 3, 4)
HALF = X.astype(np.float16)
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, 0.5, 1.5, -2.5, 100, -100], np.float32)
WHOLE, DIVISORS = integers(4, 6), np.array([-3, -2, -1, 1, 2, 5], np.int32)
FLAGS, BYTES = X > 0, integers(3, 5, dtype=np.uint8, low=0)
CHANNELS = [floats(6), floats(6), floats(6), np.abs(floats(6))]

FUNCTIONS = """Neg Abs Sign Exp Log Sqrt Erf Sigmoid Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh
    Atanh Floor Ceil Round IsNaN IsInf Reciprocal Identity"""
ACTIVATIONS = (
    "Relu Gelu LeakyRelu ThresholdedRelu Elu Selu Celu HardSigmoid HardSwish Softplus Softsign Mish Shrink"
)
PAIRS = "Add Sub Mul Div Equal Less LessOrEqual Greater GreaterOrEqual Max Min"
REDUCTIONS = "Sum Prod Max Min Mean LogSumExp LogSum L1 L2 SumSquare"

CASES = [
    *(case(op, X) for op in f"{FUNCTIONS} {ACTIVATIONS}".split()),
    *(case(op, SPECIAL) for op in ("IsNaN", "IsInf", "Round", "Floor", "Softplus", "Sigmoid", "Relu", "Elu")),
    *(case(op, HALF) for op in ("Softplus", "Selu", "HardSwish", "Gelu", "Softmax", "ReduceL2")),
    *(case(op, a, b) for op in PAIRS.split() for a, b in ((X, ROW), (WHOLE, DIVISORS))),
    *(case(op, FLAGS, ROW > 0) for op in ("And", "Or", "Xor")),
    *(case(op, WHOLE, DIVISORS) for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Mod")),
    *(case(op, X, ROW, floats(4, 1)) for op in ("Sum", "Mean", "Max", "Min")),
    *(
        case(op, X, alpha=0.7)
        for op in ("LeakyRelu", "ThresholdedRelu", "Elu", "Selu", "Celu", "HardSigmoid")
    ),
    *(case("IsInf", SPECIAL, detect_negative=n, detect_positive=p) for n, p in ((0, 1), (1, 0), (0, 0))),
    *(case("BitShift", BYTES, BYTES[0] % 8, direction=way) for way in ("LEFT", "RIGHT")),
    case("Not", FLAGS),
    case("BitwiseNot", WHOLE),
    case("Where", FLAGS, ROW, floats(4, 1)),
    case("Mod", WHOLE, DIVISORS, fmod=1),
    case("Mod", X, ROW, fmod=1),
    case("Pow", X, Fixed(np.float32(2))),
    case("Pow", X, integers(5, low=0) % 4),
    case("Pow", WHOLE, Fixed(np.float32(2))),
    case("Pow", WHOLE, ints(3)),
    case("Clip", X, min=-1.0, max=0.5, opset=9),
    case("Clip", X, np.float32(1), np.float32(-1)),
    case("Clip", WHOLE, None, np.int32(3)),
    *(case("Cast", X, to=to) for to in (TensorProto.INT32, TensorProto.BOOL, TensorProto.FLOAT16)),
    case("CastLike", WHOLE, ROW),
    case("Dropout", X, opset=7),
    case("Dropout", X, Fixed(np.float32(0.5)), Fixed(np.False_), outputs=2),
    case("PRelu", X, ROW),
    case("Gelu", X, approximate="tanh"),
    case("Swish", X, alpha=1.5, opset=24),
    case("Shrink", X, bias=0.25, lambd=1.0),
    # Reductions
    *(case(f"Reduce{name}", np.abs(X), ints([0, -1]), keepdims=0) for name in REDUCTIONS.split()),
    *(case(f"Reduce{name}", np.abs(X), axes=[1], opset=11) for name in REDUCTIONS.split()),
    *(case(f"Reduce{name}", np.abs(ROW), noop_with_empty_axes=1) for name in REDUCTIONS.split()),
    *(case(f"Reduce{name}", WHOLE, ints([1])) for name in ("Sum", "Mean", "Max", "L1", "L2")),
    *(case(f"Reduce{name}", floats(2, 0), ints([1])) for name in ("Sum", "Prod", "Max", "Min", "L2")),
    case("ReduceSum", X),
    *(
        case(op, WHOLE // 4, axis=-1, select_last_index=last)
        for op in ("ArgMax", "ArgMin")
        for last in (0, 1)
    ),
    case("ArgMax", X, keepdims=0),
    case("GlobalAveragePool", IMAGES),
    case("GlobalMaxPool", IMAGES),
    # Layers
    *(case(op, X, opset=opset) for op in ("Softmax", "LogSoftmax") for opset in (11, 13)),
    case("Softmax", X, axis=0),
    case("LayerNormalization", X, ROW, floats(5), epsilon=0.1),
    case("LayerNormalization", X, floats(4, 5), axis=1, outputs=3),
    case("LayerNormalization", HALF, ROW.astype(np.float16)),
    case("RMSNormalization", X, ROW, opset=23),
    case("InstanceNormalization", IMAGES, *CHANNELS[:2]),
    case("GroupNormalization", IMAGES, *CHANNELS[:2], num_groups=3),
    case("BatchNormalization", IMAGES, *CHANNELS),
    case("BatchNormalization", floats(3, 6), *CHANNELS, opset=7),
    *(case("LpNormalization", X * (floats(3, 1, 5) > 0), axis=1, p=p) for p in (1, 2)),
    *(
        case("MatMul", a, b)
        for a, b in ((X, floats(5, 2)), (X, ROW), (floats(4), X), (ROW, ROW), (WHOLE, WHOLE.T))
    ),
    case("MatMul", floats(2, 1, 3, 4), X),
    case("MatMul", floats(2, 0), floats(0, 3)),
    case("Gemm", floats(3, 4), floats(4, 5)),
    case("Gemm", floats(4, 3), floats(5, 4), ROW, alpha=0.5, beta=2.0, transA=1, transB=1),
    case("Gemm", floats(3, 4), floats(4, 5), np.float32("nan"), beta=0.0),
    # Creation
    case("Constant", value=numpy_helper.from_array(floats(9, 9))),
    case("Constant", value_ints=[1, 2]),
    case("Constant", value_float=0.5),
    case("ConstantOfShape", Computed([2, 3])),
    case("ConstantOfShape", ints([]), value=numpy_helper.from_array(np.array([7], np.int32))),
    *(
        case("Shape", X, **ends)
        for ends in ({}, {"start": -2}, {"start": 1, "end": 9}, {"start": 2, "end": 1})
    ),
    case("Size", X),
    case("Range", *(Fixed(np.float32(x)) for x in (1, -2.1, -0.25))),
    case("Range", *(Fixed(np.int32(x)) for x in (1, 200, 2))),
    case("EyeLike", WHOLE, k=1, dtype=TensorProto.FLOAT),
    case("Trilu", X),
    case("Trilu", X, np.int64(-1), upper=0),
    case("OneHot", integers(3, 4, dtype=np.int64), Computed(5), floats(2), axis=1),
    case("OneHot", np.abs(X), Fixed(np.array([3], np.float32)), floats(2)),
    # Older spellings of the ops that test_onnx_shapes.py draws
    case("Slice", X, starts=[1, -3], ends=[2**31, -1], axes=[0, 2], opset=9),
    case("Squeeze", floats(1, 3, 1), axes=[0, -1], opset=11),
    case("Squeeze", Fixed(floats(1, 3, 1))),
    case("Unsqueeze", X, axes=[0, -1], opset=11),
    case("Split", X, split=[1, 4], axis=2, outputs=2, opset=11),
    case("Pad", X, pads=[0, 1, 2, 1, 0, -1], value=1.5, opset=9),
    case("Split", floats(70), ints([1] * 70), outputs=70),
]


@pytest.mark.parametrize(("op", "operands", "options"), CASES, ids=[op for op, _, _ in CASES])
def test_op_agrees_with_onnxruntime(op, operands, options):
    assert_agrees(op, *operands, **options)


@pytest.mark.parametrize("a", [floats(4), floats(2, 4, 3)])
def test_gemm_takes_any_rank_from_opset_29(a):
    """onnxruntime lacks this opset."""
    b = floats(5, 4)
    model, feeds = one_node("Gemm", [a, b, ROW], {"transA": 1, "transB": 1}, 29, 1)
    expected = (a.mT if a.ndim > 1 else a) @ b.T + ROW
    np.testing.assert_allclose(compile(model, "cpu")(**feeds)["y0"], expected, atol=1e-5, strict=True)
