"""Boxes, regions of interest and non-maximum suppression."""

from itertools import product

import paddle as pd
from paddle import _C_ops as ops
from paddle.vision import ops as vision

SIZES = ({"a": 2, "b": 3, "c": 4}, {"a": 3, "b": 5, "c": 2}, {"a": 1, "b": 1, "c": 1})


def boxes_of(x):
    """Random numbers as a corner and two sides."""
    return pd.concat([x[..., :2], x[..., :2] + x[..., 2:].abs()], -1)


def shares(boxes, images):
    """How many of `boxes` each of `images` has: two, but the first has the rest."""
    counts = pd.full([pd.shape(images)[0] - 1], 2, "int32")
    return pd.concat([(pd.shape(boxes)[:1] - counts.sum()).astype("int32"), counts])


def coding(priors, spread, targets, deltas):
    priors, targets = boxes_of(priors), boxes_of(targets)
    results = []
    for variance, normalized in (spread, True), ([0.1, 0.1, 0.2, 0.3], False):
        results += [
            vision.box_coder(priors, variance, targets, "encode_center_size", normalized),
            vision.box_coder(priors, variance, deltas, "decode_center_size", normalized),
            vision.box_coder(
                priors, variance, deltas.transpose([1, 0, 2]), "decode_center_size", normalized, 1
            ),
        ]
    return results


def priors(x, image):
    return [
        vision.prior_box(x, image, [2.0, 3.0], [4.0, 7.0], [2.0, 0.5], flip=True, clip=True),
        vision.prior_box(x, image, [2.0], [5.0], [3.0], steps=[2.0, 3.0], min_max_aspect_ratios_order=True),
        vision.prior_box(x, image, [2.0], offset=0.25),
    ]


def yolo(x, sizes):
    return [
        vision.yolo_box(x[:, :14], sizes, [3, 5, 9, 4], 2, 0.3, 8),
        vision.yolo_box(x, sizes, [3, 5, 9, 4], 2, 0.2, 4, False, None, 1.2, True, 0.4),
    ]


def regions(x, raw):
    boxes, counts = boxes_of(raw), shares(raw, x)
    levels, *rest = vision.distribute_fpn_proposals(boxes, 2, 4, 3, 5, True, counts)
    return [
        *(vision.roi_align(x, boxes, counts, (2, 3), 0.5, *how) for how in product((-1, 2), (False, True))),
        *(vision.roi_pool(x, boxes, counts, size, scale) for size, scale in (((2, 3), 0.5), (1, 1.0))),
        [pd.zeros([1, 4]) + level for level in levels],  # Paddle cannot fetch a level itself.
        rest,
    ]


def plain_nms(raw, scores):
    return vision.nms(boxes_of(raw), 0.2), vision.nms(raw, 0.1), vision.nms(boxes_of(raw), 0.3, scores)


def multiclass(raw, scores):
    boxes = boxes_of(raw)
    return [
        ops.multiclass_nms3(boxes, scores, None, 0.2, 6, 5, 0.2, True, 1.0, 0),
        ops.multiclass_nms3(boxes, scores, None, 0.0, -1, -1, 0.3, False, 1.0, -1),
        ops.multiclass_nms3(raw, scores, None, 0.1, 9, 20, 0.1, False, 1.0, 1),
        ops.multiclass_nms3(boxes, scores, None, 2.0, 4, 4, 0.3, True, 1.0, -1),
    ]


def multiclass_of_regions(raw, scores, images):
    counts = shares(raw, images)
    return [
        ops.multiclass_nms3(boxes_of(raw), scores, counts, 0.1, -1, kept, 0.3, False, 1.0, 2)
        for kept in (3, 50)
    ]


def matrix(raw, scores):
    return [
        vision.matrix_nms(boxes_of(raw), scores, 0.1, 0.2, 6, 7, return_index=True),
        vision.matrix_nms(boxes_of(raw), scores, 0.2, 0.1, -1, -1, True, 1.5, -1, False, True),
    ]


def proposals(scores, deltas, extents, anchors, spread):
    operands = scores, deltas, extents, boxes_of(anchors), spread
    return [
        vision.generate_proposals(*operands, *options, return_rois_num=True)
        for options in (
            (12, 4, 0.4, 2.0, 1.0, True),
            (0, 0, 0.2, 0.1, 1.0, False),
            (5, 3, 0.5, 99.0, 1.0, False),
        )
    ]


def define(case, **_):
    for name, inputs, function in (
        ("box_coder", "f[b,4] f[b,4]:1:2 f[c,4] f[c,b,4]:-1:1", coding),
        ("prior_box", "f[1,1,b,c] f[1,1,3*b+1,4*c]", priors),
        ("yolo_box", "f[a,16,b,c] j[a,2]:20:50", yolo),
        ("regions", "f[a,2,b+2,c+3] f[2*a+b,4]:-3:11", regions),
        ("nms", "f[5*b,4]:0:4 f[5*b]", plain_nms),
        ("nms_multiclass", "f[a,3*b,4]:0:4 f[a,3,3*b]:0:1", multiclass),
        ("nms_of_regions", "f[2*a+b,3,4]:0:4 f[2*a+b,3]:0:1 f[a]", multiclass_of_regions),
        ("nms_matrix", "f[a,3*b,4]:0:4 f[a,3,3*b]:0:1", matrix),
        ("proposals", "f[a,2,b,c] f[a,8,b,c]:-1:1 f[a,2]:9:16 f[b,c,2,4]:0:9 f[b,c,2,4]:0:1", proposals),
    ):
        case(name, inputs, function, SIZES)
