"""Trains TransE on a folder of triples, and reports filtered MRR and Hits@10."""

import argparse
import math
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, fields
from pathlib import Path

import tensorkiln as tk

from examples.transe.model import TransE
from examples.transe.task import Batches, Settings
from examples.transe.triples import DataError, read_graph


class ProgressBar:
    """Redraws one line on a terminal. Elsewhere it writes a line for each tenth."""

    _WIDTH = 30
    _SECONDS_BETWEEN_REDRAWS = 0.1

    def __init__(self, total: int) -> None:
        self._total = total
        self._done = 0
        self._start = self._drawn = time.monotonic()
        self._redraws = sys.stderr.isatty()

    def advance(self, note: str) -> None:
        self._done += 1
        now, done, total = time.monotonic(), self._done, self._total
        is_new_tenth = done * 10 // total > (done - 1) * 10 // total
        is_stale = self._redraws and now - self._drawn > self._SECONDS_BETWEEN_REDRAWS
        if not is_new_tenth and not is_stale:
            return
        self._drawn = now
        bar = ("#" * (self._WIDTH * done // total)).ljust(self._WIDTH, "-")
        left = (now - self._start) * (total - done) / done
        line = f"[{bar}] {100 * done // total:3}%  {note}  {left:.0f} s left"
        if self._redraws:
            print(f"\r{line}\x1b[K", end="\n" if done == total else "", file=sys.stderr, flush=True)
        else:
            print(line, file=sys.stderr)


def _ranging(kind: type, low: float, high: float = math.inf) -> Callable[[str], float]:
    def number(text: str) -> float:
        value: float = kind(text)
        if not low <= value < high:
            raise argparse.ArgumentTypeError(f"{text} is not in [{low}, {high})")
        return value

    return number


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m examples.transe",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("folder", type=Path, help="has train.txt, test.txt and perhaps valid.txt")
    add("--dimension", type=_ranging(int, 1), help="of the embeddings")
    add("--epochs", type=_ranging(int, 1), help="passes over the training triples")
    add("--batch-size", type=_ranging(int, 1), help="rows in a step")
    add("--optimizer", choices=("adam", "adagrad"), help="adagrad's steps are sparse")
    add("--learning-rate", type=_ranging(float, 0), help="of the optimizer")
    add("--negatives", type=_ranging(int, 0), help="entities drawn for a batch, or 0 for all")
    add("--label-smoothing", type=_ranging(float, 0, 1), help="applies with --negatives 0")
    add("--seed", type=_ranging(int, 0), help="of the embeddings and the batches")
    add("--threads", type=_ranging(int, 0), default=0, help="0 is every core")
    add("--output", type=Path, help="a folder for the trained package and the names")
    parser.set_defaults(**asdict(Settings()))
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    settings = Settings(**{field.name: getattr(args, field.name) for field in fields(Settings)})
    graph = read_graph(args.folder)
    if args.output:
        args.output.mkdir(parents=True, exist_ok=True)
    print(
        f"{len(graph.entities)} entities, {len(graph.relations)} relations, "
        f"{len(graph.splits['train'])} training triples",
        flush=True,
    )

    start = time.perf_counter()
    model = TransE(graph, settings, args.threads)
    batches = Batches(graph, settings)
    bar = ProgressBar(settings.epochs * len(batches))
    for epoch in range(1, settings.epochs + 1):
        for batch in batches:
            bar.advance(f"epoch {epoch}  loss {model.step(batch):.4f}")
    print(f"trained in {time.perf_counter() - start:.1f} s")

    if args.output:
        model.save(args.output)
        for table, names in (("entities", graph.entities), ("relations", graph.relations)):
            (args.output / f"{table}.txt").write_text("\n".join(names) + "\n", encoding="utf-8")
    for split in ("valid", "test"):
        if split in graph.splits:
            scores = model.evaluate(split)
            print(f"{split}: filtered MRR {scores.mrr:.3f}, Hits@10 {scores.hits_at_10:.3f}")


if __name__ == "__main__":
    try:
        main()
    except (DataError, FloatingPointError, OSError, tk.Error) as error:
        sys.exit(f"error: {error}")
