"""Other axes than the last, other types, and odd sizes. The schedules were tuned on these too."""

import timing
import torch
from torch.nn import functional

from .arguments import BFLOAT, DOUBLE, FLOAT, HALF, alike, per_channel


def channel_layer_norm(x, weight, bias):
    return functional.layer_norm(x.movedim(1, -1), weight.shape, weight, bias).movedim(-1, 1).contiguous()


def batch_norm_relu(x, weight, bias):
    variance, mean = torch.var_mean(x, (0, 2, 3), correction=0, keepdim=True)
    return torch.relu((x - mean) * torch.rsqrt(variance + 1e-5) * weight[:, None, None] + bias[:, None, None])


def quantize_rows(x):
    scale = x.abs().amax(-1, keepdim=True).float() / 127
    return torch.round(x / scale).to(torch.int8), scale


def greedy_token(logits):
    best, token = logits.max(-1)
    return token, best.float() - torch.logsumexp(logits.float(), -1)


def normalize_images(pixels, mean, deviation):
    return ((pixels.to(mean.dtype) - mean) / deviation).permute(0, 3, 1, 2).contiguous()


def column_deviation(x):
    return x.std(0)


def adam_step(weight, gradient, mean, square):
    mean = 0.9 * mean + 0.1 * gradient
    square = 0.999 * square.abs() + 0.001 * gradient * gradient
    return weight - 1e-3 * mean / (square.sqrt() + 1e-8), mean, square


def masked_mean_pool(tokens, mask):
    return (tokens * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


def causal_softmax(scores):
    position = torch.arange(scores.shape[-1], device=scores.device)
    return scores.masked_fill(position > position[:, None], -torch.inf).softmax(-1)


def pixel_shuffle(x):
    return functional.pixel_shuffle(x, 2)


def class_probabilities(logits):
    return logits.softmax(1)


def relu_backward(gradient, output):
    passed = torch.where(output > 0, gradient, 0)
    return passed, passed.sum((0, 1))


def sentences(*shape):
    return [timing.normal(*shape, dtype=HALF), timing.normal(*shape[:2]) > -1]


def images(*shape):
    pixels = torch.randint(256, shape, dtype=torch.uint8, device=timing.DEVICE)
    return [pixels, *(timing.normal(shape[-1], dtype=HALF) + centre for centre in (120, 60))]


PROGRAMS = [
    (channel_layer_norm, per_channel(HALF), [(129, 96, 56, 56), (127, 384, 29, 31), (9, 40, 331, 333)]),
    (batch_norm_relu, per_channel(FLOAT), [(65, 256, 28, 28), (63, 1001, 15, 15), (17, 48, 151, 149)]),
    (quantize_rows, alike(1, HALF), [(12289, 5120), (9001, 11009), (600001, 96)]),
    (greedy_token, alike(1, HALF), [(3001, 32000), (1023, 151937), (100003, 1001)]),
    (normalize_images, images, [(255, 224, 224, 3), (33, 719, 1279, 3), (61, 500, 375, 4)]),
    (column_deviation, alike(1, DOUBLE), [(20001, 1000), (3001, 9973), (1000003, 21)]),
    (adam_step, alike(4, FLOAT), [(4097, 4097), (50257, 385), (3, 7000001)]),
    (masked_mean_pool, sentences, [(257, 384, 768), (2001, 77, 513), (9, 8191, 1024)]),
    (causal_softmax, alike(1, HALF), [(65, 1024, 1024), (385, 333, 333), (7, 3001, 3001)]),
    (pixel_shuffle, alike(1, BFLOAT), [(17, 256, 128, 128), (9, 48, 359, 479), (129, 512, 31, 33)]),
    (class_probabilities, alike(1, FLOAT), [(9, 19, 512, 512), (7, 21, 513, 513), (17, 150, 127, 129)]),
    (relu_backward, alike(2, BFLOAT), [(33, 512, 3072), (65, 197, 3001), (513, 577, 200)]),
]
