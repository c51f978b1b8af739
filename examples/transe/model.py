"""TransE in Kiln: a triple is plausible if head + relation lies near its tail, by L1 distance."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx
import tensorkiln as tk
from onnx import numpy_helper, parser

from examples.transe.task import Batch, Floats, Scores, Settings, evaluate, initial_embeddings
from examples.transe.triples import Graph

_PREDICT = """
    heads = Gather(entities, head)
    moves = Gather(relations, relation)
    predicted = Add(heads, moves)
"""

_SCORING = f"""
scoring (int64[batch] head, int64[batch] relation) => (float[batch, n] distances) {{
    {_PREDICT}
    distances = ai.graphcore.L1Distance(predicted, entities)
}}"""

_AGAINST_ALL = f"""
against_all (int64[batch] head, int64[batch] relation, float[batch, n] targets) => (float loss) {{
    {_PREDICT}
    distances = ai.graphcore.L1Distance(predicted, entities)
    scores = Neg(distances)
    log_probabilities = LogSoftmax(scores)
    terms = Mul(targets, log_probabilities)
    last = Constant<value_ints = [1]>()
    likelihoods = ReduceSum(terms, last)
    likelihood = ReduceMean<keepdims = 0>(likelihoods)
    loss = Neg(likelihood)
}}"""

# Each row's own tail is candidate 0, and the negatives follow.
_AGAINST_SAMPLE = f"""
against_sample (int64[batch] head, int64[batch] relation, int64[batch] tail, int64[n] negatives)
        => (float loss) {{
    {_PREDICT}
    tails = Gather(entities, tail)
    misses = Sub(predicted, tails)
    last = Constant<value_ints = [1]>()
    to_tails = ReduceL1(misses, last)
    candidates = Gather(entities, negatives)
    to_candidates = ai.graphcore.L1Distance(predicted, candidates)
    distances = Concat<axis = 1>(to_tails, to_candidates)
    scores = Neg(distances)
    log_probabilities = LogSoftmax(scores)
    first = Constant<value_int = 0>()
    likelihoods = Gather<axis = 1>(log_probabilities, first)
    likelihood = ReduceMean<keepdims = 0>(likelihoods)
    loss = Neg(likelihood)
}}"""


def _model(graph: str, weights: dict[str, Floats]) -> onnx.ModelProto:
    header = '<ir_version: 10, opset_import: ["" : 21, "ai.graphcore" : 1]>'
    model = parser.parse_model(header + graph)
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


class TransE:
    """The embeddings and the optimizer's state stay in the runner, and each run takes a step."""

    def __init__(self, graph: Graph, settings: Settings, threads: int = 0) -> None:
        self._graph = graph
        self._threads = threads
        weights = initial_embeddings(graph, settings)
        # Adagrad touches only the rows that a batch names, which a large graph needs.
        optimizers: dict[str, Callable[..., tk.Adam | tk.Adagrad]] = {
            "adam": tk.Adam,
            "adagrad": tk.Adagrad,
        }
        training = tk.Training(
            loss="loss",
            weights=list(weights),
            optimizer=optimizers[settings.optimizer](learning_rate=settings.learning_rate),
            unit_rows=["entities"],
        )
        model = _model(_AGAINST_SAMPLE if settings.negatives else _AGAINST_ALL, weights)
        self._trainer = tk.Runner(tk.compile(model, training=training), threads=threads)
        self._scoring = tk.compile(_model(_SCORING, weights), replaceable="all")

    def step(self, batch: Batch) -> float:
        """Gives the loss before the step."""
        return float(self._trainer.run(batch)["loss"])

    def save(self, folder: Path) -> list[Path]:
        """Writes the files of a package that gives the `distances` to every entity."""
        files = [folder / "transe.kiln", folder / "checkpoint.kiln"]
        self._scoring.save(files[0])
        self._trainer.save_checkpoint(files[1])
        return files

    def evaluate(self, split: str) -> Scores:
        with tempfile.TemporaryDirectory() as folder:
            scorer = tk.Runner(self.save(Path(folder)), threads=self._threads)
            return evaluate(self._graph, split, lambda batch: scorer.run(batch)["distances"])
