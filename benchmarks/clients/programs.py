# mypy: disable-error-code="import-not-found,import-untyped"
"""Usage: PROGRAM WAY. Runs a client on ONNX Runtime or on Kiln, and prints a line of JSON last."""

import json
import os
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import REPOSITORY

_Found = tuple[list[str], list[float]]

_MINILM = "Xenova/all-MiniLM-L6-v2"
_SENTENCES = ["The kiln is hot.", "Do not open it before morning, or the glaze will crack."]


def _numbers(values: Any) -> _Found:
    return [], np.asarray(values, float).ravel().tolist()


def _fastembed() -> _Found:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(_MINILM, PoolingType.MEAN, True, ModelSource(hf=_MINILM), 384)
    return _numbers(
        list(TextEmbedding(_MINILM, specific_model_path=_minilm_folder()).embed(_SENTENCES))
    )


def _minilm_folder() -> str:
    from huggingface_hub import hf_hub_download

    tokenizer = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "vocab.txt")
    files = [
        hf_hub_download(_MINILM, name) for name in ("config.json", *tokenizer, "onnx/model.onnx")
    ]
    return str(Path(files[0]).parent)


def _optimum() -> _Found:
    """With and without its binding of PyTorch's memory."""
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    folder = _minilm_folder()
    tokens = AutoTokenizer.from_pretrained(folder)(_SENTENCES, padding=True, return_tensors="pt")
    models = [
        ORTModelForFeatureExtraction.from_pretrained(folder, subfolder="onnx", use_io_binding=binds)
        for binds in (False, True)
    ]
    return _numbers([model(**tokens).last_hidden_state.numpy() for model in models])


def _sentence_transformers() -> _Found:
    from sentence_transformers import SentenceTransformer

    options = {"file_name": "onnx/model.onnx"}
    model = SentenceTransformer(_minilm_folder(), backend="onnx", model_kwargs=options)
    return _numbers(model.encode(_SENTENCES))


def _chroma() -> _Found:
    """Its default embedder, given the same model from Hugging Face in place of its own download."""
    from chromadb.utils.embedding_functions import ONNXMiniLM_L6_V2

    with tempfile.TemporaryDirectory() as cache:
        Path(cache, "onnx").mkdir()
        for file in Path(_minilm_folder()).rglob("*.*"):
            Path(cache, "onnx", file.name).symlink_to(file)
        ONNXMiniLM_L6_V2.DOWNLOAD_PATH = Path(cache)
        return _numbers(ONNXMiniLM_L6_V2()(_SENTENCES))


def _picture() -> Any:
    from PIL import Image, ImageDraw

    image = Image.new("RGB", (900, 200), "white")
    for line, text in enumerate(_SENTENCES):
        ImageDraw.Draw(image).text((30, 40 + 70 * line), text, "black", font_size=30)
    return image


def _rapidocr() -> _Found:
    """Its alphabet is in the recognizer's metadata."""
    from rapidocr import RapidOCR

    found = RapidOCR()(np.array(_picture()))
    return list(found.txts), [float(score) for score in found.scores]


def _rembg() -> _Found:
    """Its own models are not on a model hub, so this gives it a small one with random weights."""
    import onnx.parser
    import rembg

    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        mask (float[1, 3, 320, 320] x, float[1, 3, 5, 5] w) => (float[1, 1, 320, 320] y) {
            c = Conv <pads = [2, 2, 2, 2]> (x, w)
            y = Sigmoid (c)
        }""")
    weights = np.random.default_rng(0).normal(0, 0.1, (1, 3, 5, 5)).astype(np.float32)
    model.graph.initializer.append(
        onnx.numpy_helper.from_array(weights, model.graph.input.pop().name)
    )
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, path := str(Path(folder, "mask.onnx")))
        os.environ["U2NET_HOME"] = folder
        session = rembg.new_session("u2net_custom", model_path=path)
        return _numbers(rembg.remove(_picture(), session=session, only_mask=True))


def _kokoro() -> _Found:
    """Only the length of the speech. The voices are not with the model, and in a made-up one,
    ONNX Runtime's own samples change beyond recognition when its optimizer is turned off.
    """
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from kokoro_onnx import Kokoro

    model = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    voice = np.random.default_rng(0).normal(0, 0.05, (510, 1, 256)).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        np.savez(voices := str(Path(folder, "voices.npz")), made_up=voice)
        kokoro = Kokoro.from_session(onnxruntime.InferenceSession(model), voices)
        audio, rate = kokoro.create(
            "\u00f0\u0259 k\u026aln \u026az h\u0251t.", "made_up", is_phonemes=True, trim=False
        )
    return [f"{audio.size} samples at {rate} Hz"], []


def _magika() -> _Found:
    """The type of each source file and document in some of this repository's folders."""
    from magika import Magika

    folders = ("benchmarks", "cmake", "docs", "examples", "include", "scripts")
    files = [path for name in folders for path in sorted((REPOSITORY / name).rglob("*.*"))]
    results = Magika().identify_paths([path for path in files if path.suffix != ".pyc"])
    return [str(r.dl.label) for r in results], [r.score for r in results]


def _piper() -> _Found:
    """Speech with no noise in it, which makes the voice deterministic."""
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
    "fastembed": Program(_fastembed),
    "optimum": Program(_optimum),
    "sentence-transformers": Program(_sentence_transformers),
    "chroma": Program(_chroma),
    "rapidocr": Program(_rapidocr),
    # The mask is rounded to 8 bits.
    "rembg": Program(_rembg, tolerance=1.5 / 255),
    "kokoro-onnx": Program(_kokoro),
    # Its norms sum in float32. ONNX Runtime's scores were seen 6e-4 from those of a float64 run.
    "magika": Program(_magika, tolerance=5e-3),
    # On this voice ONNX Runtime differs from itself by 2e-4 when its optimizations are turned off.
    "piper-tts": Program(_piper, tolerance=1e-3),
    "piper-tts-diacritics": Program(_piper_diacritics),
}

if __name__ == "__main__":
    import tensorkiln

    if sys.argv[2] == "replace_onnxruntime":
        tensorkiln.replace_onnxruntime()
    elif sys.argv[2] == "sys.modules":
        sys.modules["onnxruntime"] = tensorkiln
    text, numbers = PROGRAMS[sys.argv[1]].run()
    print("", json.dumps({"text": text, "numbers": numbers}), sep="\n")
