# mypy: disable-error-code="import-not-found,misc"
"""Single blocks that deployed models contain. One slow kernel shows here at once."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn

from benchmarks.wide.export.case import Call, Case
from benchmarks.wide.inputs import Spec, floats


def _module(module: nn.Module, *shape: int) -> Case:
    return Case(lambda: module, floats(*shape))


def _function(function: Callable[[Tensor], Tensor], *shape: int) -> Case:
    return _module(Call(nn.Identity(), lambda _, x: function(x)), *shape)


def _between(channels: int, side: int, *modules: nn.Module, outputs: int | None = None) -> Case:
    """As the modules sit in a network: with a convolution on either side."""
    first, last = nn.Conv2d(channels, channels, 1), nn.Conv2d(outputs or channels, channels, 1)
    return _module(nn.Sequential(first, *modules, last), 1, channels, side, side)


def _enlarged(mode: str, factor: float, *shape: int) -> Case:
    return _function(lambda x: F.interpolate(x, scale_factor=factor, mode=mode), *shape)


def _preprocess(_: nn.Module, frame: Tensor) -> Tensor:
    small = F.interpolate(frame.permute(0, 3, 1, 2).float(), (640, 640), mode="bilinear")
    return (small / 255 - 0.45) / 0.22


def _spatial_gate(x: Tensor) -> Tensor:
    return x * (x.max(1, keepdim=True)[0] + x.mean(1, keepdim=True)).sigmoid()


def _warp(x: Tensor) -> Tensor:
    return F.grid_sample(x, x[:, :2].permute(0, 2, 3, 1), align_corners=False)


def _align_regions(x: Tensor) -> Tensor:
    corners = x[0, :100, 0, :2] * 8 + 10, x[0, :100, 1, :2] * 8 + 35
    return torchvision.ops.roi_align(x, torch.cat([torch.zeros(100, 1), *corners], 1), 7, 1.0, 2)


def _suppress(x: Tensor) -> Tensor:
    boxes = torch.cat([x[0, :, :2] * 300, x[0, :, :2] * 300 + 60 + 40 * x[0, :, 2:4]], 1)
    return torchvision.ops.nms(boxes, x[0, :, 4], 0.5)


def _focus(x: Tensor) -> Tensor:
    return torch.cat([x[..., row::2, column::2] for column in (0, 1) for row in (0, 1)], 1)


_FRAME = {"x": Spec(shape=[1, 1080, 1920, 3], dtype="uint8", range=[0, 255])}

torch.manual_seed(0)
CASES = {
    "convT-4x4s2": _module(nn.ConvTranspose2d(128, 64, 4, 2, 1), 1, 128, 32, 32),
    "convT-3x3s2": _module(nn.ConvTranspose2d(128, 64, 3, 2, 1, 1), 1, 128, 32, 32),
    "convT-depthwise": _module(nn.ConvTranspose2d(64, 64, 4, 2, 1, groups=64), 1, 64, 64, 64),
    "convT-3d": _module(nn.ConvTranspose3d(64, 32, 2, 2), 1, 64, 8, 16, 16),
    "convT-istft": _module(nn.ConvTranspose1d(514, 1, 512, 128), 1, 514, 200),
    "conv3d-depthwise": _module(nn.Conv3d(54, 54, 3, padding=1, groups=54), 1, 54, 8, 28, 28),
    "conv3d-patch": _module(nn.Conv3d(3, 384, (2, 16, 16), (2, 16, 16)), 1, 3, 4, 112, 112),
    "conv-dilated-24": _module(nn.Conv2d(480, 128, 3, padding=24, dilation=24), 1, 480, 32, 32),
    "conv-dw-31x31": _between(64, 28, nn.Conv2d(64, 64, 31, padding=15, groups=64)),
    "conv-dw-multiplier": _between(32, 56, nn.Conv2d(32, 64, 3, padding=1, groups=32), outputs=64),
    "conv-9x9-to-rgb": _module(nn.Conv2d(32, 3, 9, padding=4), 1, 32, 128, 128),
    "reflect-instnorm": _between(
        32, 128, nn.InstanceNorm2d(32, affine=True), nn.ReLU(), nn.ReflectionPad2d(1)
    ),
    "prelu-pixelshuffle": _module(
        nn.Sequential(nn.Conv2d(48, 48, 1), nn.PReLU(48), nn.PixelShuffle(4)), 1, 48, 128, 128
    ),
    "mish": _between(32, 128, nn.Mish()),
    "elu": _between(32, 128, nn.ELU()),
    "avgpool3x3": _between(64, 64, nn.AvgPool2d(3, 1, 1)),
    "maxpool-13": _between(256, 20, nn.MaxPool2d(13, 1, 6)),
    "maxpool3d": _module(nn.MaxPool3d(2), 1, 16, 32, 48, 48),
    "gru-256": _module(Call(nn.GRU(128, 256, 2), lambda m, x: m(x)[0]), 200, 1, 128),
    "bilinear-nchw-x4": _enlarged("bilinear", 4.0, 1, 64, 64, 64),
    "bicubic-x2": _enlarged("bicubic", 2.0, 1, 16, 128, 128),
    "trilinear-x2": _enlarged("trilinear", 2.0, 1, 16, 16, 24, 24),
    "uint8-1080p-preprocess": Case(lambda: Call(nn.Identity(), _preprocess), _FRAME),
    "argmax-channels": _function(lambda x: x.argmax(1), 1, 21, 512, 512),
    "softmax-channels": _function(lambda x: x.softmax(1), 1, 21, 256, 256),
    "cbam-max-mean-channels": _function(_spatial_gate, 1, 64, 96, 96),
    "topk-300-of-672k": _function(lambda x: x.topk(300)[0], 1, 672000),
    "sort-50k": _function(lambda x: x.sort()[0], 1, 50000),
    "gridsample": _function(_warp, 1, 32, 128, 128),
    "roialign-100": _function(_align_regions, 1, 256, 50, 50),
    "nms-3000": _function(_suppress, 1, 3000, 5),
    "gather-elements": _function(
        lambda x: x.gather(3, (x[..., :128] * 200 + 255).long()), 1, 6, 128, 512
    ),
    "boolean-mask": _function(lambda x: x[x[..., 0] > 0.5], 1, 200000, 4),
    "cumsum": _function(lambda x: x.cumsum(-1), 1, 512, 1024),
    "snake-sin2": _function(lambda x: x + torch.sin(3 * x).pow(2) / 3, 1, 96, 16000),
    "pow-0.3": _function(lambda x: (x.abs() + 1e-3).pow(0.3), 1, 257, 2000),
    "isnan-where": _function(lambda x: torch.where(x.isnan(), 0.0, x), 1, 12, 256, 256),
    "threshold-cast": _function(lambda x: (x > 0.3).to(torch.uint8), 1, 1, 1024, 1024),
    "unfold-3x3": _function(lambda x: F.unfold(x, 3, padding=1), 1, 32, 64, 64),
    "focus-slices": _function(_focus, 1, 3, 640, 640),
}
