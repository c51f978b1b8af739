# mypy: disable-error-code="import-not-found,misc"
"""Widely deployed architectures."""

from collections.abc import Callable

import transformers
from torch import nn
from torchvision import models
from torchvision.models import segmentation

from benchmarks.wide.export import detectors, images, sequences
from benchmarks.wide.export.case import (
    ANY_BATCH,
    ANY_IMAGE,
    ANY_LENGTH,
    Call,
    Case,
    from_timm,
    output_of,
    spread,
)
from benchmarks.wide.inputs import floats, image, tokens

_FOUND = ("boxes", "scores", "labels", "masks")


def _segmenter(build: Callable[..., nn.Module]) -> Callable[[], nn.Module]:
    return lambda: Call(build(weights_backbone=None), lambda m, x: m(x)["out"])


def _segformer() -> nn.Module:
    config = transformers.SegformerConfig(num_labels=19)
    return output_of(spread(transformers.SegformerForSemanticSegmentation(config)), "logits")


def _wav2vec2() -> nn.Module:
    return output_of(transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config()), "logits")


def _any_image(name: str) -> Case:
    return Case(from_timm(name), image(224), image(160, 192, batch=2), ANY_IMAGE, dynamo=True)


CASES = {
    "convnext-tiny": _any_image("convnext_tiny"),
    "swin-tiny": Case(from_timm("swin_tiny_patch4_window7_224"), image(224), dynamo=True),
    "mobilevit-xs": Case(from_timm("mobilevit_xs"), image(256), dynamo=True),
    "mobilenetv3-large": _any_image("mobilenetv3_large_100"),
    "regnety-800mf": Case(from_timm("regnety_008"), image(224)),
    "resnext50": Case(from_timm("resnext50_32x4d"), image(224)),
    "densenet121": Case(from_timm("densenet121"), image(224)),
    "inception-v3": Case(from_timm("inception_v3"), image(299)),
    "shufflenet-v2": Case(models.shufflenet_v2_x1_0, image(224), image(224, batch=3), ANY_BATCH),
    "yolov8n": Case(detectors.Yolo, image(640, low=0), outputs=_FOUND[:2]),
    "yolov8n-dynamic": Case(
        detectors.Yolo,
        image(384, 640, low=0),
        image(160, 224, batch=2, low=0),
        ANY_IMAGE,
        dynamo=True,
        outputs=_FOUND[:2],
    ),
    "ssdlite-nms": Case(detectors.ssdlite, image(320, low=0), outputs=_FOUND[:3]),
    "mask-rcnn": Case(detectors.mask_rcnn, image(256, 320, low=0), outputs=_FOUND),
    "rt-detr-r18": Case(detectors.rt_detr, image(320, low=0), outputs=("logits", "boxes")),
    "unet-transposed": Case(images.UNet, image(256), image(96, 128, batch=2), ANY_IMAGE),
    "unet-bilinear": Case(lambda: images.UNet(transposed=False), image(256), dynamo=True),
    "unet-3d": Case(images.unet_3d, floats(1, 1, 32, 48, 48)),
    "r2plus1d-18": Case(models.video.r2plus1d_18, floats(1, 3, 8, 64, 64)),
    "deeplabv3-mobilenet": Case(_segmenter(segmentation.deeplabv3_mobilenet_v3_large), image(512)),
    "lraspp": Case(_segmenter(segmentation.lraspp_mobilenet_v3_large), image(512), dynamo=True),
    "segformer-b0": Case(_segformer, image(384), image(128, 192, batch=2), ANY_IMAGE),
    "vae-decoder": Case(images.vae_decoder, floats(1, 4, 16, 16), dynamo=True),
    "wav2vec2-base": Case(_wav2vec2, floats(1, 32000), floats(2, 9000), ANY_LENGTH),
    "conformer": Case(sequences.Conformer, floats(1, 500, 80), floats(2, 161, 80), ANY_LENGTH),
    "hifigan-v2": Case(sequences.hifigan, floats(1, 200, 80), floats(2, 37, 80), ANY_LENGTH),
    "deberta-v3-xsmall": Case(sequences.deberta, tokens(1, 128), tokens(2, 37), ANY_LENGTH),
    "crnn-lstm": Case(
        sequences.Crnn, floats(1, 1, 32, 256), floats(3, 1, 32, 100), {0: "batch", 3: "width"}
    ),
}
