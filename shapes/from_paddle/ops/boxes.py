"""Making, coding and clipping boxes. A box is ``x1, y1, x2, y2``, and both of its ends may count."""

import math
from typing import Any

import numpy as np

from ... import dims, idioms
from ...from_numpy import Tensor
from ...from_numpy.promotion import lift
from ...graph import Value
from ..call import Call
from ..registry import translates
from .images import rounded


def decoded(anchors: Any, deltas: Any, margin: int, most_growth: float | None = None) -> Any:
    """The anchors, with their centres moved and their sides scaled. A side is longer by `margin`."""
    sides, growth = anchors[..., 2:] - anchors[..., :2] + margin, deltas[..., 2:]
    centres = deltas[..., :2] * sides + (anchors[..., :2] + sides / 2)
    halves = np.exp(growth if most_growth is None else np.minimum(growth, most_growth)) * sides / 2
    return np.concatenate([centres - halves, centres + halves - margin], -1)


def clipped(boxes: Any, extents: Any, margin: int) -> Any:
    """``[B, N, 4]`` inside images whose heights and widths are ``[B, 2]``."""
    return np.maximum(np.minimum(boxes, np.tile(extents[:, None, ::-1], 2) - margin), 0)


def _cells(node: Call, x: Value) -> Any:
    """``[H, W, 2]``: the x and the y of each cell of the feature map `x`."""
    axes = (node.tensor(idioms.positions(node.builder, x.shape[2 + k], k, 2)) for k in (1, 0))
    return np.stack(np.broadcast_arrays(*axes), -1).astype(x.dtype)


def _extent(node: Call, x: Value, like: Value) -> Any:
    """The width and the height of `x`."""
    return node.tensor(node.cast(node.vector(x.shape[:1:-1]), like.dtype))


@translates("box_coder")
def box_coder(
    node: Call,
    prior_box: Value,
    prior_box_var: Value | None,
    target_box: Value,
    *,
    variance: list[float],
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
) -> Any:
    """Encoding pairs each target with each prior. In decoding, the priors broadcast along `axis`."""
    node.require_shape(prior_box, "the priors", [None, 4])
    node.require_shape(prior_box_var, "the variances", prior_box.shape)
    if len(variance) not in (0, 4) or axis not in (0, 1):
        raise node.ctx.error(f"it takes 4 variances and axis 0 or 1, got {len(variance)} and {axis}")
    priors, targets, margin = node.tensor(prior_box), node.tensor(target_box), int(not box_normalized)
    spread: Any = (
        np.array([variance or [1] * 4], priors.dtype) if prior_box_var is None else node.tensor(prior_box_var)
    )
    if node.choice(code_type, "the code type", "encode_center_size", "decode_center_size").startswith("de"):
        count = prior_box.shape[0]
        node.require_shape(target_box, "the targets", [count, None, 4] if axis else [None, count, 4])
        return decoded(np.expand_dims(priors, axis), targets * np.expand_dims(spread, axis), margin)
    node.require_shape(target_box, "the targets", [None, 4])
    starts, ends, sides = targets[:, None, :2], targets[:, None, 2:], priors[:, 2:] - priors[:, :2] + margin
    shifts = ((starts + ends) / 2 - (priors[:, :2] + sides / 2)) / sides
    return np.concatenate([shifts, np.log(abs((ends - starts + margin) / sides))], -1) / spread


@translates("box_clip")
def box_clip(node: Call, boxes: Value, im_info: Value) -> Any:
    """`im_info` has the height, the width and the scale of each image. A matrix of boxes is of one image."""
    shape = node.require_rank(boxes, "the boxes", 2, 3)
    images = shape[0] if boxes.rank == 3 else dims.ONE
    node.require_shape(im_info, "im_info", [images, 3])
    info, rows = node.tensor(im_info), node.tensor(idioms.reshape(node.builder, boxes, [images, *shape[-2:]]))
    node.ctx.require_equal(shape[-1], 4, what="the coordinates of a box")
    return clipped(rows, rounded(info[:, :2] / info[:, 2:]), 1).apply("reshape", shape=shape)


@translates("prior_box")
def prior_box(
    node: Call,
    x: Value,
    image: Value,
    *,
    min_sizes: list[float],
    max_sizes: list[float],
    aspect_ratios: list[float],
    variances: list[float],
    flip: bool = True,
    clip: bool = True,
    step_w: float = 0,
    step_h: float = 0,
    offset: float = 0.5,
    min_max_aspect_ratios_order: bool = False,
) -> tuple[Any, Any]:
    """``[H, W, priors, 4]``: the boxes around each cell of `x`, as shares of `image`, and their variances."""
    node.require_rank(x, "the input", 4)
    node.require_rank(image, "the image", 4)
    if len(variances) != 4 or len(max_sizes) not in (0, len(min_sizes)):
        raise node.ctx.error("it takes 4 variances, and a greatest size for each least one or for none")
    if not min_sizes or min(min_sizes + max_sizes + aspect_ratios) <= 0:
        raise node.ctx.error("there must be a size, and sizes and aspect ratios must be positive")
    ratios, sides = [1.0], []
    for ratio in aspect_ratios:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio][: 1 + flip]
    for k, least in enumerate(min_sizes):
        shapes = [(least * math.sqrt(ratio), least / math.sqrt(ratio)) for ratio in ratios]
        if max_sizes:
            side = math.sqrt(least * max_sizes[k])
            shapes.insert(1 if min_max_aspect_ratios_order else len(shapes), (side, side))
        sides += shapes
    extent, halves = _extent(node, image, x), np.array(sides, x.dtype) / 2
    steps = np.array([step_w, step_h], x.dtype) if step_w and step_h else extent / _extent(node, x, x)
    centres = ((_cells(node, x) + offset) * steps)[:, :, None]
    boxes = np.concatenate([(centres - halves) / extent, (centres + halves) / extent], -1)
    spread: Any = np.broadcast_to(lift(node.builder, np.array(variances, x.dtype)), boxes.shape)
    return boxes.clip(0, 1) if clip else boxes, spread


@translates("yolo_box")
def yolo_box(
    node: Call,
    x: Value,
    img_size: Value,
    *,
    anchors: list[int],
    class_num: int,
    conf_thresh: float,
    downsample_ratio: int,
    clip_bbox: bool = True,
    scale_x_y: float = 1,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """``[B, A*(5 + C), H, W] -> [B, A*H*W, 4], [B, A*H*W, C]``. Below `conf_thresh`, both are 0."""
    if not anchors or len(anchors) % 2 or class_num < 1:
        raise node.ctx.error(f"it takes pairs of anchors and a class, got {anchors} and {class_num}")
    count, (batch, _, *image) = len(anchors) // 2, node.require_rank(x, "the input", 4)
    node.require_shape(x, "the input", [None, count * (5 + class_num + iou_aware), None, None])
    node.require_shape(img_size, "the images' sizes", [batch, 2])
    maps = node.tensor(x)
    heads: Any = maps[:, count * iou_aware :].apply("reshape", shape=[batch, count, 5 + class_num, *image])
    heads = np.moveaxis(heads, 2, -1)
    confidence = heads[..., 4:5].apply("sigmoid")
    if iou_aware:
        overlap = maps[:, :count, :, :, None].apply("sigmoid")
        confidence = confidence ** (1 - iou_aware_factor) * overlap**iou_aware_factor
    grid, extents = _extent(node, x, x), node.tensor(img_size).astype(x.dtype)[:, None, None, None, ::-1]
    within = heads[..., :2].apply("sigmoid") * scale_x_y - (scale_x_y - 1) / 2
    centres = (_cells(node, x) + within) * extents / grid
    sides = np.exp(heads[..., 2:4]) * np.array(anchors, x.dtype).reshape(count, 1, 1, 2)
    halves = sides * extents / (grid * downsample_ratio) / 2
    starts, ends = centres - halves, centres + halves
    boxes = np.concatenate(
        [np.maximum(starts, 0), np.minimum(ends, extents - 1)] if clip_bbox else [starts, ends], -1
    )

    def listed(y: Any) -> Tensor:
        kept: Any = np.where(confidence < conf_thresh, 0, y)
        result: Tensor = kept.apply("reshape", shape=[batch, dims.mul(count, *image), y.shape[-1]])
        return result

    return listed(boxes), listed(confidence * heads[..., 5:].apply("sigmoid"))
