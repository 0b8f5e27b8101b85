"""Small networks built as Paddle's main model families are, from Paddle's own layers."""

import paddle
from kit import floats, given, integers, program, weight
from paddle import nn
from paddle.nn import functional
from paddle.vision import ops
from paddle.vision.models import mobilenetv2, mobilenetv3, resnet
from vision import multiclass_nms

PHOTOGRAPHS = (1, 3, 16, 16), (2, 3, 12, 20)


def evaluated(layer):
    layer.eval()
    return layer


def stem():
    return evaluated(nn.Sequential(nn.Conv2D(3, 8, 3, 2, 1), nn.BatchNorm2D(8), nn.Hardswish()))


@program(image=floats(*PHOTOGRAPHS))
def classifier(image):
    blocks = nn.Sequential(
        resnet.BasicBlock(8, 8),
        mobilenetv3.InvertedResidual(8, 16, 8, 3, 1, True, nn.Hardswish, nn.BatchNorm2D),
        mobilenetv2.InvertedResidual(8, 8, 2, 2),
        nn.AdaptiveAvgPool2D(1),
        nn.Flatten(),
        nn.Dropout(0.2),
        nn.Linear(8, 5),
        nn.Softmax(),
    )
    return {"classes": evaluated(blocks)(stem()(image))}


@program(image=floats(*PHOTOGRAPHS))
def segmenter(image):
    def resized(x, like):
        return functional.interpolate(x, paddle.shape(like)[2:], mode="bilinear")

    x = stem()(image)
    pyramid = [resized(nn.Conv2D(8, 2, 1)(nn.AdaptiveAvgPool2D(n)(x)), x) for n in (1, 3)]
    x = paddle.concat([nn.Conv2D(8, 4, 3, padding=2, dilation=2)(x), *pyramid], 1)
    return {"labels": resized(nn.Conv2D(8, 4, 1)(x), image).argmax(1, dtype="int32")}


@program(image=floats(*PHOTOGRAPHS), sizes=given([[64, 64]], [[48, 80], [24, 40]], dtype="int32"))
def detector(image, sizes):
    fine = stem()(image)
    heads = [
        ops.yolo_box(nn.Conv2D(8, 16, 1)(x), sizes, [4, 5, 9, 7], 3, 0.1, stride)
        for x, stride in ((fine, 2), (functional.max_pool2d(fine, 2), 4))
    ]
    boxes, scores = (paddle.concat(list(parts), 1) for parts in zip(*heads, strict=True))
    scores = scores.transpose([0, 2, 1])
    found, _, counts = multiclass_nms(boxes, scores, None, 0.3, 50, 6, 0.45, False, 1.0, -1)
    features = ops.roi_align(fine[:, :2], found[:, 2:], counts, 2, 0.125)
    return {"detections": found, "counts": counts, "features": features}


@program(ids=integers((1, 5), (3, 7), high=9))
def ernie(ids):
    mask = ((ids == 0).astype("float32") * -1e4).unsqueeze([1, 2])
    positions = paddle.cumsum(paddle.ones_like(ids), 1) - paddle.ones_like(ids)
    x = functional.embedding(ids, weight(9, 8), 0) + functional.embedding(positions, weight(8, 8))
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, activation="gelu"), 2)
    x = evaluated(encoder)(nn.LayerNorm(8)(x), mask)
    return {"tokens": x, "pooled": paddle.tanh(nn.Linear(8, 8)(x[:, 0]))}
