# mypy: disable-error-code="import-not-found"
"""Exports one model into a folder: `model.onnx`, and `origin.json` to say how it was made."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks.zoo.export import language, vision
from benchmarks.zoo.export.recipe import Recipe, export

RECIPES: dict[str, Callable[[str], Recipe]] = {
    "timm": vision.timm_trained,
    "vit": vision.vit,
    "detr": vision.detr,
    "distilbert": language.distilbert,
    "gpt2": language.gpt2,
    "gpt2-past": language.gpt2_past,
    "t5-encoder": language.t5_encoder,
    "t5-decoder": language.t5_decoder,
    "whisper-encoder": language.whisper_encoder,
    "whisper-decoder": language.whisper_decoder,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", choices=RECIPES)
    parser.add_argument("repository", help="the checkpoint on Hugging Face")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--dynamo", action="store_true", help="instead of TorchScript")
    parser.add_argument(
        "--allow-random", action="store_true", help="if a timm checkpoint cannot be fetched"
    )
    args = parser.parse_args()

    torch.set_num_threads(1)
    torch.manual_seed(0)
    weights = "trained"
    try:
        recipe = RECIPES[args.recipe](args.repository)
    except OSError as error:
        if not args.allow_random:
            raise
        print(f"cannot fetch {args.repository}, using random weights: {error}", file=sys.stderr)
        recipe, weights = vision.timm_random(args.repository), "random"

    export(recipe, args.folder / "model.onnx", dynamo=args.dynamo)
    exporter = f"PyTorch {torch.__version__}, {'dynamo' if args.dynamo else 'TorchScript'}"
    origin = {"source": args.repository, "weights": weights, "exporter": exporter}
    (args.folder / "origin.json").write_text(json.dumps(origin) + "\n")


if __name__ == "__main__":
    main()
