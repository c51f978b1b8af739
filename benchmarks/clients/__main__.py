"""Runs other people's packages on ONNX Runtime, then with Kiln imported in its place."""

import argparse
import json
import subprocess
import sys
from typing import Any

import numpy as np

from benchmarks import options, report
from benchmarks.answers import require_close
from benchmarks.clients import programs
from benchmarks.clients.programs import PROGRAMS
from benchmarks.common import REPOSITORY, BenchmarkError

_WAYS = ("replace_onnxruntime", "sys.modules")


def main() -> bool:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.clients", description=__doc__)
    options.add_selection(parser, "--clients", PROGRAMS)
    rows, passed = [], True
    for name in parser.parse_args().clients:
        try:
            expected = _call(name, "onnxruntime")
            findings = [_compare(name, _call(name, way), expected) for way in _WAYS]
        except BenchmarkError as failure:
            findings, passed = [f"FAILED: {failure}", ""], False
        rows.append([name, *findings])
    print(report.table(["Client", *_WAYS], rows, 3))
    return passed


def _compare(program: str, actual: Any, expected: Any) -> str:
    if not (expected["text"] or expected["numbers"]):
        raise BenchmarkError("it finds nothing to compare")
    if actual["text"] != expected["text"]:
        raise BenchmarkError(f"it gives {actual['text']}, not {expected['text']}")
    numbers = [{"numbers": np.array(found["numbers"])} for found in (actual, expected)]
    error = require_close(numbers[0], numbers[1], PROGRAMS[program].tolerance)
    same = [f"the same {len(actual['text'])} strings"] if actual["text"] else []
    close = [f"{len(actual['numbers'])} numbers within {error:.0e}"] if actual["numbers"] else []
    return " and ".join(same + close)


def _call(program: str, way: str) -> Any:
    result = subprocess.run(
        [sys.executable, "-m", programs.__name__, program, way],
        cwd=REPOSITORY,
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        last_line = result.stderr.strip().rpartition("\n")[2]
        raise BenchmarkError(f"with {way}: {last_line}")
    return json.loads(result.stdout.splitlines()[-1])


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
