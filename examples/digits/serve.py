"""Classifies digits for many asyncio tasks at once, in batches: serve.py digits.kiln sample.npy"""

import asyncio
import sys

import numpy as np
import tensorkiln as tk
from numpy.typing import NDArray


async def classify(runner: tk.Runner, image: NDArray[np.float32]) -> int:
    outputs = await asyncio.wrap_future(runner.run_async({"image": image}, timeout=30))
    return int(outputs["probabilities"].argmax())


async def main(package: str, sample: str) -> None:
    image = np.load(sample)
    with tk.Runner(package, batching=tk.Batching("batch", max_size=8, timeout=1)) as runner:
        print(*await asyncio.gather(*(classify(runner, image) for _ in range(32))), sep="")
        statistics = runner.statistics()
    print(f"{statistics.completed} requests in {statistics.runs} runs")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
