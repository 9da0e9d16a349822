"""Convolutions, pooling, norms, resizing, padding and recurrent layers."""

from itertools import product

import paddle as pd
import paddle.nn.functional as fn
from paddle import _C_ops as ops
from paddle import nn

SIZES = ({"a": 2, "b": 3, "c": 4}, {"a": 1, "b": 6, "c": 7}, {"a": 1, "b": 1, "c": 1})


def last(x):
    return x.transpose([0, *range(2, x.ndim), 1])


def convolutions(x, w, line, cube):
    return [
        fn.conv2d(x, w, stride=2, padding=1),
        fn.conv2d(x, w, padding=[1, 0, 2, 1], dilation=[1, 2]),
        fn.conv2d(x, w, stride=[3, 2], padding="SAME", dilation=2),
        fn.conv2d(last(x), w, padding="VALID", data_format="NHWC"),
        fn.conv2d(x, w[:, :1], w[:, 0, 0, 0], padding=1, groups=2),
        fn.conv2d(x, w[:2, :1], w[:2, 0, 0, 0], stride=2, groups=2),
        fn.conv1d(line, w[:, :, 0], stride=2, padding=1),
        fn.conv3d(cube, w.unsqueeze(2), stride=[1, 2, 1], padding=[0, 1, 1]),
    ]


def transposed(x, w, fixed):
    return [
        fn.conv2d_transpose(x, w, stride=2, padding=[1, 0], output_padding=1),
        fn.conv2d_transpose(x, w, stride=2, padding="SAME"),
        fn.conv2d_transpose(x, w, padding=[0, 1, 1, 0], dilation=2, groups=2),
        fn.conv2d_transpose(x, w[:, :1], stride=2, groups=2),
        fn.conv2d_transpose(fixed, w, stride=2, output_size=[6, 4]),
        fn.conv2d_transpose(last(x), w, data_format="NHWC"),
        fn.conv3d_transpose(x.unsqueeze(2), w.unsqueeze(4), stride=[1, 1, 2]),
    ]


def deformable(x, offset, w, mask):
    return [
        pd.vision.ops.deform_conv2d(x, offset, w, padding=1, deformable_groups=2, mask=given)
        for given in (mask, None)
    ]


def pooling(x):
    windows = ([3, 2], 2, [1, 0]), (2, [1, 3], "SAME"), (3, 2, [0, 1, 2, 1]), (2, 2, "SAME")
    results = []
    for (kernel, stride, padding), ceil in product(windows, (False, True)):
        if not ceil or stride == 2:
            results += [fn.avg_pool2d(x, kernel, stride, padding, ceil, only) for only in (False, True)]
        results.append(fn.max_pool2d(x, kernel, stride, padding, ceil_mode=ceil and stride == 2))
    cube = x.unsqueeze(1)
    return [
        *results,
        fn.max_pool2d(last(x), 2, data_format="NHWC"),
        fn.max_pool3d(cube, 2, 1, 1),
        fn.avg_pool3d(cube, 3, 2, 1, ceil_mode=True, exclusive=False),
        fn.lp_pool2d(x.abs(), 3, 2, 1),
    ]


def adaptive(x):
    return [
        *(fn.adaptive_avg_pool2d(x, size) for size in (1, [3, 2], [1, 5])),
        fn.adaptive_avg_pool2d(last(x), 3, data_format="NHWC"),
        fn.adaptive_avg_pool3d(x.unsqueeze(1), [1, 2, 3]),
        fn.adaptive_max_pool2d(x, 1),
        fn.adaptive_max_pool2d(x.round(), [3, 4], return_mask=True),
    ]


def unpooling(x):
    flat, cube = fn.max_pool2d(x, 2, return_mask=True), fn.max_pool3d(x.unsqueeze(1), 2, return_mask=True)
    return [
        fn.max_pool2d(x.round(), 3, 2, 1, return_mask=True, ceil_mode=True),
        fn.max_unpool2d(*flat, 2, output_size=[4, 6]),
        fn.max_unpool3d(*cube, 2, output_size=[2, 4, 6]),
    ]


def norms(x, p):
    mean, variance, scale, bias = p[0], p[1].abs(), p[2], p[3]
    return [
        fn.batch_norm(x, mean, variance, scale, bias),
        fn.batch_norm(last(x), mean, variance, data_format="NHWC"),
        fn.batch_norm(x[:, :, 0, 0], mean, variance, scale, bias),
        fn.batch_norm(x, mean + 1, variance + 1, scale, bias, training=True),
        fn.instance_norm(x, weight=scale, bias=bias),
        fn.group_norm(x, 2, weight=scale, bias=bias),
        fn.group_norm(last(x), 2, data_format="NHWC"),
        ops.affine_channel(x, scale, bias, "NCHW"),
    ]


def resizing(mode, **options):
    def results(x):
        sizes = [5, 1], [pd.shape(x)[3] + 2, 9]
        return [
            *(fn.interpolate(x, size, mode=mode, **options) for size in sizes),
            *(fn.interpolate(x, scale_factor=k, mode=mode, **options) for k in (2, [1.5, 0.7], [1.1, 1.05])),
            fn.interpolate(last(x), pd.shape(x)[2:] + 1, mode=mode, data_format="NHWC", **options),
        ]

    return results


def other_resizing(line, cube):
    return [
        fn.interpolate(line, scale_factor=2.5, mode="linear", data_format="NCW"),
        fn.interpolate(cube, [3, 2, 5], mode="trilinear", align_corners=True, data_format="NCDHW"),
        fn.interpolate(cube, [3, 2, 5], mode="nearest", data_format="NCDHW"),
        fn.interpolate(cube[:, 0], [2, 3], mode="area"),
        ops.nearest_interp(cube[:, 0], None, None, None, "NCHW", -1, 5, 9, [], "nearest", True, 1),
    ]


def warping(x, grid, theta):
    options = product(("bilinear", "nearest"), ("zeros", "border", "reflection"), (False, True))
    return [
        *(fn.grid_sample(x, grid, *option) for option in options),
        *(
            fn.affine_grid(theta, pd.shape(x) + pd.to_tensor([0, 0, 1, 2]), corners)
            for corners in (False, True)
        ),
    ]


def padding(x):
    return [
        *(fn.pad(x, [1, 2, 0, 1], mode, 1.5) for mode in ("constant", "reflect", "replicate", "circular")),
        fn.pad(x, [1, 0, 0, 1, 0, 0, 2, 0], value=-2.0),
        fn.pad(last(x), [1, 0, 1, 1], "reflect", data_format="NHWC"),
        fn.pad(x, (pd.shape(x) % 3).astype("int32")),
    ]


def pixels(x, columns):
    return [
        *(f(x, 2) for f in (fn.pixel_shuffle, fn.pixel_unshuffle, fn.channel_shuffle)),
        fn.temporal_shift(x, 2),
        *(f(last(x), 2, "NHWC") for f in (fn.pixel_shuffle, fn.pixel_unshuffle, fn.channel_shuffle)),
        fn.unfold(x, [2, 3], [2, 1], [1, 2, 0, 1], [1, 2]),
        fn.fold(columns, [4, 3], 2, [2, 1], [1, 0, 1, 0]),
    ]


class Recurrent(nn.Layer):
    def __init__(self, kind, **options):
        super().__init__()
        self.deep, self.flat = kind(3, 4, 2, "bidirect", **options), kind(3, 2, time_major=True, **options)

    def forward(self, x, lengths):
        return self.deep(x, sequence_length=lengths), self.deep(x), self.flat(x)


class Hourglass(nn.Layer):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2D(3, 4, 3, 2, 1), nn.BatchNorm2D(4), nn.Hardswish())
        self.down = nn.Sequential(nn.Conv2D(4, 4, 3, padding=1, groups=4), nn.MaxPool2D(3, 2, 1))
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Conv2D(4, 4, 1), nn.Hardsigmoid())
        self.up = nn.Conv2DTranspose(4, 1, 2, 2)

    def forward(self, x):
        coarse = self.down(fine := self.stem(x))
        return self.up(fine + fn.interpolate(coarse * self.gate(coarse), fine.shape[2:]))


def define(case, layer, **_):
    def image_case(name, inputs, function):
        case(name, inputs, function, SIZES)

    image_case("model_hourglass", "f[a,3,b+2,c+1]", layer(lambda: Hourglass()))
    image_case("conv", "f[a,2,b+2,c+2] f[4,2,3,2] f[a,2,b] f[a,2,2,b,c]", convolutions)
    image_case("conv_transpose", "f[a,2,b,c] f[2,2,3,2] f[a,2,2,2]", transposed)
    image_case("conv_deformable", "f[a,2,b,c] f[a,12,b,c+2] f[4,2,3,1] f[a,6,b,c+2]", deformable)
    image_case("pool", "f[a,2,b+1,c+1]", pooling)
    image_case("pool_adaptive", "f[a,2,b,2*c+1]", adaptive)
    image_case("pool_with_index", "f[a,2,4,6]", unpooling)
    image_case("image_norms", "f[a,4,b+1,c+2] f[4,4]", norms)
    image_case("interp_nearest", "f[a,1,b,c+2]", resizing("nearest"))
    image_case("interp_asymmetric", "f[a,1,b,c+2]", resizing("bilinear", align_mode=1))
    for mode, corners in product(("bilinear", "bicubic"), (False, True)):
        name = f"interp_{mode}{'_at_corners' * corners}"
        image_case(name, "f[a,1,b,c+2]", resizing(mode, align_corners=corners))
    image_case("interp_other", "f[a,2,b] f[a,1,2,b,c]", other_resizing)
    image_case("grid_sample", "f[a,2,b,c] f[a,3,b,2]:-2:2 f[a,2,3]", warping)
    image_case("image_padding", "f[a,2,b+1,c+2]", padding)
    image_case("pixels", "f[2*a,4,4,2] f[2,8,6]", pixels)
    for name, make in {
        "lstm": lambda: Recurrent(nn.LSTM),
        "gru": lambda: Recurrent(nn.GRU),
        "tanh": lambda: Recurrent(nn.SimpleRNN),
        "relu": lambda: Recurrent(nn.SimpleRNN, activation="relu"),
    }.items():
        image_case(f"rnn_{name}", "f[2*a,b,3] j[2*a]:0:b+1", layer(make))
