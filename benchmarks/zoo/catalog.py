"""Every model in the zoo: where it comes from and what to feed it."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.answers import TOLERANCE
from benchmarks.common import Tensors, progress
from benchmarks.zoo import cache, dlrm, inputs, synthetic
from benchmarks.zoo.sources import Exported, Generated, Published


@dataclass(frozen=True)
class Model:
    name: str
    source: Published | Exported | Generated
    feeds: Callable[..., Tensors]
    #: Arguments for `feeds`: the sizes at which answers are checked.
    sizes: tuple[tuple[int, ...], ...]
    tolerance: float = TOLERANCE

    def fetch(self) -> Path:
        """The ONNX file in the cache, which is downloaded or exported on first use."""
        folder = cache.root() / "models" / self.name
        if not (folder / "model.onnx").exists():
            progress(f"fetching {self.name}")
            with cache.staged(folder) as staging:
                self.source.write(staging)
        return folder / "model.onnx"

    def has_random_weights(self) -> bool:
        origin = json.loads(self.fetch().with_name("origin.json").read_text())
        return bool(origin["weights"] == "random")


_BATCHES = ((1,), (3,))
_TEXTS = ((1, 128), (3, 19))


def _timm(name: str, checkpoint: str, *, allow_random: bool = False) -> Model:
    source = Exported("timm", f"timm/{checkpoint}", allow_random=allow_random)
    return Model(name, source, inputs.image, _BATCHES)


def _both_exporters(
    name: str, repository: str, feeds: Callable[..., Tensors], sizes: tuple[tuple[int, ...], ...]
) -> tuple[Model, Model]:
    source = Exported(name, repository)
    return (
        Model(name, source, feeds, sizes),
        Model(f"{name}-dynamo", replace(source, dynamo=True), feeds, sizes),
    )


_SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
_GPT2 = "openai-community/gpt2"
_T5 = "google-t5/t5-small"
_WHISPER = "openai/whisper-tiny"
_VOICE = Published("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")

_MODELS = (
    _timm("resnet18", "resnet18.a1_in1k"),
    _timm("resnet50", "resnet50.a1_in1k"),
    _timm("mobilenetv2", "mobilenetv2_100.ra_in1k", allow_random=True),
    _timm("efficientnet_b0", "efficientnet_b0.ra_in1k", allow_random=True),
    Model("minilm", Published("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), inputs.bert, _TEXTS),
    Model("gpt2", Exported("gpt2", _GPT2), inputs.text, _TEXTS),
    *_both_exporters("distilbert", _SST2, inputs.text, _TEXTS),
    *_both_exporters("vit", "google/vit-base-patch16-224", inputs.pixels, _BATCHES),
    *_both_exporters(
        "detr", "facebook/detr-resnet-50", inputs.pixels, ((1, 320, 416), (2, 250, 203))
    ),
    *_both_exporters("gpt2-past", _GPT2, inputs.gpt2_past, ((1, 9, 0), (2, 1, 17))),
    *_both_exporters("t5-encoder", _T5, inputs.text, _TEXTS),
    *_both_exporters("t5-decoder", _T5, inputs.t5_decoder, ((1, 1, 32), (3, 7, 19))),
    *_both_exporters("whisper-encoder", _WHISPER, inputs.whisper_encoder, ((1,), (2,))),
    *_both_exporters("whisper-decoder", _WHISPER, inputs.whisper_decoder, ((1, 1), (2, 7))),
    # On this voice ONNX Runtime differs from itself by 2e-4 when its optimizations are turned off.
    Model("piper", _VOICE, inputs.piper, ((12,), (31,)), tolerance=1e-3),
    Model("matmul-stack", Generated(synthetic.write_matmul_stack), inputs.matmul_stack, _BATCHES),
    Model("dlrm", Generated(dlrm.write), dlrm.feeds, ((1,), (128,))),
)

MODELS = {model.name: model for model in _MODELS}
