# mypy: disable-error-code="import-not-found,import-untyped"
"""Times Kiln on a GPU beside PyTorch, and checks its answers against PyTorch's on the CPU."""

import argparse
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import tensorkiln as tk
import torch

from benchmarks import options, report, timing
from benchmarks.answers import require_close
from benchmarks.common import progress
from benchmarks.gpu_kit.models import MODELS

# Random weights magnify rounding more than trained ones do.
_TOLERANCE = 1e-3
# One to check the answer, and one in each of two rounds.
_LEAST_RUNS = 3


def main() -> bool:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_kit", description=__doc__)
    options.add_selection(parser, "--models", MODELS)
    parser.add_argument("--backend", choices=("cuda", "opencl"), required=True)
    parser.add_argument("--batches", type=options.count, nargs="+", default=[1, 32])
    parser.add_argument("--seconds", type=float, default=2, help="to spend timing each case")
    parser.add_argument("--limit", type=float, default=240, help="seconds to spend in all")
    args = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    deadline = time.monotonic() + args.limit
    rows, passed = [], True
    seconds_per_row = dict.fromkeys(args.models, 0.0)
    for batch in args.batches:
        for name in args.models:
            progress(f"{name} at batch {batch}")
            cells = ["skipped: out of time", "", "", "", "", ""]
            try:
                if time.monotonic() + _LEAST_RUNS * batch * seconds_per_row[name] < deadline:
                    cells, seconds = _measure(name, batch, args.backend, device, args.seconds)
                    seconds_per_row[name] = seconds / batch
            except Exception as error:  # Time on a GPU is scarce, so the other cases still run.
                progress(str(error))
                cells[0], passed = f"FAILED: {error}"[:60], False
            rows.append([f"{name}, {batch}", *cells])

    (gpu,) = tk.DeviceManager(visible=[f"{args.backend}:0"]).devices
    print(
        f"\nKiln on {gpu.name}: {gpu.description}\nPyTorch {torch.__version__}, eager, on {device}"
    )
    print("Best times in ms, with inputs and outputs in host memory. Above 1x, Kiln is faster.\n")
    header = [
        "Model, batch",
        "Runs on",
        "Error",
        "Kiln",
        "PyTorch fp32",
        "At its defaults",
        "vs fp32",
    ]
    print(report.table(header, rows, text_columns=2))
    return passed


@torch.no_grad()  # type: ignore[untyped-decorator,unused-ignore]
def _measure(
    name: str, batch: int, backend: str, device: str, seconds: float
) -> tuple[list[str], float]:
    """The table's cells, and Kiln's time."""
    torch.manual_seed(0)
    module, x = MODELS[name](batch)
    expected = module(x).numpy()
    package = _compile(module, x, backend)
    runner, feeds = tk.Runner(package), {"x": x.numpy()}
    error = require_close(runner.run(feeds), {"y": expected}, _TOLERANCE)
    module.to(device)

    def pytorch(allows_tf32: bool) -> None:
        torch.backends.cudnn.allow_tf32 = allows_tf32
        module(x.to(device)).cpu()

    best = timing.best_times(
        {
            "kiln": lambda: runner.run(feeds),
            "fp32": lambda: pytorch(allows_tf32=False),
            "defaults": lambda: pytorch(allows_tf32=True),
        },
        seconds,
        min_rounds=2,
    )
    backends = ", ".join(sorted({partition.backend for partition in package.partitions}))
    ratio = f"{best['fp32'] / best['kiln']:.2f}x"
    return [backends, f"{error:.0e}", *map(report.milliseconds, best.values()), ratio], best["kiln"]


def _compile(module: Any, x: Any, backend: str) -> tk.Package:
    """With the TorchScript exporter, which unlike the newer one needs no onnxscript."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path = Path(folder, "model.onnx")
        torch.onnx.export(module, (x,), path, input_names=["x"], output_names=["y"], dynamo=False)
        return tk.compile(path, backend=backend)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
