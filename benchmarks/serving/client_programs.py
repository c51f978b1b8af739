# mypy: disable-error-code="import-not-found,import-untyped"
"""Usage: PROGRAM MODULE. Runs a client with MODULE as its `onnxruntime`, and prints JSON."""

import importlib
import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.common import REPOSITORY

_Found = tuple[list[str], list[float]]


def _magika() -> _Found:
    """The type of each source file and document in some of this repository's folders."""
    from magika import Magika

    folders = ("benchmarks", "cmake", "docs", "examples", "include", "scripts")
    files = [path for name in folders for path in sorted((REPOSITORY / name).rglob("*.*"))]
    results = Magika().identify_paths([path for path in files if path.suffix != ".pyc"])
    return [str(r.dl.label) for r in results], [r.score for r in results]


def _piper() -> _Found:
    """Speech with no noise in it, which makes the voice deterministic."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # Read on import.
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", f) for f in (file, file + ".json"))
    chunks = PiperVoice.load(model, config).synthesize(
        "The kiln is hot. Do not open it before morning.",
        SynthesisConfig(noise_scale=0, noise_w_scale=0),
    )
    return [], [sample for chunk in chunks for sample in chunk.audio_float_array.tolist()]


def _piper_diacritics() -> _Found:
    """The models that piper-tts ships for adding vowels to Arabic and Hebrew."""
    from piper.hebrew import NakdimonDiacritizer
    from piper.tashkeel import TashkeelDiacritizer

    return [TashkeelDiacritizer()("الفرن ساخن جدا"), NakdimonDiacritizer()("התנור חם מאוד")], []


@dataclass(frozen=True)
class Program:
    run: Callable[[], _Found]
    tolerance: float = 1e-4


PROGRAMS = {
    # Its norms sum in float32. ONNX Runtime's scores were seen 6e-4 from those of a float64 run.
    "magika": Program(_magika, tolerance=5e-3),
    # On this voice ONNX Runtime differs from itself by 2e-4 when its optimizations are turned off.
    "piper-tts": Program(_piper, tolerance=1e-3),
    "piper-tts-diacritics": Program(_piper_diacritics),
}

if __name__ == "__main__":
    sys.modules["onnxruntime"] = importlib.import_module(sys.argv[2])
    text, numbers = PROGRAMS[sys.argv[1]].run()
    json.dump({"text": text, "numbers": numbers}, sys.stdout)
