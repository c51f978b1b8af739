# mypy: disable-error-code="import-not-found"
"""Runs in PyTorch's environment: trains as examples/transe does, on the same batches."""

import json
import sys
import time
from dataclasses import asdict
from pathlib import Path

import torch
from torch.nn import functional

from examples.transe.task import Batch, Batches, Settings, evaluate, initial_embeddings
from examples.transe.triples import read_graph


def main() -> None:
    folder, threads, epochs = sys.argv[1:]
    torch.set_num_threads(int(threads))
    graph = read_graph(Path(folder))
    settings = Settings(epochs=int(epochs))
    # The first optimizer of a process imports much of PyTorch, which is no part of training.
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])

    start = time.perf_counter()
    tables = initial_embeddings(graph, settings).values()
    entities, relations = (torch.tensor(table, requires_grad=True) for table in tables)
    optimizer = torch.optim.Adam([entities, relations], lr=settings.learning_rate, fused=True)

    def distances(batch: Batch) -> torch.Tensor:
        heads = functional.embedding(torch.from_numpy(batch["head"]), entities)
        moves = functional.embedding(torch.from_numpy(batch["relation"]), relations)
        return torch.cdist(heads + moves, entities, p=1)

    batches = Batches(graph, settings)
    for _ in range(settings.epochs):
        for batch in batches:
            optimizer.zero_grad()
            loss = functional.cross_entropy(-distances(batch), torch.from_numpy(batch["targets"]))
            loss.backward()
            optimizer.step()
            with torch.no_grad():
                entities /= entities.norm(dim=1, keepdim=True)
    seconds = time.perf_counter() - start

    with torch.no_grad():
        scores = evaluate(graph, "test", lambda batch: distances(batch).numpy())
    print(json.dumps({"seconds": seconds, "scores": asdict(scores), "version": torch.__version__}))


if __name__ == "__main__":
    main()
