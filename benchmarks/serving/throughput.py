"""Throughput on MiniLM when 16 threads each send one sentence at a time."""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from benchmarks import options, report, timing
from benchmarks.answers import require_close
from benchmarks.common import Tensors
from benchmarks.engines import Run, kiln, ort
from benchmarks.zoo.catalog import MODELS

_CLIENTS = 16
_SENTENCES_PER_CLIENT = 6
_LENGTHS = {"16": (16, 16), "8 to 128": (8, 128)}
_PADDING = {"input_ids": 0, "attention_mask": 0, "token_type_ids": 0}

_Work = list[list[tuple[Tensors, Tensors]]]  # For each client: its requests, and their answers.


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser, "--tokens", _LENGTHS)
    parser.add_argument("--threads", type=options.count, default=2, help="for each engine")
    parser.add_argument("--seconds", type=float, default=1.5, help="of one engine's turn")
    parser.add_argument("--rounds", type=options.count, default=5)


def run(args: argparse.Namespace) -> bool:
    import tensorkiln as tk

    path = MODELS["minilm"].fetch()
    package = kiln.compile_model(path)
    batching = tk.Batching("batch_size", max_size=_CLIENTS, timeout=0.002, padding=_PADDING)
    shared_out = replace(batching, max_size=max(1, _CLIENTS // args.threads))
    reference = ort.load(path, args.threads)
    engines: dict[str, Run] = {
        "ONNX Runtime, one shared session": reference,
        "ONNX Runtime, one shared session with 1 thread": ort.load(path, 1),
        "Kiln": kiln.load(package, args.threads),
        "Kiln, batching": tk.Runner(package, threads=args.threads, batching=batching).run,
        "Kiln, batching, a replica for each thread": tk.Runner(
            package, threads=1, replicas=args.threads, batching=shared_out
        ).run,
        "Kiln, padding_mask and batching": tk.Runner(
            kiln.compile_model(path, padding_mask="attention_mask"),
            threads=args.threads,
            batching=tk.Batching("batch_size", timeout=0),
        ).run,
    }

    rows = []
    for label in args.tokens:
        work = _make_work(reference, *_LENGTHS[label])
        rates: dict[str, list[float]] = {name: [] for name in engines}
        for _ in range(args.rounds):
            for name, engine in engines.items():
                timing.wait_until_quiet()
                rates[name].append(_turn(engine, work, args.seconds))
        medians = {name: statistics.median(samples) for name, samples in rates.items()}
        peer = max(rate for name, rate in medians.items() if name.startswith("ONNX"))
        rows += [[label, name, f"{r:.0f}", f"{r / peer:.2f}x"] for name, r in medians.items()]

    print(f"{_CLIENTS} clients, {report.threads(args.threads)}, {report.processor()}\n")
    print(report.table(["Tokens", "Engine", "Requests/s", "Of the better peer"], rows, 2))
    print("\nEach caller's answers match ONNX Runtime's for that sentence alone.")
    return True


def _make_work(reference: Run, shortest: int, longest: int) -> _Work:
    random = np.random.default_rng(0)

    def request() -> tuple[Tensors, Tensors]:
        ids = random.integers(1000, 20000, (1, random.integers(shortest, longest + 1)))
        feeds = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        return feeds, reference(feeds)

    return [[request() for _ in range(_SENTENCES_PER_CLIENT)] for _ in range(_CLIENTS)]


def _turn(engine: Run, work: _Work, seconds: float) -> float:
    """Requests a second. Every answer is checked, once the clock has stopped."""
    start = time.perf_counter()

    def client(requests: list[tuple[Tensors, Tensors]]) -> list[tuple[Tensors, Tensors]]:
        answers: list[tuple[Tensors, Tensors]] = []
        while not answers or time.perf_counter() - start < seconds:
            feeds, expected = requests[len(answers) % len(requests)]
            answers.append((engine(feeds), expected))
        return answers

    with ThreadPoolExecutor(_CLIENTS) as pool:
        answers = [answer for answers in pool.map(client, work) for answer in answers]
    elapsed = time.perf_counter() - start
    for actual, expected in answers:
        require_close(actual, expected)
    return len(answers) / elapsed
