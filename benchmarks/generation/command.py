# mypy: disable-error-code="import-not-found"
"""Time int4 prompts and decoding in Kiln, llama.cpp and ONNX Runtime GenAI, in turn."""

import argparse
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks import options, report
from benchmarks.common import MIB, progress
from benchmarks.generation import engines, gguf_file
from benchmarks.generation.engines import Generate
from benchmarks.timing import best_times, wait_until_quiet
from benchmarks.zoo import cache

_CONTEXTS = (32, 2000)
_PROMPT, _TOKENS, _CLIENTS = 512, 32, 8
_RANDOM = np.random.default_rng(0)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="a Llama model's folder, in float32")
    parser.add_argument("optimum", type=Path, help="Optimum's export of it")
    parser.add_argument("genai", type=Path, help="the int4 export of GenAI's builder")
    parser.add_argument(
        "--threads", type=options.count, nargs="+", default=[1, 2], help="default: 1 2"
    )
    parser.add_argument("--rounds", type=options.count, default=3, help="default: 3")


def run(args: argparse.Namespace) -> bool:
    import tensorkiln as tk

    package = tk.compile(
        args.optimum, quantize=tk.QuantizeOptions(weights="int4", activations="dynamic")
    )
    weight_bytes = sum(blob.byte_size for blob in package.blobs() if blob.kind == "tensor")
    config = json.loads((args.checkpoint / "config.json").read_text())
    head = config["hidden_size"] // config["num_attention_heads"]
    token_bytes = 4 * config["num_hidden_layers"] * config["num_key_value_heads"] * head
    rows, notes = [], []
    with cache.scratch() as folder:
        gguf_file.write_q4_0(args.checkpoint, folder / "model.gguf")
        package.save(folder / "model.kiln")
        for threads in args.threads:
            progress(report.threads(threads))
            ours = engines.kiln(folder / "model.kiln", threads)
            all_three = [
                ours,
                engines.llama_cpp(folder / "model.gguf", threads),
                engines.genai(args.genai, threads),
            ]
            memory = np.ones((threads, 512 * MIB // 4 // threads), np.int32)
            peak = _peak_bandwidth(memory)
            rates = _in_turn([partial(_prompt_rate, each) for each in all_three], args.rounds)
            rows.append(_row(f"A prompt of {_PROMPT}", threads, rates, ["", ""]))
            alone = []
            for context in _CONTEXTS:
                prompt = _prompt(context)
                read = weight_bytes + token_bytes * context
                measures = [partial(_decoding_rate, each, prompt) for each in all_three]
                *rates, sustained = _in_turn(
                    [*measures, partial(_sustained_bandwidth, memory, read * _TOKENS)], args.rounds
                )
                shares = [f"{rates[0] * read / bandwidth:.0%}" for bandwidth in (peak, sustained)]
                rows.append(_row(f"Decoding at {context}", threads, rates, shares))
                alone.append(rates[0])
            (together,) = _in_turn([partial(_joint_rate, ours)], args.rounds)
            notes.append(
                f"- On {report.threads(threads)}, memory peaks at {peak / 1e9:.1f} GB/s, "
                f"and {_CLIENTS} requests get {together:.0f} tokens a second, or "
                f"{together / alone[0]:.2f}x one."
            )
    header = [
        "Tokens a second",
        "Threads",
        "Kiln",
        "llama.cpp",
        "GenAI",
        "vs llama.cpp",
        "vs GenAI",
    ]
    print(
        report.processor(),
        report.table([*header, "Of peak bandwidth", "Of sustained"], rows),
        "\n".join(notes),
        sep="\n\n",
    )
    return True


def _row(title: str, threads: int, rates: list[float], shares: list[str]) -> list[str]:
    ratios = [f"{rates[0] / rate:.2f}x" for rate in rates[1:]]
    return [title, str(threads), *(f"{rate:.1f}" for rate in rates), *ratios, *shares]


def _in_turn(measures: list[Callable[[], float]], rounds: int) -> list[float]:
    best = [0.0] * len(measures)
    for _ in range(rounds):
        for index, measure in enumerate(measures):
            wait_until_quiet()
            best[index] = max(best[index], measure())
    return best


def _prompt(length: int) -> list[int]:
    """A new one each time, so that no engine has it in its cache."""
    return [int(token) for token in _RANDOM.integers(100, 20000, length)]


def _prompt_rate(generate: Generate) -> float:
    prompt, start = _prompt(_PROMPT), time.perf_counter()
    next(generate(prompt))
    return _PROMPT / (time.perf_counter() - start)


def _decoding_rate(generate: Generate, prompt: list[int]) -> float:
    tokens = generate(prompt)
    next(tokens)
    start = time.perf_counter()
    return len(list(islice(tokens, _TOKENS))) / (time.perf_counter() - start)


def _joint_rate(generate: Generate) -> float:
    requests = [generate(_prompt(_CONTEXTS[0])) for _ in range(_CLIENTS)]
    for request in requests:
        next(request)
    with ThreadPoolExecutor(_CLIENTS) as pool:
        start = time.perf_counter()
        counts = pool.map(lambda request: len(list(islice(request, _TOKENS))), requests)
        return sum(counts) / (time.perf_counter() - start)


def _peak_bandwidth(memory: NDArray[np.int32]) -> float:
    """Bytes a second in the quickest pass, where a thread finds the largest number of each row."""
    with ThreadPoolExecutor(len(memory)) as pool:
        return memory.nbytes / best_times({"": lambda: list(pool.map(np.max, memory))}, 1)[""]


def _sustained_bandwidth(memory: NDArray[np.int32], size: int) -> float:
    """The same over passes that read about `size` bytes. A shared host gives less than its peak."""
    passes = 1 + size // memory.nbytes
    with ThreadPoolExecutor(len(memory)) as pool:
        start = time.perf_counter()
        list(pool.map(lambda row: [row.max() for _ in range(passes)], memory))
        return passes * memory.nbytes / (time.perf_counter() - start)
