"""Measure an int4 decoder's size and its KL divergence from float32."""

import argparse
import csv
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks import report
from benchmarks.common import MIB, BenchmarkError

_CHUNK, _CHUNKS = 512, 6
_SCORED_ROWS, _PROFILED_ROWS = slice(630, 1100), slice(1100, None)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("optimum", type=Path, help="Optimum's export of a decoder, in float32")
    parser.add_argument("sentences", type=Path, help="stsb-en-dev.csv")


def run(args: argparse.Namespace) -> bool:
    import tensorkiln as tk
    from tensorkiln.text import Tokenizer

    exact = tk.compile(args.optimum)
    with args.sentences.open(encoding="utf-8-sig", newline="") as file:
        sentences = [row[0] for row in csv.reader(file) if row]
    scored, profiled = (
        _chunks(Tokenizer(exact).encode(" ".join(sentences[rows])))
        for rows in (_SCORED_ROWS, _PROFILED_ROWS)
    )
    expected = _log_probabilities(tk.Generator(exact), scored)
    profile = tk.profile(args.optimum, [_feeds(exact, chunk) for chunk in profiled])

    options = tk.QuantizeOptions(weights="int4", activations="dynamic")
    table = []
    for title, data in (("No data", None), ("A profile of other text", profile)):
        package = tk.compile(args.optimum, profile=data, quantize=options)
        found = _log_probabilities(tk.Generator(package), scored)
        divergence = (np.exp(expected) * (expected - found)).sum(-1).mean()
        table.append([title, f"{len(package.to_bytes()) / MIB:.1f}", f"{divergence:.3f}"])
    print(report.table(["int4 from", "MiB", "KL divergence"], table))
    return True


def _chunks(tokens: list[int]) -> list[list[int]]:
    if len(tokens) < _CHUNK * _CHUNKS:
        raise BenchmarkError(f"the sentences give {len(tokens)} tokens, which is too few")
    return [tokens[start : start + _CHUNK] for start in range(0, _CHUNK * _CHUNKS, _CHUNK)]


def _log_probabilities(generator: Any, chunks: list[list[int]]) -> NDArray[np.float32]:
    """Of the second half of each chunk, where the model has some context."""
    logits = np.concatenate([generator.logits(chunk)[_CHUNK // 2 :] for chunk in chunks])
    logits -= logits.max(-1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(-1, keepdims=True))
    return logits


def _feeds(package: Any, tokens: list[int]) -> dict[str, NDArray[Any]]:
    """For a first run, whose pasts are empty."""
    ids = np.array([tokens])
    known = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "position_ids": np.arange(len(tokens))[None],
    }
    return {
        each.name: known[each.name]
        if each.name in known
        else np.zeros((1, each.shape[1], 0, each.shape[3]), each.dtype)
        for each in package.inputs
    }
