"""Exports whole models with real Paddle, and records what it computes for them at several sizes.

    PADDLE_PYTHON benchmarks/paddle_exports.py FOLDER [REGEX]
    DIMFUSE_PADDLE_RECORDINGS=FOLDER pytest tests/from_paddle/test_paddle_recordings.py

The first command needs Paddle and not dimfuse. The corpus's programs that have no weights get random ones.
"""

import io
import json
import math
import os
import re
import runpy
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import paddle
import paddle.nn.functional as fn
from paddle import nn
from paddle.vision import models, ops

_ROOT = Path(__file__).resolve().parents[1]
_SIZES = ({"a": 2, "b": 37, "c": 50}, {"a": 1, "b": 64, "c": 33})
_PUBLISHED = {
    "resnet18": ("f[a,3,b,c]", 1.3),
    "uvdoc": ("f[1,3,b,c]", 0.6),
    "ppocrv5_mobile_det": ("f[a,3,b//32*32,c//16*32]", 1.3),
    "ppocrv5_server_det": ("f[a,3,b//32*32,c//16*32]", 1.3),
    "ppocrv5_server_rec": ("f[a,3,48,c]", 1.3),
}
"""The inputs, and the gain of the weights. With a higher one, uvdoc would sample outside its image."""


def _block(inputs, outputs, stride=1):
    return nn.Sequential(nn.Conv2D(inputs, outputs, 3, stride, 1), nn.BatchNorm2D(outputs), nn.LeakyReLU(0.1))


class Translator(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.head = nn.Embedding(50, 32), nn.Linear(32, 50)
        self.transformer = nn.Transformer(32, 4, 2, 2, 64)

    def forward(self, source, target):
        padding = ((source == 0).astype("float32") * -1e4).unsqueeze([1, 2])
        causal = self.transformer.generate_square_subsequent_mask(target.shape[1])
        return self.head(self.transformer(self.words(source), self.words(target), padding, causal, padding))


class Crnn(nn.Layer):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            _block(1, 8), nn.MaxPool2D(2), _block(8, 16), nn.MaxPool2D(2, (2, 1), (0, 1), ceil_mode=True)
        )
        self.lstm, self.head = nn.LSTM(16, 24, 2, "bidirect"), nn.Linear(48, 11)

    def forward(self, x):
        columns = self.features(x).mean(2).transpose([0, 2, 1])
        return fn.log_softmax(self.head(self.lstm(columns)[0]))


class Yolo(nn.Layer):
    def __init__(self):
        super().__init__()
        self.fine, self.coarse = nn.Sequential(_block(3, 8, 2), _block(8, 16, 2)), _block(16, 16, 2)
        self.heads = nn.LayerList([nn.Conv2D(32, 16, 1), nn.Conv2D(16, 16, 1)])

    def forward(self, x, sizes):
        coarse = self.coarse(fine := self.fine(x))
        maps = paddle.concat([fine, fn.interpolate(coarse, fine.shape[2:])], 1), coarse
        boxes, scores = [], []
        for level, head in enumerate(self.heads):
            found = ops.yolo_box(head(maps[level]), sizes, [9, 14, 20, 12], 3, 0.1, 4 << level)
            boxes.append(found[0])
            scores.append(found[1].transpose([0, 2, 1]))
        return paddle._C_ops.multiclass_nms3(
            paddle.concat(boxes, 1), paddle.concat(scores, 2), None, 0.3, 40, 12, 0.45, False, 1.0, -1
        )


class Segmenter(nn.Layer):
    """A pyramid of adaptive pools, as in PSPNet."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            _block(3, 8, 2), nn.Conv2D(8, 8, 3, 2, "SAME"), nn.GroupNorm(2, 8), nn.PReLU(8)
        )
        self.pools = nn.LayerList([nn.AdaptiveAvgPool2D(size) for size in (1, 3, 6)])
        self.head = nn.Sequential(nn.Conv2DTranspose(32, 8, 2, 2), nn.InstanceNorm2D(8), nn.PixelShuffle(2))

    def forward(self, x):
        y = self.stem(x)
        levels = [fn.interpolate(pool(y), y.shape[2:], mode="bilinear") for pool in self.pools]
        return fn.interpolate(self.head(paddle.concat([y, *levels], 1)), x.shape[2:], mode="bicubic")


def _calibrated(model):
    """With the statistics of a batch in its norms. The defaults let the signal of a deep model die out."""
    for part in model.sublayers():
        if hasattr(part, "_momentum"):
            part._momentum, part._epsilon = 0.0, 0.1  # A nearly dead channel would magnify rounding.
    model(paddle.uniform([8, 3, 64, 64], min=-3.0, max=3.0))
    return model


_MODELS = {
    "mobilenet_v3": (
        "f[a,3,b,c]",
        lambda: _calibrated(models.mobilenet_v3_small(scale=0.35, num_classes=10)),
    ),
    # Paddle cannot export its ShuffleNet with a dynamic image.
    "shufflenet_v2": ("f[a,3,45,56]", lambda: _calibrated(models.shufflenet_v2_x0_25(num_classes=10))),
    "translator": ("i[a,b//3]:0:50 i[a,c//7]:0:50", Translator),
    "crnn": ("f[a,1,16,c]", Crnn),
    "yolo": ("f[a,3,b,c] j[a,2]:60:90", Yolo),
    "segmenter": ("f[a,3,b,c]", Segmenter),
}


def _with_weights(program, folder, gain):
    """A copy of the program, with random weights that keep activations at about the same scale."""
    steps = json.loads(program.read_text())["program"]["regions"][0]["blocks"][0]["ops"]
    shapes = {step["A"][3]: step["O"]["TT"]["D"][1] for step in steps if step["#"] == "p"}
    random, copy = np.random.default_rng(0), Path(shutil.copy(program, folder))
    with copy.with_suffix(".pdiparams").open("wb") as file:
        for name, shape in sorted(shapes.items()):
            if len(shape) > 1:
                fan_in = math.prod(shape[1:]) if len(shape) > 2 else shape[0]
                array = random.normal(0, math.sqrt(gain / fan_in), shape)
            else:  # Scales and variances are near 1, and biases and means near 0.
                array = random.normal(bool(re.search(r"\.w_[02]", name)), 0.1, shape)
            tensor, stream = paddle.to_tensor(array, "float32"), io.BytesIO()
            paddle.save(tensor.get_tensor(), stream, use_binary_format=True)
            file.write(stream.getvalue())
    return copy


def main(folder, pattern=""):
    oracle, wanted = runpy.run_path(str(_ROOT / "tests/support/paddle_oracle.py")), re.compile(pattern).search
    corpus = Path(os.environ.get("DIMFUSE_CORPUS", _ROOT.parent / "shared")) / "paddle"
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, (inputs, make) in _MODELS.items():
        if wanted(name):
            oracle["case"](f"model_{name}", inputs, oracle["layer"](lambda make=make: make()), _SIZES)
            oracle["record"](Path(folder), f"model_{name}")
    for name in filter(wanted, _PUBLISHED if corpus.is_dir() else ()):
        inputs, gain = _PUBLISHED[name]
        paddle.disable_static()
        with tempfile.TemporaryDirectory() as scratch:
            program = _with_weights(corpus / f"{name}.json", scratch, gain)
            oracle["case"](f"corpus_{name}", inputs, program, _SIZES)
            oracle["record"](Path(folder), f"corpus_{name}")


if __name__ == "__main__":
    main(*sys.argv[1:])
