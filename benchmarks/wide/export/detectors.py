# mypy: disable-error-code="import-not-found,misc"
"""Object detectors, with their decoding."""

from operator import itemgetter

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn
from torchvision.models import detection

from benchmarks.wide.export.case import Call, spread


def _layer(inputs: int, outputs: int, taps: int = 1, stride: int = 1) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, taps, stride, taps // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.SiLU())


class _CrossStage(nn.Module):
    def __init__(self, inputs: int, outputs: int, depth: int = 1, shortcut: bool = False) -> None:
        super().__init__()
        half, self.shortcut = outputs // 2, shortcut
        self.first, self.last = _layer(inputs, outputs), _layer((2 + depth) * half, outputs)
        self.blocks = nn.ModuleList(
            nn.Sequential(_layer(half, half, 3), _layer(half, half, 3)) for _ in range(depth)
        )

    def forward(self, x: Tensor) -> Tensor:
        ys = list(self.first(x).chunk(2, 1))
        for block in self.blocks:
            ys.append(ys[-1] + block(ys[-1]) if self.shortcut else block(ys[-1]))
        return self.last(torch.cat(ys, 1))


class _PoolPyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.last = _layer(channels, channels // 2), _layer(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        ys = [self.first(x)]
        for _ in range(3):
            ys.append(F.max_pool2d(ys[-1], 5, 1, 2))
        return self.last(torch.cat(ys, 1))


def _stage(channels: int, depth: int) -> nn.Module:
    return nn.Sequential(
        _layer(channels // 2, channels, 3, 2), _CrossStage(channels, channels, depth, True)
    )


def _heads(width: int) -> nn.Module:
    return nn.ModuleList(
        nn.Sequential(_layer(c, width, 3), _layer(width, width, 3), nn.Conv2d(width, width, 1))
        for c in (64, 128, 256)
    )


class Yolo(nn.Module):
    """The layers of YOLOv8n."""

    def __init__(self) -> None:
        super().__init__()
        self.p3 = nn.Sequential(_layer(3, 16, 3, 2), _stage(32, 1), _stage(64, 2))
        self.p4 = _stage(128, 2)
        self.p5 = nn.Sequential(_stage(256, 1), _PoolPyramid(256))
        self.up4, self.up3 = _CrossStage(384, 128), _CrossStage(192, 64)
        self.down3, self.out4 = _layer(64, 64, 3, 2), _CrossStage(192, 128)
        self.down4, self.out5 = _layer(128, 128, 3, 2), _CrossStage(384, 256)
        self.boxes, self.classes = _heads(64), _heads(80)
        self.expectation = nn.Conv2d(16, 1, 1, bias=False)
        self.expectation.weight.data = torch.arange(16.0).view(1, 16, 1, 1)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        p3 = self.p3(x)
        p4 = self.p4(p3)
        p5 = self.p5(p4)
        n4 = self.up4(torch.cat([F.interpolate(p5, scale_factor=2.0), p4], 1))
        o3 = self.up3(torch.cat([F.interpolate(n4, scale_factor=2.0), p3], 1))
        o4 = self.out4(torch.cat([self.down3(o3), n4], 1))
        o5 = self.out5(torch.cat([self.down4(o4), p5], 1))
        heads, anchors, strides = [], [], []
        for level, o in enumerate((o3, o4, o5)):
            heads.append(torch.cat([self.boxes[level](o), self.classes[level](o)], 1).flatten(2))
            centers = (torch.arange(n, dtype=x.dtype) + 0.5 for n in o.shape[2:])
            ys, xs = torch.meshgrid(*centers, indexing="ij")
            anchors.append(torch.stack((xs, ys)).flatten(1))
            strides.append(torch.full_like(anchors[-1][:1], 8.0 * 2**level))
        bins, classes = torch.cat(heads, 2).split((64, 80), 1)
        batch, _, count = bins.shape
        odds = bins.view(batch, 4, 16, count).transpose(2, 1).softmax(1)
        before, after = self.expectation(odds).view(batch, 4, count).chunk(2, 1)
        middle = torch.cat(anchors, 1)
        low, high = middle - before, middle + after
        boxes = torch.cat([(low + high) / 2, high - low], 1) * torch.cat(strides, 1)
        return boxes, classes.sigmoid()


def ssdlite() -> nn.Module:
    net = detection.ssdlite320_mobilenet_v3_large(
        weights_backbone=None,
        num_classes=21,
        score_thresh=0.05,
        topk_candidates=100,
        detections_per_img=20,
    )
    for head in net.head.classification_head.module_list:  # Spreads the scores, so that few tie.
        nn.init.normal_(head[1].weight, std=1.5 / head[1].in_channels ** 0.5)
    return Call(net, lambda m, x: itemgetter("boxes", "scores", "labels")(m(list(x))[0]))


def mask_rcnn() -> nn.Module:
    net = detection.maskrcnn_resnet50_fpn(
        weights_backbone=None,
        num_classes=5,
        min_size=256,
        max_size=320,
        rpn_pre_nms_top_n_test=300,
        rpn_post_nms_top_n_test=100,
        box_detections_per_img=8,
    )
    return Call(net, lambda m, x: itemgetter("boxes", "scores", "labels", "masks")(m(list(x))[0]))


def rt_detr() -> nn.Module:
    backbone = transformers.RTDetrResNetConfig(
        depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], layer_type="basic", out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        encoder_in_channels=[128, 256, 512],
        hidden_expansion=0.5,
        decoder_layers=3,
        num_labels=80,
        freeze_backbone_batch_norms=False,
    )
    net = spread(transformers.RTDetrForObjectDetection(config))

    def call(inner: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
        # Rounding decides the order of queries whose scores nearly tie, so no result depends on it.
        result = inner(pixel_values=x)
        return result.logits.mean(1), result.pred_boxes.mean(1)

    return Call(net, call)
