"""Runs other people's packages on ONNX Runtime, then with Kiln imported in its place."""

import argparse
import json
import subprocess
import sys
from typing import Any

import numpy as np

from benchmarks import options, report
from benchmarks.answers import require_close
from benchmarks.common import REPOSITORY, BenchmarkError
from benchmarks.serving import client_programs
from benchmarks.serving.client_programs import PROGRAMS


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_selection(parser, "--clients", PROGRAMS)


def run(args: argparse.Namespace) -> bool:
    rows, passed = [], True
    for name in args.clients:
        try:
            expected, actual = (_call(name, module) for module in ("onnxruntime", "tensorkiln"))
            for ours, theirs in zip(actual["text"], expected["text"], strict=True):
                if ours != theirs:
                    raise BenchmarkError(f"it gives '{ours}', not '{theirs}'")
            numbers = [{"numbers": np.array(found["numbers"])} for found in (actual, expected)]
            error = require_close(numbers[0], numbers[1], PROGRAMS[name].tolerance)
        except BenchmarkError as failure:
            rows.append([name, f"FAILED: {failure}"])
            passed = False
            continue
        same = [f"the same {len(actual['text'])} strings"] if actual["text"] else []
        close = (
            [f"{len(actual['numbers'])} numbers within {error:.0e}"] if actual["numbers"] else []
        )
        rows.append([name, " and ".join(same + close)])
    print(report.table(["Client", "Compared with ONNX Runtime"], rows, 2))
    return passed


def _call(program: str, module: str) -> Any:
    result = subprocess.run(
        [sys.executable, "-m", client_programs.__name__, program, module],
        cwd=REPOSITORY,
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        last_line = result.stderr.strip().rpartition("\n")[2]
        raise BenchmarkError(f"on {module}: {last_line}")
    return json.loads(result.stdout)
