# mypy: disable-error-code="import-not-found"
"""Runs in PyTorch's environment: for each case on standard input, takes a turn and reports."""

import json
import sys
from collections.abc import Callable
from functools import lru_cache

import torch

from benchmarks.distance.cases import Case, norms
from benchmarks.timing import best_times, wait_until_quiet


@lru_cache(maxsize=1)
def prepare(case: Case) -> tuple[Callable[[], object], list[float]]:
    inputs = {name: torch.from_numpy(array) for name, array in case.inputs().items()}
    rows = [inputs[name].requires_grad_(case.backward) for name in "ab"]

    def call() -> list[torch.Tensor]:
        d = torch.cdist(*rows, p=case.order)
        return [d, *torch.autograd.grad(d, rows, inputs["g"])] if case.backward else [d]

    return call, norms([result.detach().numpy() for result in call()])


def main() -> None:
    torch.set_num_threads(int(sys.argv[1]))
    for line in sys.stdin:
        call, answer = prepare(Case(**json.loads(line)))
        seconds = best_times({"torch": call}, 0, min_rounds=1)["torch"]
        wait_until_quiet()
        reply = {"seconds": seconds, "norms": answer, "version": torch.__version__}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
