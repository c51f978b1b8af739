"""What is learned and how it is scored, in NumPy alone, so that any framework can share it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from examples.transe.triples import Graph, Indices

Floats = NDArray[np.float32]
Batch = dict[str, NDArray[Any]]

_RANKING_BATCH = 256


@dataclass(frozen=True)
class Settings:
    """The defaults are those that PyKEEN's benchmarking study found for Kinships."""

    dimension: int = 128
    epochs: int = 401
    batch_size: int = 128
    optimizer: str = "adam"
    learning_rate: float = 0.00226
    #: Entities drawn as wrong answers, for a whole batch. With 0, all entities are candidates.
    negatives: int = 0
    #: Of the targets, where all entities are candidates.
    label_smoothing: float = 0.846
    seed: int = 0


@dataclass(frozen=True)
class Scores:
    mrr: float
    hits_at_10: float


class Answers:
    """The known tails of each distinct (head, relation), which is called a question."""

    def __init__(self, triples: Indices) -> None:
        triples = np.unique(triples, axis=0)
        self._relation_count = int(triples[:, 1].max()) + 1
        self._keys, self._starts, self._counts = np.unique(
            self._key(triples), return_index=True, return_counts=True
        )
        self._tails = triples[:, 2]
        self.questions = triples[self._starts, :2]

    def find(self, triples: Indices) -> Indices:
        """The index of each triple's question, which must be known."""
        return np.searchsorted(self._keys, self._key(triples))

    def cells(self, questions: Indices) -> tuple[Indices, Indices]:
        """Where the answers lie, in a matrix with a row for each of these questions."""
        counts = self._counts[questions]
        rows = np.repeat(np.arange(len(questions)), counts)
        shifts = self._starts[questions] - (np.cumsum(counts) - counts)
        return rows, self._tails[np.arange(len(rows)) + shifts[rows]]

    def _key(self, triples: Indices) -> Indices:
        return triples[:, 0] * self._relation_count + triples[:, 1]


def initial_embeddings(graph: Graph, settings: Settings) -> dict[str, Floats]:
    """Random unit vectors."""
    generator = np.random.default_rng([settings.seed, 0])
    tables = {}
    for name, rows in (("entities", len(graph.entities)), ("relations", 2 * len(graph.relations))):
        table = generator.standard_normal((rows, settings.dimension), np.float32)
        tables[name] = table / np.linalg.norm(table, axis=1, keepdims=True)
    return tables


class Batches:
    """Each pass over it is one shuffled epoch.

    A batch has `head` and `relation`. With negatives it also has the true `tail` and the shared
    `negatives`. Otherwise it has `targets`: for each question, a distribution over all entities.
    """

    def __init__(self, graph: Graph, settings: Settings) -> None:
        self._settings = settings
        self._entity_count = len(graph.entities)
        self._generator = np.random.default_rng([settings.seed, 1])
        triples = graph.queries("train")
        self._answers = Answers(triples)
        self._rows = triples if settings.negatives else self._answers.questions

    def __len__(self) -> int:
        return -(-len(self._rows) // self._settings.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        order = self._generator.permutation(len(self._rows))
        columns = np.ascontiguousarray(self._rows[order].T)
        size, negatives = self._settings.batch_size, self._settings.negatives
        for start in range(0, len(order), size):
            part = slice(start, start + size)
            batch: Batch = {"head": columns[0, part], "relation": columns[1, part]}
            if negatives:
                batch["tail"] = columns[2, part]
                batch["negatives"] = self._generator.integers(self._entity_count, size=negatives)
            else:
                batch["targets"] = self._targets(order[part])
            yield batch

    def _targets(self, questions: Indices) -> Floats:
        smoothing = self._settings.label_smoothing
        wrong = smoothing / max(self._entity_count - 1, 1)
        targets = np.full((len(questions), self._entity_count), wrong, np.float32)
        targets[self._answers.cells(questions)] = 1 - smoothing
        targets /= targets.sum(axis=1, keepdims=True)
        return targets


def evaluate(graph: Graph, split: str, distances: Callable[[Batch], Floats]) -> Scores:
    """Ranks each triple's tail, and its head, among all the entities that are not also true.

    `distances` gives a row for each question, which this overwrites. Ties share their mean rank.
    """
    answers = Answers(np.concatenate([graph.queries(name) for name in graph.splits]))
    queries = graph.queries(split)
    ranks = []
    for start in range(0, len(queries), _RANKING_BATCH):
        triples = queries[start : start + _RANKING_BATCH]
        head, relation, tail = np.ascontiguousarray(triples.T)
        matrix = distances({"head": head, "relation": relation})
        if not np.isfinite(matrix).all():
            raise FloatingPointError("training has diverged; lower the learning rate")
        true = matrix[np.arange(len(triples)), tail][:, None]
        matrix[answers.cells(answers.find(triples))] = np.inf
        ranks.append(1 + ((matrix < true).sum(axis=1) + (matrix <= true).sum(axis=1)) / 2)
    rank = np.concatenate(ranks)
    return Scores(float(np.mean(1 / rank)), float(np.mean(rank <= 10)))
