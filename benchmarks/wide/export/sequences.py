# mypy: disable-error-code="import-not-found,misc"
"""Networks over sound and text."""

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

from benchmarks.wide.export.case import spread, text_encoder


def _feed_forward(width: int) -> nn.Module:
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.SiLU(), nn.Linear(4 * width, width)
    )


class _ConformerBlock(nn.Module):
    """With Transformer-XL's relative positions, as NeMo and ESPnet have them."""

    def __init__(self, width: int, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.first, self.last = _feed_forward(width), _feed_forward(width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.q, self.k, self.v, self.p, self.out = (nn.Linear(width, width) for _ in range(5))
        self.u, self.w = (
            nn.Parameter(torch.randn(heads, 1, width // heads) / 10) for _ in range(2)
        )
        self.conv = nn.Sequential(
            nn.Conv1d(width, 2 * width, 1),
            nn.GLU(1),
            nn.Conv1d(width, width, 31, padding=15, groups=width),
            nn.BatchNorm1d(width),
            nn.SiLU(),
            nn.Conv1d(width, width, 1),
        )

    def _split(self, x: Tensor) -> Tensor:
        return x.view(x.shape[0], x.shape[1], self.heads, -1).transpose(1, 2)

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        x = x + 0.5 * self.first(x)
        h = self.norms[0](x)
        q, k, v, p = map(self._split, (self.q(h), self.k(h), self.v(h), self.p(positions)))
        batch, heads, length, _ = q.shape
        by_distance = F.pad((q + self.w) @ p.transpose(2, 3), (1, 0))
        shifted = by_distance.view(batch, heads, -1, length)[:, :, 1:].view(
            batch, heads, length, -1
        )
        scores = ((q + self.u) @ k.transpose(2, 3) + shifted[..., :length]) / 8
        x = x + self.out((scores.softmax(-1) @ v).transpose(1, 2).reshape(batch, length, -1))
        x = x + self.conv(self.norms[1](x).transpose(1, 2)).transpose(1, 2)
        return self.norms[2](x + 0.5 * self.last(x))


class Conformer(nn.Module):
    def __init__(self, width: int = 256) -> None:
        super().__init__()
        self.front = nn.Sequential(
            nn.Conv2d(1, width, 3, 2, 1), nn.ReLU(), nn.Conv2d(width, width, 3, 2, 1), nn.ReLU()
        )
        self.project, self.head = nn.Linear(20 * width, width), nn.Linear(width, 1024)
        self.blocks = nn.ModuleList(_ConformerBlock(width) for _ in range(12))
        self.register_buffer("table", torch.randn(1, 1999, width))

    def forward(self, x: Tensor) -> Tensor:
        x = self.project(self.front(x.unsqueeze(1)).transpose(1, 2).flatten(2))
        positions = self.table[:, 1000 - x.shape[1] : 999 + x.shape[1]]
        for block in self.blocks:
            x = block(x, positions)
        return self.head(x).log_softmax(-1)


class Crnn(nn.Module):
    """Reads a line of text."""

    def __init__(self) -> None:
        super().__init__()
        layers, inputs = [], 1
        for outputs, pool in ((64, 2), (128, 2), (256, 0), (256, (2, 1)), (512, 0), (512, (2, 1))):
            layers += [nn.Conv2d(inputs, outputs, 3, 1, 1), nn.BatchNorm2d(outputs), nn.ReLU()]
            layers += [nn.MaxPool2d(pool)] if pool else []
            inputs = outputs
        self.cnn = nn.Sequential(*layers, nn.Conv2d(512, 512, 2), nn.ReLU())
        self.rnn, self.head = nn.LSTM(512, 256, 2, bidirectional=True), nn.Linear(512, 97)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.rnn(self.cnn(x)[:, :, 0].permute(2, 0, 1))[0]).log_softmax(-1)


def hifigan() -> nn.Module:
    config = transformers.SpeechT5HifiGanConfig(
        upsample_initial_channel=128,
        upsample_rates=[8, 8, 2, 2],
        upsample_kernel_sizes=[16, 16, 4, 4],
        normalize_before=False,
    )
    return spread(transformers.SpeechT5HifiGan(config))


def deberta() -> nn.Module:
    config = transformers.DebertaV2Config(
        vocab_size=8000,
        hidden_size=384,
        num_hidden_layers=12,
        num_attention_heads=6,
        intermediate_size=1536,
        relative_attention=True,
        position_buckets=256,
        norm_rel_ebd="layer_norm",
        share_att_key=True,
        pos_att_type=["p2c", "c2p"],
        position_biased_input=False,
    )
    return text_encoder(transformers.DebertaV2Model(config))
