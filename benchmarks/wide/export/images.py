# mypy: disable-error-code="import-not-found,misc"
"""Networks from images to images."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class UNet(nn.Module):
    def __init__(
        self,
        channels: int = 3,
        widths: Sequence[int] = (16, 32, 64, 128, 256),
        *,
        axes: int = 2,
        transposed: bool = True,
        norm: Callable[[int], nn.Module] = nn.BatchNorm2d,
        activation: Callable[[], nn.Module] = nn.ReLU,
    ) -> None:
        super().__init__()
        conv, up = (nn.Conv2d, nn.ConvTranspose2d) if axes == 2 else (nn.Conv3d, nn.ConvTranspose3d)

        def block(a: int, b: int) -> nn.Module:
            first = conv(a, b, 3, padding=1), norm(b), activation()
            return nn.Sequential(*first, conv(b, b, 3, padding=1), norm(b), activation())

        def enlarge(a: int, b: int) -> nn.Module:
            if transposed:
                return up(a, b, 2, 2)
            return nn.Upsample(scale_factor=2.0, mode="bilinear", align_corners=True)

        self.pool = nn.MaxPool2d(2) if axes == 2 else nn.MaxPool3d(2)
        self.downs = nn.ModuleList(block(a, b) for a, b in pairwise((channels, *widths)))
        back = list(pairwise(widths[::-1]))
        self.ups = nn.ModuleList(enlarge(a, b) for a, b in back)
        self.merges = nn.ModuleList(block((b if transposed else a) + b, b) for a, b in back)
        self.head = conv(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for down in self.downs:
            x = down(self.pool(x) if skips else x)
            skips.append(x)
        for up, merge, skip in zip(self.ups, self.merges, skips[-2::-1], strict=True):
            x = merge(torch.cat([skip, up(x)], 1))
        return self.head(x)


def unet_3d() -> nn.Module:
    def norm(channels: int) -> nn.Module:
        return nn.InstanceNorm3d(channels, affine=True)

    return UNet(1, (16, 32, 64, 128), axes=3, norm=norm, activation=nn.LeakyReLU)


def _normed_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.GroupNorm(32, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, 1, 1))


class _GroupNormBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(_normed_conv(inputs, outputs), _normed_conv(outputs, outputs))
        self.skip = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.skip(x) + self.body(x)


class _PixelAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(32, channels)
        self.q, self.k, self.v, self.out = (nn.Linear(channels, channels) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        t = self.norm(x).flatten(2).transpose(1, 2)
        t = F.scaled_dot_product_attention(*(f(t).unsqueeze(1) for f in (self.q, self.k, self.v)))
        return x + self.out(t.squeeze(1)).transpose(1, 2).reshape(x.shape)


def vae_decoder() -> nn.Module:
    layers = [nn.Conv2d(4, 256, 3, 1, 1), _GroupNormBlock(256, 256), _PixelAttention(256)]
    layers.append(_GroupNormBlock(256, 256))
    for a, b in pairwise((256, 256, 128, 64)):
        layers += [nn.Upsample(scale_factor=2.0), nn.Conv2d(a, a, 3, 1, 1), _GroupNormBlock(a, b)]
    return nn.Sequential(*layers, _normed_conv(64, 3))
