"""Elementwise ops, activations, reductions, products, norms and losses."""

import paddle as pd
import paddle.incubate.nn.functional as fused
import paddle.nn.functional as fn
from paddle import _C_ops as ops


def each(module, names):
    return lambda *operands: [getattr(module, name)(*operands) for name in names.split()]


def define(case, **_):
    any_floats = "exp expm1 erf sin cos tan atan sinh cosh tanh asinh abs sign square floor ceil trunc round"
    case("unary", "f[a,b]", each(pd, f"{any_floats} reciprocal neg"))
    case(
        "unary_of_fractions", "f[a,b]:0:1", each(pd, "log log1p log2 log10 sqrt rsqrt asin acos atanh logit")
    )
    case("unary_of_integers", "i[a,b]:1:9", each(pd, "exp log abs sign square bitwise_not sqrt sin floor"))
    case("unary_with_options", "f[a]:1:4", lambda x: [pd.acosh(x), pd.round(x * 7, 1), pd.logit(x / 4, 0.3)])
    case("rounding_ties", "i[a,b]:-9:9", lambda x: pd.round(x.astype("float32") / 2))
    case("not_finite", "f[a,b]", lambda x: each(pd, "isnan isinf isfinite nan_to_num")(x.log() / x.floor()))
    comparisons = "equal not_equal less_than less_equal greater_than greater_equal"
    arithmetic = f"add subtract multiply divide maximum minimum floor_divide remainder {comparisons}"
    case("binary", "f[a,b] f[b]", each(pd, f"{arithmetic} fmax fmin heaviside"))
    case("atan2", "f[3,4] f[4]", pd.atan2)
    case(
        "binary_of_integers",
        "i[a,b]:-9:9 i[a,1]:-4:0",
        each(pd, f"{arithmetic} bitwise_and bitwise_or bitwise_xor"),
    )
    case("integer_quotient", "i[a,b]:-9:9 i[b]:1:4", lambda x, y: [ops.divide(x, y), ops.trunc_divide(x, y)])
    case("promotion", "f[a,b] d[b] d[]", lambda x, y, z: [x + y, y * x, x > y, x + z, pd.where(x > 0, x, y)])
    case(
        "logic", "b[a,b] b[b]", lambda x, y: [each(pd, "logical_and logical_or logical_xor")(x, y), ~x, x & y]
    )
    case(
        "logic_of_floats", "f[a]", lambda x: [pd.logical_not(x.floor()), pd.logical_and(x.floor(), x.ceil())]
    )
    case(
        "shifts", "j[a,b]:-99:99 j[b]:0:5", lambda x, y: [x << y, x >> y, pd.bitwise_right_shift(x, y, False)]
    )
    case("powers", "f[a,b]:0:3 f[b] i[a]", lambda x, y, i: [x**y, x**2.5, y**3, i**2, 2**y])
    case("scale", "f[a,b] f[1]", lambda x, s: [1 - x / 3, pd.scale(x, 2.0, 1.5, False), pd.scale(x, s, 0.5)])
    case(
        "scale_of_integers",
        "i[a,b]:-9:9",
        lambda x: [x * 3 - 1, pd.scale(x, 2.5, 1.5), x * 0.5, x / 2, x // 2],
    )
    case("increment", "f[1]", lambda x: ops.increment(x * 2, 3.0))
    case("add_n", "f[a,b] f[a,b]", lambda x, y: pd.add_n([x, y, x]))
    case("casts", "f[a,b]", lambda x: [x.astype(t) for t in ("int32", "bool", "float64", "float16", "int8")])
    case("choices", "f[a,b] f[b]", lambda x, y: [pd.where(x > y, x, y), pd.masked_fill(x, y > 0, 7.0)])
    case("lerp", "f[a,b] f[b]", lambda x, y: pd.lerp(x, y, 0.25))
    case("closeness", "f[a,b]", lambda x: [f(x, x * 1.1, 0.05, 0.1) for f in (pd.isclose, pd.allclose)])
    case(
        "clip",
        "f[a,b] f[] i[a]",
        lambda x, s, i: [x.clip(-1, 1), x.clip(min=s), x.clip(max=0), i.clip(min=0)],
    )

    plain = "relu relu6 hardswish swish silu softsign gelu leaky_relu elu celu selu hardsigmoid hardshrink"
    more = "softshrink thresholded_relu softplus mish log_sigmoid tanhshrink hardtanh sigmoid"
    case("activations", "f[a,b]:-8:8", each(fn, f"{plain} {more}"))
    case(
        "activations_with_options",
        "f[a,b]:-8:8",
        lambda x: [
            fn.gelu(x, True),
            fn.leaky_relu(x, 0.3),
            fn.elu(x, 0.5),
            fn.celu(x, 2.0),
            fn.selu(x, 1.5, 0.7),
            fn.hardsigmoid(x, 0.1, 0.4),
            fn.softplus(x, 2.0, 3.0),
            fn.thresholded_relu(x, 0.5, -1.0),
            pd.stanh(x),
            fn.softshrink(x, 2.0),
            fn.hardtanh(x, -2.0, 3.0),
        ],
    )
    case(
        "prelu",
        "f[a,3,b,3] f[3] f[1]",
        lambda x, w, one: [fn.prelu(x, w), fn.prelu(x, w, "NHWC"), fn.prelu(x, one)],
    )
    case("gates", "f[a,4] f[a,4]", lambda x, y: [ops.swiglu(x, None), ops.swiglu(x, y), fn.glu(x)])
    case("maxout", "f[a,6,b,4]", lambda x: [fn.maxout(x, 3), fn.maxout(x, 2, 3)])
    case(
        "dropout",
        "f[a,b]",
        lambda x: [
            fn.dropout(x, 0.25, training=False, mode=mode)
            for mode in ("upscale_in_train", "downscale_in_infer")
        ],
    )

    for name in ("sum", "mean", "max", "min", "amax", "amin", "prod", "logsumexp", "nansum"):
        f = getattr(pd, name)
        case(
            name,
            "f[a,b,c] f[]",
            lambda x, s, f=f: [f(x), f(x, -1), f(x, [0, 2], keepdim=True), f(s), f(s, 0)],
        )
    case(
        "sums_of_other_types",
        "j[a,b] b[a,b]",
        lambda i, m: [i.sum(1), m.sum(), i.sum(0, "float64"), i.prod(0)],
    )
    case("quantifiers", "b[a,b] b[]", lambda m, s: [m.any(), m.all(0), m.any(1, True), s.all()])
    case(
        "variances", "f[a+1,b+1]", lambda x: [x.var(), x.std(0), x.var(1, False, True), x.std([0, 1], False)]
    )
    case(
        "positions_of_extremes",
        "f[a,b] f[]",
        lambda x, s: [
            x.argmax(),
            x.argmin(0),
            x.argmax(-1, True, "int32"),
            x.argmin(keepdim=True),
            s.argmax(),
        ],
    )
    case(
        "norms",
        "f[a,b,c]",
        lambda x: [
            *(pd.linalg.vector_norm(x, p, 1) for p in (0, 1, 2, 3.5, float("inf"), -float("inf"))),
            pd.linalg.norm(x),
            pd.linalg.norm(x, "fro", [0, 2], True),
            fn.normalize(x),
            pd.dist(x, x * x, 3),
            fn.cosine_similarity(x, x + 1),
        ],
    )
    case("fused_linear", "f[a,3] f[3,2] f[2]", lambda x, w, b: ops.linear_v2(x, w, b, False))
    case("baddbmm", "f[a,b,c] f[a,c,b] f[a,b,b]", lambda x, y, z: pd.baddbmm(z, x, y, 0.5, 2.0))
    case("rint", "f[a,b]", lambda x: ops.rint(x))
    case("nansum_op", "f[a,b]", lambda x: ops.nansum(x.log(), [1], x.dtype, False))
    case(
        "variance_ops",
        "f[a,b+2]",
        lambda x: [ops.var(x, [1], False, True, 2.0), ops.std(x, [], True, False, 0.0)],
    )
    case("masked_softmax", "f[a,2,b,c] f[a,1,b,c]", lambda x, mask: ops.fused_softmax_mask(x, mask))
    case("bilinear", "f[a,3] f[a,2] f[4,3,2] f[1,4]", fn.bilinear)
    case("norm", "f[a,b]", lambda x: ops.norm(x, 1, 0.01, False)[0])
    case(
        "shapes_only_special",
        "f[2,3]:0:1",
        lambda x: [
            each(pd, "erfinv lgamma gammaln digamma i0 i0e i1 i1e poisson")(x),
            pd.copysign(x, x[0]),
            pd.nextafter(x, x[0]),
            pd.polygamma(x, 1),
            pd.renorm(x, 2.0, 0, 1.0),
            fn.gumbel_softmax(x),
            pd.gammaincc(x, x),
            ops.fill_diagonal(x, 1.0, 0, False),
        ],
    )
    case(
        "shapes_only",
        "f[a,b+1] f[2,3,3]",
        lambda x, m: [
            pd.cummax(x, 1),
            pd.cummin(x, 0),
            pd.inverse(m),
            pd.linalg.det(m),
            pd.linalg.matrix_power(m, 2),
            pd.linalg.cholesky(m @ m.mT + pd.eye(3)),
            pd.fft.rfft(x),
            pd.fft.irfft(pd.fft.rfft(m)),
            pd.fft.fft(pd.fft.rfft(m)),
        ],
    )
    case("trace", "f[a,b,c]", lambda x: [pd.trace(x), pd.trace(x, 1, 2, 0)])
    case(
        "running",
        "f[a,b+1] f[]",
        lambda x, s: [
            x.cumsum(),
            x.cumsum(0),
            x.cumprod(-1),
            x.logcumsumexp(1),
            x.logcumsumexp(),
            s.cumsum(0),
            s.cumprod(0),
            ops.cumsum(x, 1, False, True, True),
            ops.cumprod(x, 0, True, False),
        ],
    )
    case("reduce_as", "f[a,b,c] f[b,1]", pd.reduce_as)

    case(
        "matmul",
        "f[a,b,c] f[c,d] f[c]",
        lambda x, y, v: [
            x @ y,
            x @ v,
            v @ y,
            pd.matmul(x, x, True),
            pd.matmul(x, x, False, True),
            pd.matmul(v, v, True, True),
        ],
    )
    case(
        "products",
        "f[a,b] f[b,c] f[c] f[b]",
        lambda x, y, z, v: [
            pd.addmm(z, x, y, 0.5, 2.0),
            fn.linear(x, y, z),
            pd.mv(x, v),
            pd.dot(v, v),
            pd.dot(x, x),
            pd.kron(x, v),
            pd.bmm(x[None], y[None]),
            pd.outer(z, v),
            ops.matmul_with_flatten(x[None], y, 2, 1),
        ],
    )
    case(
        "einsum", "f[a,b,c] f[a,c,d]", lambda x, y: [pd.einsum("abc,acd->dab", x, y), pd.einsum("abc->c", x)]
    )
    case("cross", "f[a,3] f[a,3]", lambda x, y: pd.cross(x, y, 1))

    case("softmax", "f[a,b,c] f[]", lambda x, s: [fn.softmax(x), fn.log_softmax(x, 0), fn.softmax(s)])
    case(
        "layer_norm",
        "f[a,3,4] f[12] f[4]",
        lambda x, w, v: [
            fn.layer_norm(x, [3, 4], w, w, 0.001),
            fn.layer_norm(x, 4, v),
            fn.layer_norm(x, 4),
        ],
    )
    case(
        "fused_norms",
        "f[a,b,4] f[4] f[a,b,4]",
        lambda x, w, r: [
            fused.fused_rms_norm(x, w, w * w, 1e-4, 2)[0],
            fused.fused_rms_norm(x, w, None, 1e-4, 2, -w, r)[:2],
            fused.fused_layer_norm(x, w, w * w, 1e-4, begin_norm_axis=2, bias=-w, residual=r)[:2],
            fused.fused_rms_norm(x, w, None, 1e-4, 2, -w)[0],
        ],
    )
    case(
        "cross_entropy",
        "f[a,4] i[a]:0:4 f[4]:0:1",
        lambda x, y, w: [
            fn.cross_entropy(x, y),
            fn.cross_entropy(x, y, ignore_index=1, reduction="none"),
            fn.cross_entropy(fn.softmax(x), y, use_softmax=False),
            fn.nll_loss(x, y),
            fn.nll_loss(x, y, w, 0, "sum"),
            fn.cross_entropy(x, fn.softmax(x * x), soft_label=True),
        ],
    )
    case(
        "binary_losses",
        "f[a,b] f[a,b]:0:1",
        lambda x, y: [
            fn.binary_cross_entropy(fn.sigmoid(x), y),
            fn.binary_cross_entropy_with_logits(x, y, reduction="none"),
            ops.sigmoid_cross_entropy_with_logits(x, y.round(), y + 1, True, -100),
            ops.log_loss(y[:, :1], y[:, -1:], 0.01),
        ],
    )
    case(
        "distances",
        "f[a,b] f[a,b]:0:1",
        lambda x, y: [
            fn.smooth_l1_loss(x, y, delta=0.5),
            fn.mse_loss(x, y),
            fn.l1_loss(x, y),
            fn.label_smooth(y, epsilon=0.2),
            *(fn.kl_div(x, y, reduction) for reduction in ("none", "mean", "sum", "batchmean")),
            fn.kl_div(x, y, log_target=True),
        ],
    )
    case(
        "complex",
        "c[a,b] f[b] f[a,2]",
        lambda z, x, pairs: [
            z.real(),
            z.imag(),
            z.conj(),
            z.angle(),
            z.abs(),
            pd.as_real(z),
            pd.as_complex(pairs),
            pd.complex(x, x * x),
            z * z - z / (z + 9),
            z**2,
            z.sum(0),
            z.mean(),
            z * x,
            z.exp(),
        ],
    )
