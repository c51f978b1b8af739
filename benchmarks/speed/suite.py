"""The cases that are timed."""

from dataclasses import dataclass

from benchmarks.engines import Transformer


@dataclass(frozen=True)
class Case:
    title: str
    model: str
    #: Arguments for the model's `feeds`.
    sizes: tuple[int, ...]
    transformer: Transformer | None = None


_MINILM = Transformer("bert", heads=12, hidden_size=384)

CASES = {
    "resnet18": Case("ResNet-18", "resnet18", (1,)),
    "resnet50": Case("ResNet-50", "resnet50", (1,)),
    "mobilenetv2": Case("MobileNetV2", "mobilenetv2", (1,)),
    "efficientnet_b0": Case("EfficientNet-B0", "efficientnet_b0", (1,)),
    "minilm-16": Case("MiniLM-L6, 16 tokens", "minilm", (1, 16), _MINILM),
    "minilm-128": Case("MiniLM-L6, 128 tokens", "minilm", (1, 128), _MINILM),
    "distilbert": Case(
        "DistilBERT, 128 tokens", "distilbert", (1, 128), Transformer("bert", 12, 768)
    ),
    "vit": Case("ViT-B/16", "vit", (1,), Transformer("vit", 12, 768)),
    "gpt2": Case("GPT-2, 128 tokens", "gpt2", (1, 128), Transformer("gpt2", 12, 768)),
}
