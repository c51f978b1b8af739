# mypy: disable-error-code="import-not-found"
"""changing_shapes.py PACKAGE RUNS AXES NAME=FILE...: resident memory over many runs.

Each run cuts the first AXES axes of every input to the same random sizes.
"""

import os
import sys
from pathlib import Path

import numpy as np
import tensorkiln


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def main(package: str, runs: str, axes: str, *inputs: str) -> None:
    feeds = {name: np.load(file) for name, file in (item.split("=", 1) for item in inputs)}
    limits = next(iter(feeds.values())).shape[: int(axes)]
    rng = np.random.default_rng(0)
    runner = tensorkiln.Runner(package, threads=2)
    runner.run(feeds)  # The largest shape first: any growth after it is not for want of room.
    for index in range(int(runs)):
        if index == int(runs) // 10:
            print("probe early_bytes", resident_bytes())
        cut = tuple(slice(rng.integers(limit) + 1) for limit in limits)
        runner.run({name: array[cut] for name, array in feeds.items()})
    print("probe final_bytes", resident_bytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
